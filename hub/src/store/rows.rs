//! Records as rows with a JSON body. This is a stored format.
//!
//! A reading is `{"record":{…},"points":{"name":[value,unit]}}`. A point has a third element if it
//! is a long, or for a number that a database would rewrite.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Context;
use metergate_telemetry::Value;
use metergate_text::text;
use serde::de::{DeserializeOwned, Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Row, Table};
use crate::record::{Head, Point, Reading};

const LONG: &str = "long";

pub(super) fn of_readings(table: Table, readings: &[Reading], packs_polls: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    if table == Table::Polls && packs_polls {
        // Two parts of one record share a row.
        let mut by_key = HashMap::<_, Vec<&Reading>>::new();
        for reading in readings {
            let head = &*reading.head;
            by_key
                .entry((&head.tenant_id, &head.device_id, head.source_ts, head.slot()))
                .or_default()
                .push(reading);
        }
        let mut keyed = Vec::from_iter(by_key);
        keyed.sort_unstable_by_key(|it| it.0);
        for ((.., slot), parts) in keyed {
            let body = match parts[..] {
                [only] => body(&only.head, &only.points),
                _ => {
                    let points =
                        parts.iter().flat_map(|it| &it.points).map(|it| (&it.name, it.clone()));
                    body(
                        &parts[parts.len() - 1].head,
                        &Vec::from_iter(HashMap::<_, _>::from_iter(points).into_values()),
                    )
                }
            };
            rows.push(Row::new(&parts[0].head, "", slot, body));
        }
        return rows;
    }
    for Reading { head, points } in readings {
        let slot = if table == Table::Polls { head.slot() } else { 0 };
        rows.extend(points.iter().map(|point| Row {
            number: match point.value {
                Value::Number(number) => number.to_string().parse().ok(),
                Value::Bool(state) => Some(f64::from(state)),
                Value::Text(_) => None,
            },
            ..Row::new(head, &point.name, slot, body(head, std::slice::from_ref(point)))
        }));
    }
    distinct(rows)
}

/// Of the rows with one key, the last stands.
pub(super) fn distinct(rows: Vec<Row>) -> Vec<Row> {
    let (mut places, mut kept) = (HashMap::new(), Vec::with_capacity(rows.len()));
    for row in rows {
        match places.entry((
            row.tenant.clone(),
            row.device.clone(),
            row.ts,
            row.name.clone(),
            row.slot,
        )) {
            Entry::Occupied(place) => kept[*place.get()] = row,
            Entry::Vacant(place) => {
                place.insert(kept.len());
                kept.push(row);
            }
        }
    }
    kept
}

impl Row {
    fn new(head: &Head, name: &str, slot: u64, body: String) -> Self {
        let (tenant, device) = (head.tenant_id.clone(), head.device_id.clone());
        Self { tenant, device, ts: head.source_ts, name: name.to_owned(), slot, body, number: None }
    }

    /// An event or a gap. Its body has the fields of both `head` and `rest`.
    pub(crate) fn of_record(head: &Head, name: &str, rest: &impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            head: &'a Head,
            #[serde(flatten)]
            rest: T,
        }
        Self::new(head, name, head.slot(), json(&Both { head, rest }))
    }

    pub(crate) fn into_record<T: DeserializeOwned>(self) -> anyhow::Result<(Head, T)> {
        let (head, rest): (Head, T) = (self.parse()?, self.parse()?);
        Ok((Head { tenant_id: self.tenant, device_id: self.device, ..head }, rest))
    }

    pub(crate) fn of_reading(reading: &Reading, name: &str, slot: u64) -> Self {
        Self::new(&reading.head, name, slot, json(reading))
    }

    pub(crate) fn into_reading(self) -> anyhow::Result<Reading> {
        let Parsed { record, points } = self.parse()?;
        let head = Head { tenant_id: self.tenant, device_id: self.device, ..record };
        Ok(Reading { head: head.into(), points: points.0 })
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_str(&self.body).with_context(|| {
            let Self { name, device, ts, .. } = self;
            text!(
                "the store's row {name:?} of {device:?} at {ts} is not valid",
                "历史库中 {device:?} 在 {ts} 的行 {name:?} 无效"
            )
        })
    }
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("its maps have text or numbers as keys")
}

fn body(record: &Head, points: &[Point]) -> String {
    json(&Written { record, points })
}

#[derive(Serialize)]
struct Written<'a> {
    record: &'a Head,
    #[serde(serialize_with = "write_points")]
    points: &'a [Point],
}

#[derive(Deserialize)]
struct Parsed {
    record: Head,
    points: Points,
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Written { record: &self.head, points: &self.points }.serialize(serializer)
    }
}

/// Without its tenant and device.
impl<'de> Deserialize<'de> for Reading {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer)
            .map(|it| Self { head: it.record.into(), points: it.points.0 })
    }
}

fn write_points<S: Serializer>(points: &[Point], serializer: S) -> Result<S::Ok, S::Error> {
    struct Elements<'a>(&'a Point);
    impl Serialize for Elements<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let Point { value, unit, is_long, .. } = self.0;
            match value {
                Value::Number(number) if !(-24..=0).contains(&number.exponent) => {
                    ((), unit, format!("{}e{}", { number.digits }, number.exponent))
                        .serialize(serializer)
                }
                _ if *is_long => (value, unit, LONG).serialize(serializer),
                _ => (value, unit).serialize(serializer),
            }
        }
    }
    serializer.collect_map(points.iter().map(|it| (&it.name, Elements(it))))
}

#[derive(Default)]
struct Points(Vec<Point>);

impl<'de> Deserialize<'de> for Points {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Points {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("points by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Elements(Option<Value>, Option<Arc<str>>, #[serde(default)] Option<String>);
        while let Some((name, Elements(value, unit, more))) = map.next_entry()? {
            let value = value.or_else(|| more.as_ref()?.parse().ok().map(Value::Number));
            let value = value.ok_or_else(|| A::Error::custom("a point has no value"))?;
            self.0.push(Point { name, value, unit, is_long: more.as_deref() == Some(LONG) });
        }
        Ok(self)
    }
}
