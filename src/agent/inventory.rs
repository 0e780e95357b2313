//! Tells the platform which devices the gateway has, so that nobody types them in twice.

use metergate_consumption::{Meter, Noted};
use metergate_core::driver_context::DriverContext;
use metergate_core::protocol::Link;
use metergate_core::settings::{Device, Gateway};
use metergate_journal::{Batch, Entry};
use metergate_support::Notice;
use metergate_telemetry::{Body, Event, Value, Values, points};
use metergate_text::text;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::task::JoinSet;

/// Well within the smallest message size that `doctor` accepts of a topic.
const PART_BYTES: usize = 32 << 10;

/// The details of its events.
pub(super) struct Inventory(Vec<String>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    id: &'a str,
    name: &'a Option<String>,
    groups: &'a [String],
    protocol: &'a str,
    enabled: bool,
    parent: &'a Option<String>,
    values: &'a str,
    max_power: Option<Value>,
    report_interval_ms: Option<i64>,
    meters: Vec<ListedMeter<'a>>,
    points: Vec<ListedPoint<'a>>,
    actions: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedMeter<'a> {
    from_ts: Option<i64>,
    number: &'a Option<String>,
    ct: Option<Value>,
    pt: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opening: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    closing: Option<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedPoint<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wraps_at: Option<Value>,
}

impl Inventory {
    pub(super) fn of(gateway: &Gateway, links: &[Link]) -> Self {
        let mut parts = vec![String::new()];
        for link in links {
            let rows = link.config.points();
            let mut by_device = std::collections::HashMap::<_, Vec<_>>::new();
            rows.iter().for_each(|row| {
                by_device.entry(row.device.id()).or_default().push((
                    row.name,
                    row.unit,
                    row.is_writable,
                ))
            });
            let devices = link
                .devices()
                .into_iter()
                .map(|it| (it, true))
                .chain(link.disabled.iter().map(|it| (it, false)));
            for (device, enabled) in devices {
                let own = by_device.remove(device.id()).unwrap_or_default();
                let json = serde_json::to_string(&listed(link, device, enabled, &own))
                    .expect("it has string keys");
                match parts
                    .last_mut()
                    .filter(|part| part.len() + json.len() < PART_BYTES || part.is_empty())
                {
                    Some(part) => part.extend([if part.is_empty() { "" } else { "," }, &json]),
                    None => parts.push(json),
                }
            }
        }
        let (timezone, day, count) =
            (json!(gateway.timezone.iana_name()), gateway.billing_day, parts.len());
        let detail = |(devices, part)| {
            format!(
                r#"{{"timezone":{timezone},"billingDay":{day},"part":{part},"parts":{count},"devices":[{devices}]}}"#
            )
        };
        Self(parts.into_iter().zip(1..).map(detail).collect())
    }

    /// `latest` is the digest of the one before, and its task.
    pub(super) fn publish_if_changed(
        self,
        latest: &mut (u32, JoinSet<()>),
        context: &DriverContext,
    ) {
        if self.digest() != latest.0 {
            *latest = (self.digest(), JoinSet::new());
            latest.1.spawn(self.publish(context.clone()));
        }
    }

    /// A part at a time, so that polls go on between them.
    async fn publish(self, context: DriverContext) {
        if self.0.iter().map(String::len).sum::<usize>() as u64 > context.journal.capacity() / 4 {
            return Notice::new(
                "inventory_not_sent",
                text!(
                    "no inventory is sent, as it would take over a quarter of the journal",
                    "设备清单未上传，因为它会占用超过四分之一的缓存"
                ),
                text!(
                    "Raise max_size, and restart the agent.",
                    "请调大 max_size，再重启网关程序。"
                ),
            )
            .lasting()
            .raise();
        }
        for detail in self.0 {
            context.journal.room_for_bulk().await;
            let event = Body::Event(Event { name: "inventory".to_owned(), detail });
            let entries =
                vec![Entry::new(context.gateway.clone(), context.clock.now(), None, &event)];
            context.journal.commit_bulk(Batch { entries, changes: Vec::new() });
        }
    }

    pub(super) fn digest(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.0.iter().for_each(|part| hasher.update(part.as_bytes()));
        hasher.finalize()
    }
}

/// `own` are the points that the file or a profile gives it, each with its unit and whether it is writable.
fn listed<'a>(
    link: &'a Link,
    device: &'a Device,
    enabled: bool,
    own: &[(&'a str, Option<&str>, bool)],
) -> Listed<'a> {
    let (point, billing) = (&device.point, &device.point.billing);
    let totals = billing.totals.iter().filter(|total| own.iter().all(|it| it.0 != total.name));
    let names = totals.map(|it| (it.name, None)).chain(own.iter().map(|it| (it.0, it.1)));
    let points = names.map(|(name, unit)| ListedPoint {
        name,
        unit: unit.map(str::to_owned).or_else(|| points::unit(name)),
        wraps_at: billing
            .totals
            .iter()
            .find(|it| it.name == name)
            .and_then(|it| it.wraps_at)
            .map(Value::Number),
    });
    let meter = |(meter, from_ts): (&'a Meter, Option<i64>)| ListedMeter {
        from_ts,
        number: &meter.number,
        ct: meter.ct.map(Value::Number),
        pt: meter.pt.map(Value::Number),
        values: meter.is_primary.map(values),
        opening: noted(&meter.opening),
        closing: noted(&meter.closing),
    };
    let undated = Some(&point.meter).filter(|it| it.number.is_some() || it.ct.or(it.pt).is_some());
    let meters =
        billing.meters.iter().map(|it| (it, Some(it.from_ts))).chain(undated.map(|it| (it, None)));
    let mut actions = vec!["read"];
    actions.extend(own.iter().any(|it| it.2).then_some("write"));
    let others = link.config.other_actions(device);
    let controlled = device.control.iter().map(|it| it.verb()).filter(|it| !others.contains(it));
    actions.extend(others.iter().copied().chain(controlled).map(|verb| verb.name()));
    actions.extend(device.can_refetch().then_some("refetch"));
    Listed {
        id: device.id(),
        name: &billing.name,
        groups: &point.groups,
        protocol: link.variant,
        enabled,
        parent: &billing.parent,
        values: values(billing.is_primary),
        max_power: billing.max_power.map(Value::Number),
        report_interval_ms: billing.report_interval_ms,
        meters: meters.map(meter).collect(),
        points: points.collect(),
        actions,
    }
}

fn values(is_primary: bool) -> &'static str {
    if is_primary { "primary" } else { "secondary" }
}

fn noted(noted: &Noted) -> Option<Box<RawValue>> {
    match noted {
        Noted::Nothing => None,
        Noted::MainTotal(value) => serde_json::value::to_raw_value(&Value::Number(*value)).ok(),
        Noted::ByPoint(values) => {
            let values = values.iter().map(|(point, value)| (point.clone(), Value::Number(*value)));
            serde_json::value::to_raw_value(&Values(values.collect())).ok()
        }
    }
}
