//! From a payload to readings.

use metergate_telemetry::Values;
use metergate_text::{Text, text};

use crate::checksum::Checksum;
use crate::field::Field;
use crate::time::{Time, TimeField};

/// The most that an NB-IoT cloud passes on. LoRaWAN carries far less.
pub const MAX_PAYLOAD_BYTES: usize = 2048;
/// In a name, stands for the byte that matched `??` in the item's tag.
pub(crate) const CHANNEL: &str = "{channel}";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoded {
    /// In the payload's order. Empty if it was understood but holds no value.
    pub readings: Vec<Reading>,
    /// How many bytes at the end a `stop` item left unread.
    pub unread: usize,
    /// Why the first value that cannot be true was left out.
    pub left_out: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// When a reading from the sensor's store was taken. `None` for a present one.
    pub stored_at: Option<Time>,
    /// What the sensor's clock showed at a present reading, if that is plausible. It may be off.
    pub clock: Option<Time>,
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("{}", text!("the profile has no layout for port {_0}", "profile 没有定义端口 {_0} 的格式"))]
    Port(u8),
    #[error("{}", text!("the profile has no layout for {_0} bytes", "profile 没有定义 {_0} 字节的格式"))]
    Length(usize),
    #[error("{}", text!("the payload meets the `when` of no layout in the profile", "载荷不满足 profile 中任何格式的 `when`"))]
    Variant,
    #[error("{}", text!("the item at byte {at}, which begins {begins}, is not in the profile", "第 {at} 字节处以 {begins} 开头的数据项不在 profile 中"))]
    UnknownItem { at: usize, begins: String },
    #[error("{}", text!("the item at byte {at} is cut short", "第 {at} 字节处的数据项不完整"))]
    CutShort { at: usize },
    #[error("{}", text!("the stored reading at byte {at} has no valid time", "第 {at} 字节处的历史记录没有有效时间"))]
    Time { at: usize },
    #[error("{}", text!("{_0} comes twice, with different values", "{_0} 出现两次，且值不同"))]
    Conflict(String),
    #[error("{}", text!("the checksum is {found}, and the bytes give {expected}", "校验码为 {found}，按内容计算应为 {expected}"))]
    Checksum { found: String, expected: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Empty for any.
    pub(crate) ports: Vec<u8>,
    pub(crate) when: Vec<Condition>,
    pub(crate) checksum: Option<Checksum>,
    pub(crate) body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    /// After `start` bytes, one record or, if it `repeats`, any number of them.
    Fixed {
        start: usize,
        record: Box<Record>,
        repeats: bool,
    },
    Tagged {
        start: usize,
        items: Vec<Item>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    /// `None` matches any byte.
    pub(crate) tag: Vec<Option<u8>>,
    /// `None` ends the decoding.
    pub(crate) record: Option<Record>,
}

/// Every field of it lies within `length`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) length: usize,
    pub(crate) time: Option<TimeField>,
    pub(crate) clock: Option<TimeField>,
    pub(crate) points: Vec<Point>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) unit: Option<String>,
    pub(crate) field: Field,
    /// Why it gives no value, if it gives none.
    pub(crate) left_out: Option<Text>,
    pub(crate) when: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Condition {
    pub(crate) field: Field,
    pub(crate) patterns: Vec<u64>,
}

fn all_hold(conditions: &[Condition], bytes: &[u8]) -> bool {
    conditions.iter().all(|it| it.field.bits(bytes).is_some_and(|bits| it.patterns.contains(&bits)))
}

impl Layout {
    pub(crate) fn takes_port(&self, port: Option<u8>) -> bool {
        self.ports.is_empty() || port.is_none_or(|port| self.ports.contains(&port))
    }

    pub(crate) fn points(&self) -> Vec<&Point> {
        match &self.body {
            Body::Fixed { record, .. } => record.points.iter().collect(),
            Body::Tagged { items, .. } => {
                items.iter().flat_map(|it| &it.record).flat_map(|it| &it.points).collect()
            }
        }
    }

