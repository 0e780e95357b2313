//! Holds a message against the catalog. It keeps no state, so both groups can use it.

use std::sync::Arc;

use metergate_support::clock::unix_ms;
use metergate_telemetry::points::is_frozen;
use metergate_telemetry::{Number, Value, Values};

use crate::catalog::{Catalog, Device, Kind};
use crate::config::Limits;
use crate::message::{self, Event, Fault, Gap, Head, Message, Sender};

pub(crate) enum Normal {
    Record(Box<Record>),
    /// From the status topic, and never history.
    Latest(Box<Record>),
    Heartbeat(Sender),
    Foreign,
    Refused(Fault),
}

pub(crate) struct Record {
    pub(crate) head: Head,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Reading(Reading),
    Event(Event),
    Gap(Gap),
}

#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) points: Vec<Point>,
    pub(crate) unknown: Vec<String>,
    /// Those whose value is not of their type.
    pub(crate) invalid: Vec<(String, Fault)>,
    pub(crate) rules_digest: u64,
}

pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) value: Value,
    pub(crate) unit: Option<Arc<str>>,
    pub(crate) keep: Keep,
}

#[derive(Clone, Copy)]
pub(crate) enum Keep {
    /// Frozen history comes late and in any order by its nature.
    Always,
    /// By the watermark, with this interval in ms or with none.
    Sampled(Option<i64>),
}

#[derive(Clone)]
pub(crate) struct Normaliser {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) limits: Limits,
}

impl Normaliser {
    /// An error says nothing about the message: the catalog could not be asked.
    pub(crate) fn normalise(&self, json: &[u8]) -> anyhow::Result<Normal> {
        let message = match message::parse(json, self.limits, unix_ms()) {
            Ok(message) => message,
            Err(fault) => return Ok(Normal::Refused(fault)),
        };
        let record = |head, body| Box::new(Record { head, body });
        let normal = match message {
            Message::Reading(head, values) => {
                self.reading(&head, values)?.map(|body| Normal::Record(record(head, body)))
            }
            Message::Latest(head, values) => {
                self.reading(&head, values)?.map(|body| Normal::Latest(record(head, body)))
            }
            Message::Event(head, event) => {
                self.subject(&head)?.map(|()| Normal::Record(record(head, Body::Event(event))))
            }
            Message::Gap(head, gap) => {
                self.subject(&head)?.map(|()| Normal::Record(record(head, Body::Gap(gap))))
            }
            Message::Heartbeat(sender) => self
                .gateway(&sender.tenant_id, &sender.gateway_id)?
                .map(|()| Normal::Heartbeat(sender)),
            Message::Foreign => Ok(Normal::Foreign),
        };
        Ok(normal.unwrap_or_else(Normal::Refused))
    }

    fn reading(&self, head: &Head, values: Values) -> anyhow::Result<Result<Body, Fault>> {
        let devices = self.catalog.devices(&head.device_id)?;
        Ok(owned(head, &devices).map(|device| Body::Reading(reading(device, values))))
    }

    fn subject(&self, head: &Head) -> anyhow::Result<Result<(), Fault>> {
        match head.device_id == head.gateway_id {
            true => self.gateway(&head.tenant_id, &head.gateway_id),
            false => Ok(owned(head, &self.catalog.devices(&head.device_id)?).map(drop)),
        }
    }

    fn gateway(&self, tenant: &str, gateway: &str) -> anyhow::Result<Result<(), Fault>> {
        let is_known = self.catalog.gateways()?.contains(&(tenant.to_owned(), gateway.to_owned()));
        let cause = || format!("no device of tenant {tenant:?} is on gateway {gateway:?}");
        Ok(is_known.then_some(()).ok_or_else(|| Fault::new("unknown_gateway", cause())))
    }
}

