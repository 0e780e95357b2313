//! Judges a frame.

use super::reply::{Accepted, Answer, DataAnswer};
use super::state::{Nonces, Session};
use super::{APPLICATION_PORTS, Delivery, Event, Receipt, Refusal, State, Uplink};
use crate::crypto::SessionKeys;
use crate::frame::{ACK, ADR_ACK_REQ};
use crate::join::JoinAccept;
use crate::{DataFrame, DevAddr, Eui, Frame, JoinRequest, Key, Plan, Reception, mac};

/// Set aside for private networks, with the addresses under this mask.
const NET_ID: u32 = 0;
const ADDRESS_MASK: u32 = 0x01FF_FFFF;
/// A replay of the last uplink looks like a retransmission, and must not keep the radio busy.
pub(super) const MAX_REPEATED_ACKS: u8 = 3;
/// How many uplinks after a counter reset can go unheard. Only frames below it can be replayed.
const MAX_COUNTER_AFTER_RESET: u16 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub dev_eui: Eui,
    pub credentials: Credentials,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credentials {
    Otaa {
        app_key: Key,
    },
    Abp {
        dev_addr: DevAddr,
        nwk_s_key: Key,
        app_s_key: Key,
        /// For a device that counts from 0 after a power cut. It lets early frames be replayed.
        allow_counter_reset: bool,
    },
}

/// How a genuine frame stands to those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    First,
    Next { missed: u32 },
    Same,
    Reset,
}

struct Verified {
    nonces: Option<Nonces>,
    keys: SessionKeys,
    counter: u32,
    order: Order,
}

impl Device {
    /// Every join gives a device the same address, so frames can be routed without any state.
    pub fn dev_addr(&self) -> DevAddr {
        match self.credentials {
            Credentials::Abp { dev_addr, .. } => dev_addr,
            // Stored sessions depend on this formula.
            Credentials::Otaa { .. } => {
                let spread = self.dev_eui.0.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 39;
                DevAddr((spread as u32 & ADDRESS_MASK).max(1))
            }
        }
    }

    /// Whether the frame claims to be from this device. Offer it to each device that it names.
    pub fn is_named_by(&self, frame: &Frame) -> bool {
        match frame {
            Frame::JoinRequest(request) => request.dev_eui == self.dev_eui,
            Frame::Data(frame) => frame.is_uplink && frame.dev_addr == self.dev_addr(),
            Frame::JoinAccept(_) => false,
        }
    }

    /// `unix_ms` is when the frame was heard, or `None` if the clock is not to be trusted.
    pub fn receive(
        &self,
        state: &State,
        plan: &Plan,
        reception: &Reception,
        unix_ms: Option<i64>,
    ) -> Result<Accepted, Refusal> {
        // Another device's counters and nonces say nothing about this one.
        let mut state = match self.fingerprint() {
            owner if owner == state.owner => state.clone(),
            owner => State {
                owner,
                last_join_nonce: state.last_join_nonce,
                awaited: state.awaited.clone(),
                ..State::default()
            },
        };
        let frame = Frame::decode(&reception.packet.frame).ok().filter(|it| self.is_named_by(it));
        let (event, answer) = match frame {
            Some(Frame::JoinRequest(request)) => {
                (Event::Join, Answer::Join(self.join(&mut state, plan, &request, unix_ms)?))
            }
            Some(Frame::Data(frame)) => self.data(&mut state, &frame, reception, unix_ms)?,
            _ => return Err(Refusal::NotOurs),
        };
        Ok(Accepted::new(event, state, answer, plan.region(), reception))
    }

    /// It leaves out the AppSKey, so that correcting a mistyped one keeps the counters.
    fn fingerprint(&self) -> u32 {
        match &self.credentials {
            Credentials::Otaa { app_key } => app_key.fingerprint(&self.dev_eui.0.to_le_bytes()),
            Credentials::Abp { nwk_s_key, dev_addr, .. } => {
                nwk_s_key.fingerprint(&dev_addr.0.to_le_bytes())
            }
        }
    }

    fn join(
        &self,
        state: &mut State,
        plan: &Plan,
        request: &JoinRequest,
        unix_ms: Option<i64>,
    ) -> Result<Vec<u8>, Refusal> {
        let app_key = match &self.credentials {
            Credentials::Otaa { app_key } if request.is_signed(app_key) => app_key,
            _ => return Err(Refusal::Forged),
        };
        if state.used_nonces.contains(&request.dev_nonce) {
            return Err(Refusal::Replay);
        }
        let nonces = state.offer(request.dev_nonce, unix_ms).ok_or(Refusal::JoinsExhausted)?;
        let accept = JoinAccept {
            join_nonce: nonces.join,
            net_id: NET_ID,
            dev_addr: self.dev_addr(),
            dl_settings: plan.region().rx2_data_rate(),
            rx_delay: 1,
            cf_list: plan.cf_list(),
        };
        Ok(accept.seal(app_key))
    }

