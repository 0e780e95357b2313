use metergate_telemetry::{Number, Values};
use metergate_text::{Text, text};
use sha2::{Digest, Sha256};

use crate::json::Json;

pub const MAX_BODY_BYTES: usize = 256 * 1024;
/// From one message.
pub const MAX_EVENTS: usize = 1024;
const UNREADABLE_TIME: Text = Text::fixed(
    "its time is not RFC 3339, Unix time, or a local time such as 2026-03-01 00:15:00",
    "其时间不是 RFC 3339 格式、Unix 时间或 2026-03-01 00:15:00 这样的本地时间",
);
const MAX_DETAIL_CHARS: usize = 200;

/// One thing that a network says about one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Each name that the message has for the device, the most specific first. EUIs are in
    /// lower-case hex. Empty in an event to ignore, and in an entry that cannot be read.
    pub addresses: Vec<String>,
    /// Where a downlink to the device goes: a topic, CTWing's device id, or OneNET's IMEI.
    pub route: Option<String>,
    /// In Unix ms, by the network's or the publisher's clock.
    pub time: Option<i64>,
    /// 32 hex digits, the same in a redelivery. `None` if the message has no id, counter or time,
    /// and so cannot be told from a second one that says the same.
    pub key: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Uplink(Uplink),
    /// An uplink whose content cannot be had, and why.
    Undecoded(Text),
    Join {
        dev_addr: Option<String>,
    },
    /// What the network asked the device itself: `battery_percent`, and `link_margin` in dB.
    Status(Values),
    /// News of a downlink. It is ours if `ids` has our id, and `ids` is empty if the network has none.
    Downlink {
        ids: Vec<String>,
        progress: Progress,
        detail: String,
    },
    /// An alarm or the like from the device, with its content.
    Alert {
        name: String,
        values: Values,
    },
    /// The network has trouble with the device, such as a wrong key.
    Problem {
        code: String,
        detail: String,
    },
    /// A kind of message that says nothing of use, a cloud's "offline" among them.
    Ignored,
}

/// With neither `payload` nor `values`, it is a sign of life.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uplink {
    pub port: Option<u8>,
    /// For the device's profile. Never empty.
    pub payload: Option<Vec<u8>>,
    /// What the network decoded. Nested names are joined with `_`, and nulls are left out.
    pub values: Values,
    /// A mapping has asked for `values`, so a profile does not take their place.
    pub is_mapped: bool,
    /// How many values were too many, too long, or of an ambiguous name.
    pub left_out: usize,
    pub dev_addr: Option<String>,
    pub counter: Option<u32>,
    /// Its server takes a downlink with an expiry. ChirpStack before 4.6 drops such a one.
    pub knows_expiry: bool,
    pub frequency_hz: Option<u32>,
    /// In dBm, at the radio that heard it best.
    pub rssi: Option<Number>,
    /// In dB, at that radio.
    pub snr: Option<Number>,
}

/// News can come out of order, so none of the first two should undo a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The network holds it, and will send it or send it again.
    Queued,
    /// It went on the air.
    Transmitted,
    /// The device's own receipt.
    Received,
    /// The network has given up on a receipt. The device may have it all the same.
    Unconfirmed,
    /// The network or the device refused it.
    Failed,
    Expired,
    Cancelled,
    /// A state that is not documented. The detail has the network's word for it.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MessageError {
    #[error("{}", text!("the message has {_0} bytes, and the limit is {MAX_BODY_BYTES}", "消息有 {_0} 字节，上限为 {MAX_BODY_BYTES}"))]
    TooLarge(usize),
    #[error("{}", text!("the message has more than {MAX_EVENTS} entries", "消息的条目超过 {MAX_EVENTS} 个"))]
    TooMany,
    #[error("{}", text!("the message is not JSON, or is nested too deeply", "消息不是 JSON，或嵌套过深"))]
    NotJson,
    #[error("{}", text!("the message has no valid `{_0}`", "消息中没有有效的 `{_0}`"))]
    Field(&'static str),
    #[error("{}", text!("the message names another device than its topic does", "消息中的设备与主题中的不一致"))]
    OtherDevice,
    #[error("{}", text!("the message is for another product", "消息属于其他产品"))]
    OtherProduct,
    #[error("{}", text!("the signature is missing or wrong", "签名缺失或错误"))]
    Signature,
    #[error("{}", text!("the message is encrypted, and there is no key that opens it", "消息已加密，且没有可解密的密钥"))]
    Encrypted,
}

impl Event {
    pub(crate) fn ignored() -> Self {
        Self { addresses: Vec::new(), route: None, time: None, key: None, kind: Kind::Ignored }
    }
}

/// One entry that cannot be read does not cost the others. If none can, the message is at fault.
pub(crate) fn of_entries(
    entries: impl Iterator<Item = Result<Vec<Event>, MessageError>>,
) -> Result<Vec<Event>, MessageError> {
    let (mut events, mut fault) = (Vec::new(), None);
    for entry in entries {
        match entry {
            Ok(more) => events.extend(more),
            Err(error) => fault = fault.or(Some(error)),
        }
        if events.len() > MAX_EVENTS {
            return Err(MessageError::TooMany);
        }
    }
    match fault {
        Some(error) if events.is_empty() => return Err(error),
        Some(_) => {
            let kind = Kind::Undecoded(text!(
                "some of its entries name no device, or cannot be read",
                "部分条目未指明设备或无法解析"
            ));
            events.push(Event { kind, ..Event::ignored() });
        }
        None => {}
    }
    Ok(events)
}

impl Kind {
    /// An uplink whose `time` cannot be read may be of any age, and must not pass for a present one.
    pub(crate) fn dated(self, time: &Json) -> Self {
        let is_unreadable = !time.is_no_time() && !time.is_unset_time() && time.time().is_none();
        match self {
            Self::Uplink(_) if is_unreadable => Self::Undecoded(UNREADABLE_TIME),
            kind => kind,
        }
    }
}

impl Uplink {
    pub(crate) fn of_values(object: &Json) -> Self {
        let (values, left_out) = crate::points::flatten("", object);
        Self { values, left_out, ..Self::default() }
    }
}

pub(crate) fn key(parts: &[&[u8]]) -> String {
    hex::encode(digest(parts))
}

/// Each part's length goes in too, so that no two lists run together into the same bytes.
pub(crate) fn digest(parts: &[&[u8]]) -> [u8; 16] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let whole = hash.finalize();
    std::array::from_fn(|index| whole[index])
}

/// Outside text that is fit for a log line, from those of the parts that are there.
pub(crate) fn detail(parts: &[&Json]) -> String {
    let text = |part: &&Json| match part {
        Json::Null => None,
        Json::Text(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let joined = parts.iter().filter_map(text).collect::<Vec<_>>().join(": ");
    joined.chars().filter(|it| !it.is_control()).take(MAX_DETAIL_CHARS).collect()
}