fn owned<'a>(head: &Head, devices: &'a [Device]) -> Result<&'a Device, Fault> {
    let Head { tenant_id, gateway_id, device_id, .. } = head;
    match devices.iter().find(|device| device.tenant == *tenant_id) {
        Some(device) if device.gateway == *gateway_id => Ok(device),
        Some(Device { gateway, .. }) => Err(Fault::new(
            "wrong_gateway",
            format!("the catalog has {device_id:?} on gateway {gateway:?}, not on {gateway_id:?}"),
        )),
        None => Err(Fault::new(
            if devices.is_empty() { "unknown_device" } else { "wrong_tenant" },
            format!("the catalog has no device {device_id:?} for tenant {tenant_id:?}"),
        )),
    }
}

fn reading(device: &Device, values: Values) -> Reading {
    let mut reading = Reading { rules_digest: device.rules.digest, ..Reading::default() };
    reading.points.reserve(values.0.len());
    for (name, value) in values.0 {
        match device.rules.find(&name) {
            None => reading.unknown.push(name),
            Some(rule) if !rule.is_enabled => {}
            Some(rule) => match convert(&value, rule.kind) {
                Some(value) => reading.points.push(Point {
                    keep: if is_frozen(&name) {
                        Keep::Always
                    } else {
                        Keep::Sampled(rule.interval_ms)
                    },
                    name,
                    kind: rule.kind,
                    value,
                    unit: rule.unit.clone(),
                }),
                None => {
                    let cause = format!("{name} is a {}, and cannot be {value}", rule.kind.name());
                    reading.invalid.push((name, Fault::new("invalid_value", cause)));
                }
            },
        }
    }
    reading
}

/// Only where nothing is rounded or guessed.
fn convert(value: &Value, kind: Kind) -> Option<Value> {
    let number = || match value {
        Value::Number(number) => Some(*number),
        Value::Bool(state) => Some(Number::integer((*state).into())),
        Value::Text(text) => {
            text.parse().ok().or_else(|| Some(Number::integer(text.parse::<bool>().ok()?.into())))
        }
    };
    let whole = || {
        let Number { digits, exponent } = number()?.normalized();
        i64::try_from(digits.checked_mul(10i128.checked_pow(exponent.try_into().ok()?)?)?).ok()
    };
    match kind {
        Kind::String => Some(Value::Text(value.to_string())),
        Kind::Double => number().filter(|number| fits_a_double(*number)).map(Value::Number),
        Kind::Long => Some(Value::Number(Number::integer(whole()?.into()))),
        Kind::Boolean => whole().filter(|it| matches!(it, 0 | 1)).map(|it| Value::Bool(it == 1)),
    }
}

fn fits_a_double(number: Number) -> bool {
    // An i128 has 39 digits at most, so these are well within a double's range.
    (-300..=260).contains(&number.exponent)
        || number.digits == 0
        || number.to_string().parse().is_ok_and(f64::is_normal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_converted_only_if_nothing_is_lost() {
        for (json, kind, expected) in [
            ("92.7900", Kind::Double, Some("92.7900")),
            (r#""12.5""#, Kind::Double, Some("12.5")),
            (r#""NaN""#, Kind::Double, None),
            ("1e400", Kind::Double, None),
            ("1e-400", Kind::Double, None),
            ("true", Kind::Long, Some("1")),
            ("12.00", Kind::Long, Some("12")),
            ("12e3", Kind::Long, Some("12000")),
            ("12.5", Kind::Long, None),
            ("9223372036854775808", Kind::Long, None),
            ("0", Kind::Boolean, Some("false")),
            (r#""true""#, Kind::Boolean, Some("true")),
            ("2", Kind::Boolean, None),
            ("1.50", Kind::String, Some(r#""1.50""#)),
        ] {
            let converted = convert(&serde_json::from_str(json).unwrap(), kind);
            let converted = converted.map(|value| serde_json::to_string(&value).unwrap());
            assert_eq!(converted.as_deref(), expected, "{json} as {kind:?}");
        }
    }
}
