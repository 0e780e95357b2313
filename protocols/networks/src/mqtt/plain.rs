//! Publishers of plain JSON, whose meaning a mapping gives.

use metergate_telemetry::{Number, Value, Values};
use metergate_text::{Text, text};

use super::{FeedError, is_level};
use crate::event::{key, of_entries};
use crate::json::{Json, is_id};
use crate::points::{self, MAX_POINTS};
use crate::{Event, Kind, MessageError, Uplink};

const DEVICE: &str = "{device}";
const MAX_TOPIC_BYTES: usize = 1024;

/// A field is a member's name, or names and indexes joined with dots: `data.phases.0`. A body that
/// is an array is a batch of messages.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// A filter, in which one level may be `{device}`.
    pub topic: String,
    /// The field that names the device, if the topic does not.
    pub device_field: Option<String>,
    /// The device of every message, if neither does.
    pub address: Option<String>,
    /// RFC 3339 or Unix time. In a message that comes alone, one from an unset clock counts as none.
    pub time_field: Option<String>,
    /// A message id or a counter.
    pub id_field: Option<String>,
    /// A field with bytes for the device's profile.
    pub payload_field: Option<(String, Encoding)>,
    /// Without any, all else in the message is taken under its own name.
    pub points: Vec<MappedPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Hex,
    Base64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedPoint {
    pub name: String,
    /// Empty for a body that is a bare value.
    pub field: String,
    /// With one, the value must be a number, or a string that holds one.
    pub scale: Option<Number>,
}

impl Mapping {
    pub(super) fn check(&self) -> Result<(), FeedError> {
        let levels = self.topic.strip_suffix("/#").unwrap_or(&self.topic).split('/');
        let is_valid = |it: &str| {
            matches!(it, "" | "+" | DEVICE) || (is_level(it) && !it.contains(['{', '}']))
        };
        let has_size = (1..=MAX_TOPIC_BYTES).contains(&self.topic.len());
        if !(has_size && levels.clone().all(is_valid) || self.topic == "#") {
            return Err(FeedError::Topic);
        }
        let in_topic = levels.filter(|level| *level == DEVICE).count();
        if in_topic + self.device_field.iter().chain(&self.address).count() != 1 {
            return Err(FeedError::Device);
        }
        for (index, point) in self.points.iter().enumerate() {
            if index >= MAX_POINTS
                || !points::is_name(&point.name)
                || self.points[..index].iter().any(|earlier| earlier.name == point.name)
                || point.scale.is_some_and(|scale| scale.digits == 0)
            {
                return Err(FeedError::Point(point.name.clone()));
            }
        }
        Ok(())
    }

    pub(super) fn filter(&self) -> String {
        self.topic.replace(DEVICE, "+")
    }

    /// `None` if the topic does not match, and otherwise the level that names the device, if any.
    fn matches<'a>(&self, topic: &'a str) -> Option<Option<&'a str>> {
        let (mut levels, mut device) = (topic.split('/'), None);
        for own in self.topic.split('/') {
            match (own, levels.next()) {
                ("#", _) => return Some(device),
                (DEVICE, Some(level)) => device = Some(level),
                (_, Some(level)) if own == "+" || own == level => {}
                _ => return None,
            }
        }
        levels.next().is_none().then_some(device)
    }

    pub(super) fn address_in(&self, topic: &str) -> Option<String> {
        self.matches(topic)?.filter(|it| is_id(it)).or(self.address.as_deref()).map(str::to_owned)
    }

    pub(super) fn parse(&self, topic: &str, body: &[u8]) -> Result<Vec<Event>, MessageError> {
        if self.matches(topic).is_none() {
            return Ok(vec![Event::ignored()]);
        }
        let json = Json::parse(body)?;
        let entries = json.batch()?;
        of_entries(entries.iter().map(|it| Ok(vec![self.event(topic, it, entries.len() > 1)?])))
    }

    fn event(&self, topic: &str, json: &Json, is_in_batch: bool) -> Result<Event, MessageError> {
        let field = |path: &Option<String>| path.as_ref().map_or(&Json::Null, |it| json.at(it));
        let address = self.address_in(topic).or_else(|| field(&self.device_field).id());
        let time = field(&self.time_field).time();
        // Ids start again when a publisher restarts, so the rest of the message has to match too.
        let is_unique = time.is_some() || field(&self.id_field).id().is_some();
        Ok(Event {
            addresses: vec![address.ok_or(MessageError::Field("device"))?],
            route: None,
            time,
            key: is_unique.then(|| key(&[topic.as_bytes(), json.to_string().as_bytes()])),
            kind: match field(&self.time_field) {
                // A batch is most likely from the device's store.
                time if is_in_batch && time.is_unset_time() => Kind::Undecoded(text!(
                    "its time is from a clock that was not set",
                    "其时间来自未校准的时钟"
                )),
                time => self.uplink(json).map_or_else(Kind::Undecoded, Kind::Uplink).dated(time),
            },
        })
    }

    fn uplink(&self, json: &Json) -> Result<Uplink, Text> {
        let payload = match self.payload_field.as_ref().map(|(path, how)| (json.at(path), how)) {
            None | Some((Json::Null, _)) => None,
            Some((text, Encoding::Hex)) => {
                Some(text.hex().ok_or(text!("its payload is not hex", "载荷不是十六进制数"))?)
            }
            Some((text, _)) => {
                Some(text.base64().ok_or(text!("its payload is not base64", "载荷不是 base64"))?)
            }
        };
        let uplink = if self.points.is_empty() { self.unmapped(json) } else { self.mapped(json) };
        let payload = payload.filter(|bytes| !bytes.is_empty());
        if payload.is_none() && uplink.values.is_empty() {
            return Err(text!("it has no value for any point", "不含任何点位的值"));
        }
        Ok(Uplink { payload, ..uplink })
    }

    fn unmapped(&self, json: &Json) -> Uplink {
        let mut uplink = Uplink::of_values(json);
        let payload_field = self.payload_field.iter().map(|(path, _)| path);
        let used = [&self.device_field, &self.time_field, &self.id_field].into_iter().flatten();
        for path in used.chain(payload_field) {
            let flat = path.replace('.', "_");
            uplink.values.0.retain(|(name, _)| name != path && *name != flat);
        }
        uplink
    }

    fn mapped(&self, json: &Json) -> Uplink {
        let (mut values, mut left_out) = (Values::default(), 0);
        for MappedPoint { name, field, scale } in &self.points {
            let json = if field.is_empty() { json } else { json.at(field) };
            let value = match scale {
                Some(scale) => {
                    json.number().and_then(|it| it.checked_mul(*scale)).map(Value::Number)
                }
                None => points::scalar(json),
            };
            match value {
                Some(value) => values.0.push((name.clone(), value)),
                None => left_out += usize::from(!json.is_null()),
            }
        }
        Uplink { values, left_out, is_mapped: true, ..Uplink::default() }
    }
}
