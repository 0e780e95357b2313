//! MQTT 5 and 3.1.1 on a stream, through rumqttc's codecs. Its own client would hold a packet of any
//! size in memory.

use std::io;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use integer_encoding::VarInt;
use metergate_text::text;
use rumqttc::mqttbytes::{self as old, v4};
use rumqttc::v5::mqttbytes::{self as new, v5};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use super::Message;
use crate::drivers::sleepers::config::MqttBroker;

pub(super) const KEEP_ALIVE: Duration = Duration::from_mins(1);
pub(super) const PING: [u8; 2] = [0xC0, 0];
/// For a topic, and the properties of MQTT 5.
const HEAD_BYTES: usize = 128 << 10;
const SKIPPED_AT_ONCE: u64 = 64 << 10;
const CONNACK: u8 = 0x20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    /// It lets the client say how many messages may be unacknowledged, and how long its session lasts.
    Five,
    Three,
}

pub(super) struct Welcome {
    pub(super) version: Version,
    pub(super) has_session: bool,
    pub(super) keep_alive: Duration,
}

/// The broker has answered, and will not have this client.
#[derive(Debug, thiserror::Error)]
#[error("Connection refused, return code: `{0}`")]
pub(super) struct Refused(String);

pub(super) enum Incoming {
    Message(Message),
    /// For each filter, whether it was granted.
    Subscribed(Vec<bool>),
    /// With the reason, if the broker has refused the publish.
    Acked(u16, Result<(), String>),
    Other,
}

/// A packet, and how many bytes at its end were passed over.
pub(super) struct Packet(BytesMut, usize);

impl Packet {
    /// It keeps at least `max_payload` bytes of a payload. `patience` is for each part.
    pub(super) async fn read(
        stream: &mut (impl AsyncRead + Unpin),
        max_payload: usize,
        patience: Duration,
    ) -> io::Result<Self> {
        let (kind, mut length) = (timeout(patience, stream.read_u8()).await??, 0);
        for shift in [0, 7, 14, 21] {
            let byte = timeout(patience, stream.read_u8()).await??;
            length |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let kept = length.min(max_payload + HEAD_BYTES);
        let mut bytes = BytesMut::with_capacity(kept + 5);
        bytes.put_u8(kind);
        bytes.put_slice(&kept.encode_var_vec());
        let head = bytes.len();
        bytes.resize(head + kept, 0);
        timeout(patience, stream.read_exact(&mut bytes[head..])).await??;
        let mut left = (length - kept) as u64;
        while left > 0 {
            let (mut part, mut sink) = (stream.take(left.min(SKIPPED_AT_ONCE)), tokio::io::sink());
            match timeout(patience, tokio::io::copy(&mut part, &mut sink)).await?? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                skipped => left -= skipped,
            }
        }
        Ok(Self(bytes, length - kept))
    }

    /// A broker of 3.1.1 answers in its own version, whichever was asked for.
    pub(super) fn welcome(mut self) -> anyhow::Result<Welcome> {
        if self.0.starts_with(&[CONNACK, 2]) {
            let v4::Packet::ConnAck(answer) = v4::Packet::read(&mut self.0, usize::MAX)? else {
                bail!(text!("it does not answer as an MQTT broker", "对方不是 MQTT 服务器"))
            };
            match answer.code {
                v4::ConnectReturnCode::Success => {}
                code @ v4::ConnectReturnCode::RefusedProtocolVersion => bail!("{code:?}"),
                code => bail!(Refused(format!("{code:?}"))),
            }
            let has_session = answer.session_present;
            return Ok(Welcome { version: Version::Three, has_session, keep_alive: KEEP_ALIVE });
        }
        let v5::Packet::ConnAck(answer) = v5::Packet::read(&mut self.0, None)? else {
            bail!(text!("it does not answer as an MQTT broker", "对方不是 MQTT 服务器"))
        };
        match answer.code {
            v5::ConnectReturnCode::Success => {}
            code @ v5::ConnectReturnCode::UnsupportedProtocolVersion => bail!("{code:?}"),
            code => bail!(Refused(format!("{code:?}"))),
        }
        let seconds = answer.properties.and_then(|it| it.server_keep_alive).filter(|it| *it > 0);
        let keep_alive =
            seconds.map_or(KEEP_ALIVE, |it| KEEP_ALIVE.min(Duration::from_secs(it.into())));
        Ok(Welcome { version: Version::Five, has_session: answer.session_present, keep_alive })
    }

