//! The server's step for one device.
//!
//! - Only a frame with a good MIC yields a new state.
//! - A reply's counter is already spent in the state that comes with it. So as long as that state
//!   is committed first, no counter is used twice, whenever the process dies.
//! - The state holds no key.

mod device;
mod reply;
mod state;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use metergate_text::text;

pub use device::{Credentials, Device};
pub use reply::{Accepted, Downlink, LeftOut, Reply, Step};
pub use state::State;

/// Port 0 is for MAC commands, and those above are reserved.
pub const APPLICATION_PORTS: RangeInclusive<u8> = 1..=223;

/// What an accepted frame was.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A join request. The device may yet miss the answer, so its old session stays valid.
    Join,
    Uplink(Uplink),
    /// The last uplink again. There is nothing to record, but it may want another ACK.
    Retransmission,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uplink {
    pub counter: u32,
    /// `None` if there is nothing for the application, and the frame is only a sign of life.
    pub port: Option<u8>,
    pub payload: Vec<u8>,
    pub is_confirmed: bool,
    /// The first after a join, with new keys, or after a permitted counter reset.
    pub starts_session: bool,
    /// How many counters were skipped since the last one: uplinks that no radio heard.
    pub missed: u32,
    /// What became of the confirmed downlink that went before.
    pub receipt: Option<Receipt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// As in its [`Downlink`].
    pub id: String,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Acknowledged,
    /// The very next uplink had no ACK.
    Missed,
    /// The uplink that would have had the ACK was not heard, or the device started afresh.
    Unknown,
}

/// Why a frame changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{}", text!("the frame is not from this device", "此帧不是该设备发出的"))]
    NotOurs,
    #[error("{}", text!("its MIC is wrong: a wrong key, a forgery, or a neighbour with the same address", "MIC 校验失败：密钥错误、帧被伪造，或附近有地址相同的设备"))]
    Forged,
    #[error("{}", text!("its counter or nonce was used before: a replay, or a device that lost count", "帧计数或随机数已用过：帧被重放，或设备丢失了计数"))]
    Replay,
    #[error("{}", text!("the device has used up its joins", "设备的入网次数已用尽"))]
    JoinsExhausted,
}
