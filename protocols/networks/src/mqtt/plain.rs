//! Publishers of plain JSON, whose meaning a mapping gives.

use std::slice::from_ref;

use metergate_telemetry::encoding::Bounds;
use metergate_telemetry::{Number, Value, Values, is_id};
use metergate_text::{Text, text};

use super::{FeedError, is_level};
use crate::event::{key, of_entries};
use crate::json::Json;
use crate::local_time::{self, LocalTimes};
use crate::points::{self, MAX_POINTS};
use crate::{Event, Kind, MessageError, Uplink};

const DEVICE: &str = "{device}";
const POINT: &str = "{point}";
const MAX_TOPIC_BYTES: usize = 1024;

/// A field is a member's name, or names and indexes joined with dots: `data.phases.0`. It picks from
/// a list as in `values[id=flow].v`. A body that is an array is a batch, unless a field picks from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// A filter, in which one level may be `{device}`, and one `{point}`: the name of the body.
    pub topic: String,
    /// The field that names the device, if the topic does not.
    pub device_field: Option<String>,
    /// The device of every message, if neither does.
    pub address: Option<String>,
    /// RFC 3339, local or Unix time. In a message that comes alone, one from an unset clock counts as none.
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
    /// Likewise.
    pub bounds: Bounds,
}

/// The levels of a topic that stand for `{device}` and `{point}`.
#[derive(Clone, Copy, Default)]
struct Levels<'a> {
    device: Option<&'a str>,
    point: Option<&'a str>,
}

impl MappedPoint {
    /// With a `{point}`, its field begins with that level, or else its name is that level.
    fn find<'a>(&self, json: &'a Json, level: Option<&str>) -> Option<&'a Json> {
        let path = match level.map(|level| (level, self.field.strip_prefix(level))) {
            Some((_, Some(""))) => return Some(json["value"].or(json)),
            Some((_, Some(rest))) if rest.starts_with(['.', '[']) => rest.trim_start_matches('.'),
            Some((level, _)) if level != self.name => return None,
            _ => &self.field,
        };
        Some(if path.is_empty() { json } else { json.at(path) })
    }

    fn value(&self, json: &Json) -> Option<Value> {
        if self.scale.is_none() && self.bounds == Bounds::default() {
            return points::scalar(json);
        }
        let number = json.number()?.checked_mul(self.scale.unwrap_or(Number::integer(1)))?;
        self.bounds.check(number).ok().map(Value::Number)
    }
}