    pub(crate) fn decode(&self, payload: &[u8]) -> Result<Decoded, DecodeError> {
        let (Body::Fixed { start, .. } | Body::Tagged { start, .. }) = self.body;
        let fits = |size: usize| match &self.body {
            Body::Fixed { record, repeats: true, .. } => size.is_multiple_of(record.length),
            Body::Fixed { record, .. } => size == record.length,
            Body::Tagged { .. } => true,
        };
        let tail = self.checksum.as_ref().map_or(0, Checksum::tail);
        if !payload.len().checked_sub(start + tail).is_some_and(fits) {
            return Err(DecodeError::Length(payload.len()));
        }
        if !all_hold(&self.when, payload) {
            return Err(DecodeError::Variant);
        }
        let (payload, tail) = payload.split_at(payload.len() - tail);
        if let Some(checksum) = &self.checksum {
            checksum.verify(payload, tail)?;
        }
        let mut decoded = Decoded::default();
        match &self.body {
            Body::Fixed { record, .. } => {
                for at in (start..payload.len()).step_by(record.length) {
                    record.decode(&payload[at..], at, None, &mut decoded)?;
                }
            }
            Body::Tagged { items, .. } => decode_items(items, payload, start, &mut decoded)?,
        }
        decoded.readings.retain(|reading| !reading.values.is_empty());
        Ok(decoded)
    }
}

fn decode_items(
    items: &[Item],
    payload: &[u8],
    mut at: usize,
    decoded: &mut Decoded,
) -> Result<(), DecodeError> {
    while let rest @ [_, ..] = &payload[at..] {
        // A tag of which only the beginning is there also matches, and is then found to be cut.
        let matches = |item: &&Item| {
            item.tag.iter().zip(rest).all(|(tag, byte)| tag.is_none_or(|tag| tag == *byte))
        };
        let Some(Item { tag, record }) = items.iter().find(matches) else {
            let longest = items.iter().map(|item| item.tag.len()).max().unwrap_or(1);
            let begins = hex::encode_upper(rest.get(..longest).unwrap_or(rest));
            return Err(DecodeError::UnknownItem { at, begins });
        };
        let Some(record) = record else {
            decoded.unread = rest.len();
            break;
        };
        let end = tag.len() + record.length;
        let bytes = rest.get(tag.len()..end).ok_or(DecodeError::CutShort { at })?;
        let channel = tag.iter().position(Option::is_none).map(|index| rest[index]);
        record.decode(bytes, at, channel, decoded)?;
        at += end;
    }
    Ok(())
}

impl Record {
    /// Values of the same time go into one reading.
    fn decode(
        &self,
        bytes: &[u8],
        at: usize,
        channel: Option<u8>,
        decoded: &mut Decoded,
    ) -> Result<(), DecodeError> {
        let time = self.time.as_ref().map(|it| it.read(bytes).ok_or(DecodeError::Time { at }));
        let (stored_at, readings) = (time.transpose()?, &mut decoded.readings);
        let index = readings.iter().position(|it| it.stored_at == stored_at).unwrap_or_else(|| {
            readings.push(Reading { stored_at, ..Reading::default() });
            readings.len() - 1
        });
        let reading = &mut readings[index];
        reading.clock = reading.clock.or(self.clock.as_ref().and_then(|it| it.read(bytes)));
        for point in self
            .points
            .iter()
            .filter(|point| point.left_out.is_none() && all_hold(&point.when, bytes))
        {
            let name = match channel {
                Some(channel) => point.name.replace(CHANNEL, &channel.to_string()),
                None => point.name.clone(),
            };
            let value = point.field.value(bytes).unwrap_or_else(|why| {
                let why = text!("{name} is left out: {why}", "已舍弃 {name}：{why}");
                decoded.left_out.get_or_insert(why);
                None
            });
            let Some(value) = value else { continue };
            match reading.values.0.iter().find(|(other, _)| *other == name) {
                Some((_, other)) if *other == value => {}
                Some(_) => return Err(DecodeError::Conflict(name)),
                None => reading.values.0.push((name, value)),
            }
        }
        Ok(())
    }
}

impl Point {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        let Some((before, after)) = self.name.split_once(CHANNEL) else { return self.name == name };
        let channel = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        channel.is_some_and(|text| text.parse::<u8>().is_ok_and(|it| it.to_string() == text))
    }
}