    pub(super) fn decode(self, version: Version, max_payload: usize) -> anyhow::Result<Incoming> {
        let Self(mut bytes, skipped) = self;
        let message = |topic: &[u8], payload: Bytes, id: u16, is_dup, is_retained| {
            Incoming::Message(Message {
                topic: String::from_utf8_lossy(topic).into_owned(),
                whole_bytes: payload.len() + skipped,
                body: payload.slice(..payload.len().min(max_payload)),
                id: Some(id).filter(|id| *id != 0),
                is_dup,
                is_retained,
            })
        };
        if version == Version::Three {
            return Ok(match v4::Packet::read(&mut bytes, usize::MAX)? {
                v4::Packet::Publish(it) => {
                    message(it.topic.as_bytes(), it.payload, it.pkid, it.dup, it.retain)
                }
                v4::Packet::SubAck(it) => {
                    let is_granted = |code| code != v4::SubscribeReasonCode::Failure;
                    Incoming::Subscribed(it.return_codes.into_iter().map(is_granted).collect())
                }
                v4::Packet::PubAck(it) => Incoming::Acked(it.pkid, Ok(())),
                _ => Incoming::Other,
            });
        }
        Ok(match v5::Packet::read(&mut bytes, None)? {
            v5::Packet::Publish(it) => message(&it.topic, it.payload, it.pkid, it.dup, it.retain),
            v5::Packet::SubAck(it) => {
                let is_granted = |code| matches!(code, v5::SubscribeReasonCode::Success(_));
                Incoming::Subscribed(it.return_codes.into_iter().map(is_granted).collect())
            }
            v5::Packet::PubAck(v5::PubAck { pkid, reason, .. }) => {
                use v5::PubAckReason::{NoMatchingSubscribers, Success};
                let is_taken = matches!(reason, Success | NoMatchingSubscribers);
                Incoming::Acked(pkid, is_taken.then_some(()).ok_or_else(|| format!("{reason:?}")))
            }
            v5::Packet::Disconnect(it) => {
                return Err(anyhow!(text!(
                    "the broker has ended the connection: {reason_code:?}",
                    "服务器已断开连接：{reason_code:?}",
                    reason_code = it.reason_code
                )));
            }
            _ => Incoming::Other,
        })
    }
}

impl Version {
    pub(super) fn connect(self, broker: &MqttBroker) -> anyhow::Result<BytesMut> {
        let (keep_alive, login) = (KEEP_ALIVE.as_secs() as u16, broker.login.clone());
        let client_id = broker.client_id.clone();
        ensure!(
            client_id.len() <= u16::MAX.into(),
            text!("its client_id is too long", "`client_id` 过长")
        );
        let properties = Some(v5::ConnectProperties {
            session_expiry_interval: Some(u32::MAX),
            receive_maximum: Some(u16::MAX),
            ..v5::ConnectProperties::new()
        });
        self.encode(
            v4::Packet::Connect(v4::Connect {
                keep_alive,
                clean_session: false,
                login: login.clone().map(|(name, password)| v4::Login::new(name, password)),
                ..v4::Connect::new(&client_id)
            }),
            v5::Packet::Connect(
                v5::Connect { keep_alive, client_id, clean_start: false, properties },
                None,
                login.map(|(name, password)| v5::Login::new(name, password)),
            ),
        )
    }

    pub(super) fn subscribe(self, id: u16, filters: &[String]) -> anyhow::Result<BytesMut> {
        let old =
            filters.iter().map(|it| v4::SubscribeFilter::new(it.clone(), old::QoS::AtLeastOnce));
        let new = filters.iter().map(|it| v5::Filter::new(it, new::QoS::AtLeastOnce));
        self.encode(
            v4::Packet::Subscribe(v4::Subscribe { pkid: id, filters: old.collect() }),
            v5::Packet::Subscribe(v5::Subscribe {
                pkid: id,
                filters: new.collect(),
                properties: None,
            }),
        )
    }

    pub(super) fn publish(self, id: u16, topic: &str, body: &str) -> anyhow::Result<BytesMut> {
        let old = v4::Publish::new(topic, old::QoS::AtLeastOnce, body);
        let new = v5::Publish::new(topic, new::QoS::AtLeastOnce, body.to_owned(), None);
        self.encode(
            v4::Packet::Publish(v4::Publish { pkid: id, ..old }),
            v5::Packet::Publish(v5::Publish { pkid: id, ..new }),
        )
    }

    fn encode(self, old: v4::Packet, new: v5::Packet) -> anyhow::Result<BytesMut> {
        let mut bytes = BytesMut::new();
        match self {
            Self::Three => old.write(&mut bytes, usize::MAX)?,
            Self::Five => new.write(&mut bytes, None)?,
        };
        Ok(bytes)
    }
}

/// The same in both versions.
pub(super) fn ack(id: u16) -> [u8; 4] {
    let [high, low] = id.to_be_bytes();
    [0x40, 2, high, low]
}