impl Mapping {
    pub(super) fn check(&self) -> Result<(), FeedError> {
        let levels = self.topic.strip_suffix("/#").unwrap_or(&self.topic).split('/');
        let is_valid = |it: &str| {
            matches!(it, "" | "+" | DEVICE | POINT) || (is_level(it) && !it.contains(['{', '}']))
        };
        let has_size = (1..=MAX_TOPIC_BYTES).contains(&self.topic.len());
        let has_one_point = levels.clone().filter(|level| *level == POINT).count() <= 1;
        if !(has_size && has_one_point && levels.clone().all(is_valid) || self.topic == "#") {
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
        self.topic.replace(DEVICE, "+").replace(POINT, "+")
    }

    fn matches<'a>(&self, topic: &'a str) -> Option<Levels<'a>> {
        let (mut levels, mut found) = (topic.split('/'), Levels::default());
        for own in self.topic.split('/') {
            match (own, levels.next()) {
                ("#", _) => return Some(found),
                (DEVICE, Some(level)) => found.device = Some(level),
                (POINT, Some(level)) => found.point = Some(level),
                (_, Some(level)) if own == "+" || own == level => {}
                _ => return None,
            }
        }
        levels.next().is_none().then_some(found)
    }

    pub(super) fn address_in(&self, topic: &str) -> Option<String> {
        let device = self.matches(topic)?.device.filter(|it| is_id(it));
        device.or(self.address.as_deref()).map(str::to_owned)
    }

    pub(super) fn parse(
        &self,
        topic: &str,
        body: &[u8],
        local: LocalTimes<'_>,
    ) -> Result<Vec<Event>, MessageError> {
        // An empty body only clears what the broker has retained.
        let is_wanted = |it: &Levels<'_>| {
            let takes = |point: &MappedPoint| point.find(&Json::Null, it.point).is_some();
            let is_mapped = self.points.is_empty() || self.points.iter().any(takes);
            it.point.is_none() || (is_mapped && !body.is_empty())
        };
        let Some(Levels { point: level, .. }) = self.matches(topic).filter(is_wanted) else {
            return Ok(vec![Event::ignored()]);
        };
        let json = if level.is_some() { Json::parse_bare(body) } else { Json::parse(body) }?;
        let entries = if self.is_batch(&json, level) { json.batch()? } else { from_ref(&json) };
        let event = |json| self.event((topic, level), json, entries.len() > 1, local);
        of_entries(entries.iter().map(|json| Ok(vec![event(json)?])))
    }

    /// On a point's own topic, a list with no times is more likely its phases than its past.
    fn is_batch(&self, json: &Json, level: Option<&str>) -> bool {
        let is_dated = |entry: &Json| self.time_field.iter().any(|it| !entry.at(it).is_null());
        self.points.iter().all(|point| !point.field.starts_with('['))
            && (level.is_none() || json.items().iter().all(is_dated))
    }

    fn event(
        &self,
        (topic, level): (&str, Option<&str>),
        json: &Json,
        is_in_batch: bool,
        local: LocalTimes<'_>,
    ) -> Result<Event, MessageError> {
        let field = |path: &Option<String>| path.as_ref().map_or(&Json::Null, |it| json.at(it));
        let address = self.address_in(topic).or_else(|| field(&self.device_field).id());
        let zoned = local_time::with_offset(field(&self.time_field), local);
        let stamp = zoned.as_ref().unwrap_or(field(&self.time_field));
        let time = stamp.time();
        // Ids start again when a publisher restarts, so the rest of the message has to match too.
        let is_unique = time.is_some() || field(&self.id_field).id().is_some();
        Ok(Event {
            addresses: vec![address.ok_or(MessageError::Field("device"))?],
            route: None,
            time,
            key: is_unique.then(|| key(&[topic.as_bytes(), json.to_string().as_bytes()])),
            kind: match stamp {
                // A batch is most likely from the device's store.
                time if is_in_batch && time.is_unset_time() => Kind::Undecoded(text!(
                    "its time is from a clock that was not set",
                    "其时间来自未校准的时钟"
                )),
                time => {
                    self.uplink(json, level).map_or_else(Kind::Undecoded, Kind::Uplink).dated(time)
                }
            },
        })
    }

    fn uplink(&self, json: &Json, level: Option<&str>) -> Result<Uplink, Text> {
        let payload = match self.payload_field.as_ref().map(|(path, how)| (json.at(path), how)) {
            None | Some((Json::Null, _)) => None,
            Some((text, Encoding::Hex)) => {
                Some(text.hex().ok_or(text!("its payload is not hex", "载荷不是十六进制数"))?)
            }
            Some((text, _)) => {
                Some(text.base64().ok_or(text!("its payload is not base64", "载荷不是 base64"))?)
            }
        };
        let mut uplink = if self.points.is_empty() {
            self.unmapped(json, level)
        } else {
            self.mapped(json, level)
        };
        let count = uplink.values.0.len();
        uplink.values.0.retain(|(name, value)| points::suits_its_name(name, value));
        uplink.left_out += count - uplink.values.0.len();
        let payload = payload.filter(|bytes| !bytes.is_empty());
        if payload.is_none()
            && uplink.values.is_empty()
            && !(uplink.is_mapped && uplink.left_out > 0)
        {
            return Err(text!("it has no value for any point", "不含任何点位的值"));
        }
        Ok(Uplink { payload, ..uplink })
    }

    fn unmapped(&self, json: &Json, level: Option<&str>) -> Uplink {
        let (values, left_out) = points::flatten(level.unwrap_or_default(), json);
        let mut uplink = Uplink { values, left_out, ..Uplink::default() };
        let prefix = level.map(|level| format!("{level}_")).unwrap_or_default();
        let payload_field = self.payload_field.iter().map(|(path, _)| path);
        let used = [&self.device_field, &self.time_field, &self.id_field].into_iter().flatten();
        for path in used.chain(payload_field) {
            let names = [path, &path.replace('.', "_")].map(|name| format!("{prefix}{name}"));
            uplink.values.0.retain(|(name, _)| !names.contains(name));
        }
        for (name, _) in &mut uplink.values.0 {
            if let Some(level) = level.filter(|_| name.strip_prefix(&prefix) == Some("value")) {
                level.clone_into(name);
            }
        }
        uplink
    }

    fn mapped(&self, json: &Json, level: Option<&str>) -> Uplink {
        let (mut values, mut left_out) = (Values::default(), 0);
        for point in &self.points {
            let Some(json) = point.find(json, level) else { continue };
            match point.value(json) {
                Some(value) => values.0.push((point.name.clone(), value)),
                None => left_out += usize::from(!json.is_null()),
            }
        }
        Uplink { values, left_out, is_mapped: true, ..Uplink::default() }
    }
}
