//! Networks that speak through an MQTT broker.

mod chirpstack;
mod plain;
mod tts;

use metergate_telemetry::{Number, is_id};
use metergate_text::text;

use crate::json::Json;
use crate::{Event, Kind, LocalTimes, MessageError, Uplink};
pub use plain::{Encoding, MappedPoint, Mapping};

/// What LoRaWAN carries at its fastest rate.
const MAX_DOWNLINK_BYTES: usize = 242;

/// The format of one link's messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed(Format);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Format {
    Chirpstack { application: Option<String> },
    Tts { user: Option<String> },
    Plain(Box<Mapping>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FeedError {
    #[error("{}", text!("must be one level of a topic, without /, + or #", "须为主题中的一级，不含 /、+ 或 #"))]
    Level,
    #[error("{}", text!("`topic` must be an MQTT filter, in which one whole level may be {{device}} and another {{point}}", "`topic` 须为 MQTT 主题过滤器，其中可有完整的一级写成 {{device}}，另一级写成 {{point}}"))]
    Topic,
    #[error("{}", text!("the device must be named once: by {{device}} in `topic`, by a field, or by an address", "设备只能用一种方式标识：`topic` 中的 {{device}}、消息字段或地址"))]
    Device,
    #[error("{}", text!("the point {_0:?} needs a name of its own, of 1 to 64 bytes, and a scale other than 0", "点位 {_0:?} 的名称须唯一且为 1 到 64 字节，scale 不能为 0"))]
    Point(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Downlink<'a> {
    /// Unique to this attempt, so that late news of an earlier one is not taken for it.
    pub id: &'a str,
    pub port: u8,
    pub payload: &'a [u8],
    pub is_confirmed: bool,
    /// In Unix ms. Only newer ChirpStack 4 releases drop a downlink that is still queued by then.
    pub expires_at: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publish {
    pub topic: String,
    pub body: String,
    pub receipts: Receipts,
}

/// How news of a downlink is recognised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Receipts {
    /// This is among its `ids`.
    ById(String),
    /// ChirpStack 3 has no ids, so a receipt may be for any downlink to the device, another
    /// application's included.
    Anonymous,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DownlinkError {
    #[error("{}", text!("a plain MQTT publisher takes no downlinks", "普通 MQTT 设备不支持下行"))]
    Unsupported,
    #[error("{}", text!("the route is not a downlink topic of this network", "该路由不是此网络的下行主题"))]
    Route,
    #[error("{}", text!("the port must be from 1 to 223", "端口须在 1 到 223 之间"))]
    Port,
    #[error("{}", text!("a downlink holds {MAX_DOWNLINK_BYTES} bytes at most", "下行最多 {MAX_DOWNLINK_BYTES} 字节"))]
    TooLong,
}

impl Feed {
    pub fn is_plain(&self) -> bool {
        matches!(self.0, Format::Plain(_))
    }

    /// Whether the network reports each downlink that it has queued, and drops others without a word.
    pub fn tells_of_queueing(&self) -> bool {
        matches!(self.0, Format::Tts { .. })
    }

    /// Versions 3 and 4 alike. Without an application's id, all of them.
    pub fn chirpstack(application: Option<&str>) -> Result<Self, FeedError> {
        Ok(Self(Format::Chirpstack { application: level(application)? }))
    }

    /// `user` is the MQTT user name, such as `app@ttn`. Without it, whatever the broker has.
    pub fn tts(user: Option<&str>) -> Result<Self, FeedError> {
        Ok(Self(Format::Tts { user: level(user)? }))
    }

    pub fn plain(mapping: Mapping) -> Result<Self, FeedError> {
        mapping.check()?;
        Ok(Self(Format::Plain(mapping.into())))
    }

    /// To subscribe to. No two overlap, as a broker may deliver once for each that matches.
    pub fn filters(&self) -> Vec<String> {
        match &self.0 {
            Format::Chirpstack { application } => {
                chirpstack::filters(application.as_deref().unwrap_or("+"))
            }
            Format::Tts { user } => tts::filters(user.as_deref().unwrap_or("+")),
            Format::Plain(mapping) => vec![mapping.filter()],
        }
    }

    /// A topic that is not this feed's gives one event to ignore.
    pub fn parse(
        &self,
        topic: &str,
        body: &[u8],
        local: LocalTimes<'_>,
    ) -> Result<Vec<Event>, MessageError> {
        match &self.0 {
            Format::Chirpstack { .. } => chirpstack::parse(topic, body).map(|event| vec![event]),
            Format::Tts { .. } => tts::parse(topic, body).map(|event| vec![event]),
            Format::Plain(mapping) => mapping.parse(topic, body, local),
        }
    }

    /// Whose message it is, for one whose body does not parse. The Things Stack has the device's
    /// name here, not its EUI.
    pub fn address_in(&self, topic: &str) -> Option<String> {
        match &self.0 {
            Format::Chirpstack { .. } => chirpstack::Topic::parse(topic).map(|it| it.dev_eui),
            Format::Tts { .. } => tts::Topic::parse(topic).map(|it| it.device_id.to_owned()),
            Format::Plain(mapping) => mapping.address_in(topic),
        }
    }

    /// For a device that has not yet shown its route in an event. ChirpStack needs the application
    /// and the EUI for this, and The Things Stack the user and the device's name.
    pub fn route_to(&self, address: &str) -> Option<String> {
        match &self.0 {
            Format::Chirpstack { application } => {
                Some(chirpstack::route(application.as_ref()?, &eui(address)?))
            }
            Format::Tts { user } if is_level(address) && eui(address).is_none() => {
                Some(tts::route(user.as_ref()?, address))
            }
            _ => None,
        }
    }

    pub fn downlink(&self, route: &str, downlink: &Downlink<'_>) -> Result<Publish, DownlinkError> {
        let publish = match &self.0 {
            Format::Plain(_) => return Err(DownlinkError::Unsupported),
            _ if !(1..=223).contains(&downlink.port) => return Err(DownlinkError::Port),
            _ if downlink.payload.len() > MAX_DOWNLINK_BYTES => return Err(DownlinkError::TooLong),
            Format::Chirpstack { .. } => chirpstack::downlink(route, downlink),
            Format::Tts { .. } => tts::downlink(route, downlink),
        };
        publish.ok_or(DownlinkError::Route)
    }
}

fn is_level(text: &str) -> bool {
    is_id(text) && !text.contains(['/', '+', '#'])
}

fn level(text: Option<&str>) -> Result<Option<String>, FeedError> {
    if text.is_none_or(is_level) { Ok(text.map(str::to_owned)) } else { Err(FeedError::Level) }
}

fn eui(text: &str) -> Option<String> {
    (text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit())).then(|| text.to_lowercase())
}

/// No text is `size` bytes in both.
fn hex_or_base64(json: &Json, size: usize) -> Option<String> {
    [json.hex(), json.base64()].into_iter().flatten().find(|it| it.len() == size).map(hex::encode)
}

/// The parts of a network server's uplink, wherever its format has them.
struct RadioUplink<'a> {
    port: &'a Json,
    data: &'a Json,
    object: &'a Json,
    dev_addr: &'a Json,
    counter: &'a Json,
    frequency: &'a Json,
    radios: &'a [Json],
    is_encrypted: bool,
}

impl RadioUplink<'_> {
    fn kind(&self) -> Kind {
        let payload = if self.data.is_null() { Some(Vec::new()) } else { self.data.base64() };
        let (Some(port), Some(payload)) = (self.port.integer_or_zero::<u8>(), payload) else {
            return Kind::Undecoded(text!(
                "its port or its base64 is not valid",
                "端口或 base64 无效"
            ));
        };
        let payload = Some(payload).filter(|payload| port != 0 && !payload.is_empty());
        if self.is_encrypted && payload.is_some() {
            return Kind::Undecoded(text!(
                "the network server passed it on still encrypted",
                "网络服务器转发的数据未解密"
            ));
        }
        let signal = |radio: &Json| {
            let rssi = radio["rssi"].or(&radio["channel_rssi"]).number()?;
            let snr = radio["snr"].or(&radio["loRaSNR"]);
            Some((rssi, if snr.is_null() { Some(Number::integer(0)) } else { snr.number() }))
        };
        let best = self.radios.iter().filter_map(signal).max_by_key(|(rssi, snr)| {
            [*snr, Some(*rssi)].map(|it| it?.rounded_quotient(Number::new(1, -2)))
        });
        Kind::Uplink(Uplink {
            port: Some(port).filter(|port| *port != 0),
            payload,
            dev_addr: hex_or_base64(self.dev_addr, 4),
            counter: self.counter.integer_or_zero(),
            frequency_hz: self.frequency.integer(),
            rssi: best.map(|(rssi, _)| rssi),
            snr: best.and_then(|(_, snr)| snr),
            ..Uplink::of_values(self.object)
        })
    }
}
