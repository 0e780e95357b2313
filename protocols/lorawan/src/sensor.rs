//! The device's end, as far as a simulated sensor needs it.

use crate::crypto::SessionKeys;
use crate::frame::{ACK, PENDING};
use crate::join::JoinAccept;
use crate::{Credentials, DataFrame, DevAddr, Device, Eui, Frame, JoinRequest, MAX_PAYLOAD_BYTES};

#[derive(Clone, Debug)]
pub struct Sensor {
    device: Device,
    /// Of the join request that awaits its answer.
    dev_nonce: Option<u16>,
    session: Option<Session>,
}

#[derive(Clone, Debug)]
struct Session {
    dev_addr: DevAddr,
    keys: SessionKeys,
    next_up: u32,
    last_down: Option<u32>,
    owes_ack: bool,
}

/// A frame that a [`Sensor`] took as its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    Joined,
    Downlink {
        counter: u32,
        acknowledges: bool,
        has_more: bool,
        mac_commands: Vec<u8>,
        port: Option<u8>,
        payload: Vec<u8>,
    },
}

impl Session {
    fn new(dev_addr: DevAddr, keys: SessionKeys) -> Self {
        Self { dev_addr, keys, next_up: 0, last_down: None, owes_ack: false }
    }
}

impl Sensor {
    pub fn new(device: Device) -> Self {
        let session = match &device.credentials {
            Credentials::Otaa { .. } => None,
            Credentials::Abp { dev_addr, nwk_s_key, app_s_key, .. } => {
                let (network, application) = (nwk_s_key.clone(), app_s_key.clone());
                Some(Session::new(*dev_addr, SessionKeys { network, application }))
            }
        };
        Self { device, dev_nonce: None, session }
    }

    /// A server takes each `dev_nonce` once. `None` for a device that does not join.
    pub fn join_request(&mut self, dev_nonce: u16) -> Option<Vec<u8>> {
        let Credentials::Otaa { app_key } = &self.device.credentials else { return None };
        self.dev_nonce = Some(dev_nonce);
        Some(JoinRequest::signed(app_key, Eui(0), self.device.dev_eui, dev_nonce).encode())
    }

    /// `None` before a join, and for a payload that no frame holds.
    pub fn uplink(&mut self, port: u8, payload: &[u8], is_confirmed: bool) -> Option<Vec<u8>> {
        let session = self.session.as_mut().filter(|_| payload.len() <= MAX_PAYLOAD_BYTES)?;
        let counter = session.next_up;
        session.next_up = counter.checked_add(1)?;
        let flags = if std::mem::take(&mut session.owes_ack) { ACK } else { 0 };
        let empty = DataFrame::new(true, session.dev_addr);
        let frame = DataFrame { is_confirmed, flags, port: Some(port), ..empty };
        Some(frame.seal(&session.keys, counter, payload))
    }

    /// `None` for a frame that is another's, forged or old.
    pub fn receive(&mut self, bytes: &[u8]) -> Option<Heard> {
        match (Frame::decode(bytes).ok()?, &self.device.credentials) {
            (Frame::JoinAccept(sealed), Credentials::Otaa { app_key }) => {
                let accept = JoinAccept::open(&sealed, app_key)?;
                let dev_nonce = self.dev_nonce.take()?;
                let keys =
                    SessionKeys::derive(app_key, accept.join_nonce, accept.net_id, dev_nonce);
                self.session = Some(Session::new(accept.dev_addr, keys));
                Some(Heard::Joined)
            }
            (Frame::Data(frame), _) if !frame.is_uplink => {
                let session = self.session.as_mut().filter(|it| it.dev_addr == frame.dev_addr)?;
                let counter = frame.counter_from(session.last_down)?;
                if session.last_down == Some(counter)
                    || !frame.is_signed(&session.keys.network, counter)
                {
                    return None;
                }
                session.last_down = Some(counter);
                session.owes_ack |= frame.is_confirmed;
                Some(Heard::Downlink {
                    counter,
                    acknowledges: frame.has(ACK),
                    has_more: frame.has(PENDING),
                    payload: frame.plaintext(&session.keys, counter),
                    port: frame.port,
                    mac_commands: frame.options,
                })
            }
            _ => None,
        }
    }
}