    fn data(
        &self,
        state: &mut State,
        frame: &DataFrame,
        reception: &Reception,
        unix_ms: Option<i64>,
    ) -> Result<(Event, Answer), Refusal> {
        let Verified { nonces, keys, counter, order } = self.verify(state, frame)?;
        let plaintext = frame.plaintext(&keys, counter);
        let requests = if frame.port == Some(0) { &plaintext } else { &frame.options };
        let last_payload = Some(payload_fingerprint(frame, &keys));
        let answer = Answer::Data(DataAnswer {
            dev_addr: frame.dev_addr,
            options: mac::answers(requests, reception, unix_ms),
            acknowledges: frame.is_confirmed,
            is_demanded: frame.has(ADR_ACK_REQ),
            keys,
        });
        if let (Order::Same, Some(session)) = (order, &mut state.session) {
            if !frame.is_confirmed || session.repeats >= MAX_REPEATED_ACKS {
                return Ok((Event::Retransmission, Answer::None));
            }
            session.repeats += 1;
            return Ok((Event::Retransmission, answer));
        }

        if order == Order::First {
            (state.session, state.offered) = (None, None);
        }
        // It runs on through a reset, since the keys stay the same.
        let next_down = state.session.as_ref().map_or(0, |session| session.next_down);
        state.session =
            Some(Session { nonces, last_up: counter, last_payload, repeats: 0, next_down });
        let delivery = match order {
            Order::Next { .. } if frame.has(ACK) => Delivery::Acknowledged,
            Order::Next { missed: 0 } => Delivery::Missed,
            _ => Delivery::Unknown,
        };
        let port = frame.port.filter(|it| APPLICATION_PORTS.contains(it) && !plaintext.is_empty());
        let uplink = Uplink {
            counter,
            port,
            payload: if port.is_some() { plaintext } else { Vec::new() },
            is_confirmed: frame.is_confirmed,
            starts_session: matches!(order, Order::First | Order::Reset),
            missed: match order {
                Order::Next { missed } => missed,
                // After a join, some devices count from 0 and some from 1.
                Order::First if nonces.is_some() => counter.saturating_sub(1),
                _ => 0,
            },
            receipt: state.awaited.take().map(|id| Receipt { id, delivery }),
        };
        Ok((Event::Uplink(uplink), answer))
    }

    /// Finds the session and the whole counter with which the MIC is right.
    fn verify(&self, state: &State, frame: &DataFrame) -> Result<Verified, Refusal> {
        let travelled = u32::from(frame.counter);
        if (state.offered.is_some() || state.session.is_none())
            && let Some(keys) = self.keys(state.offered)
            && frame.is_signed(&keys.network, travelled)
        {
            let nonces = state.offered;
            return Ok(Verified { nonces, keys, counter: travelled, order: Order::First });
        }
        let session = state.session.as_ref().ok_or(Refusal::Forged)?;
        let keys = self.keys(session.nonces).ok_or(Refusal::Forged)?;

        // The last two candidates lie in the past, and tell an old frame from a forged one.
        let ahead = frame.counter_from(Some(session.last_up));
        let behind = frame.counter_from(Some(session.last_up.saturating_sub(0xFFFF)));
        let counter = [ahead, behind, Some(travelled)]
            .into_iter()
            .flatten()
            .find(|counter| frame.is_signed(&keys.network, *counter))
            .ok_or(Refusal::Forged)?;
        let may_reset =
            matches!(self.credentials, Credentials::Abp { allow_counter_reset: true, .. });
        let order = match counter.checked_sub(session.last_up) {
            Some(gap @ 1..) => Order::Next { missed: gap - 1 },
            Some(0) if Some(payload_fingerprint(frame, &keys)) == session.last_payload => {
                Order::Same
            }
            _ if may_reset && counter < MAX_COUNTER_AFTER_RESET.into() => Order::Reset,
            _ => return Err(Refusal::Replay),
        };
        Ok(Verified { nonces: session.nonces, keys, counter, order })
    }

    fn keys(&self, nonces: Option<Nonces>) -> Option<SessionKeys> {
        match &self.credentials {
            Credentials::Otaa { app_key } => {
                nonces.map(|it| SessionKeys::derive(app_key, it.join, NET_ID, it.device))
            }
            Credentials::Abp { nwk_s_key, app_s_key, .. } => {
                Some(SessionKeys { network: nwk_s_key.clone(), application: app_s_key.clone() })
            }
        }
    }
}

/// Not the MIC, as a device may change its flags and options when it retransmits.
fn payload_fingerprint(frame: &DataFrame, keys: &SessionKeys) -> u32 {
    keys.network.fingerprint(&[frame.port.as_slice(), &frame.ciphertext].concat())
}
