//! What a gateway's `inventory` events say, and how it is kept. This is a stored format.

use crate::store::json;
use metergate_consumption::{self as consumption, Meter, Noted, Total, total_of};
use metergate_support::clock::unix_ms;
use metergate_telemetry::{Number, Value, Values};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::record::Head;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inventory {
    pub(super) timezone: Option<String>,
    pub(super) billing_day: Option<i8>,
    pub(super) part: Option<u32>,
    pub(super) parts: Option<u32>,
    #[serde(default)]
    pub(super) devices: Vec<Listed>,
}

/// One device of an inventory.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) enabled: Option<bool>,
    parent: Option<String>,
    values: Option<String>,
    max_power: Option<Value>,
    report_interval_ms: Option<u32>,
    pub(crate) meters: Vec<ListedMeter>,
    pub(crate) points: Vec<ListedPoint>,
    pub(crate) actions: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedMeter {
    from_ts: Option<i64>,
    pub(super) number: Option<String>,
    ct: Option<Value>,
    pt: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    opening: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    closing: Option<Box<RawValue>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedPoint {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) wraps_at: Option<Value>,
}

/// The event that something was taken from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Source {
    pub(super) run_id: String,
    seq: u64,
    /// By the hub's clock if the gateway's was not synced.
    pub(crate) ts: i64,
    is_synced: bool,
}

/// What one gateway last said of one device.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listing {
    pub(crate) source: Source,
    pub(crate) device: Listed,
    /// When it first said just this. A gateway repeats itself at each start.
    pub(crate) changed_ts: i64,
    /// It has listed the device with secondary values, now or before.
    pub(super) was_secondary: bool,
    /// Its latest inventory has dated meters.
    pub(crate) is_dated: bool,
    /// The last dated meters that it gave, and when it first gave them.
    pub(crate) dated: Option<(i64, Vec<ListedMeter>)>,
}

/// What it last said of itself.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct About {
    pub(super) source: Source,
    pub(super) timezone: Option<String>,
    pub(super) billing_day: i8,
    /// Of its first inventory. An earlier agent may have sent other units.
    pub(super) since_ts: i64,
    /// Of the first part of the latest inventory, and of the latest one whose last part has come.
    pub(super) began_ts: i64,
    pub(super) whole_ts: i64,
}

impl Source {
    pub(super) fn of(head: &Head) -> Self {
        let synced_ts = head.ingest_ts.filter(|_| !head.is_unsynced());
        Self {
            run_id: head.run_id.clone(),
            seq: head.seq,
            ts: synced_ts.unwrap_or_else(unix_ms),
            is_synced: synced_ts.is_some(),
        }
    }

    /// Where no clock can tell, the order of arrival does, so a resend never wins.
    pub(super) fn replaces(&self, held: &Self, is_resent: bool) -> bool {
        match self.run_id == held.run_id {
            true => (self.seq, self.is_synced) > (held.seq, held.is_synced),
            false if self.is_synced && held.is_synced => (self.ts, self.seq) > (held.ts, held.seq),
            false => !is_resent,
        }
    }
}

impl Listing {
    /// An inventory without dated meters erases none.
    pub(super) fn new(source: Source, mut device: Listed, held: Option<&Self>) -> Self {
        let times = 0..crate::store::END_OF_TIME;
        let mut dated = Vec::from_iter(
            device.meters.extract_if(.., |it| it.from_ts.is_some_and(|ts| times.contains(&ts))),
        );
        dated.sort_by_key(|it| it.from_ts);
        // So that a later inventory without them cannot change what they mean.
        dated.iter_mut().for_each(|it| it.values = it.values.take().or(device.values.clone()));
        let (is_dated, held_dated) = (!dated.is_empty(), held.and_then(|it| it.dated.clone()));
        let dated = held_dated
            .filter(|it| !is_dated || json(&it.1) == json(&dated))
            .or(is_dated.then_some((source.ts, dated)));
        let same = held.filter(|it| {
            json(&(&it.device, &it.dated, it.is_dated)) == json(&(&device, &dated, is_dated))
        });
        let was_secondary = !device.is_primary() || held.is_some_and(|it| it.was_secondary);
        Self {
            changed_ts: same.map_or(source.ts, |it| it.changed_ts),
            source,
            device,
            was_secondary,
            is_dated,
            dated,
        }
    }

    pub(crate) fn unit(&self, point: &str) -> Option<&str> {
        self.device.points.iter().find(|it| it.name == point)?.unit.as_deref()
    }
}

impl Listed {
    fn is_primary(&self) -> bool {
        self.values.as_deref() == Some("primary")
    }

    pub(super) fn billing(&self, dated: &[ListedMeter]) -> consumption::Device {
        let totals = self.points.iter().filter_map(|point| {
            let (name, _) = total_of(&point.name).filter(|it| it.1 == 0)?;
            Some(Total { name, wraps_at: positive(&point.wraps_at) })
        });
        let meter = |it: &ListedMeter| Meter {
            from_ts: it.from_ts.unwrap_or_default(),
            number: it.number.clone(),
            ct: positive(&it.ct),
            pt: positive(&it.pt),
            is_primary: it.values.as_ref().map(|it| it == "primary"),
            opening: noted(&it.opening),
            closing: noted(&it.closing),
        };
        consumption::Device {
            id: self.id.clone(),
            name: self.name.clone(),
            parent: self.parent.clone(),
            is_primary: self.is_primary(),
            max_power: positive(&self.max_power),
            totals: totals.collect(),
            meters: dated.iter().map(meter).collect(),
            report_interval_ms: self.report_interval_ms.map(i64::from),
        }
    }
}

fn positive(value: &Option<Value>) -> Option<Number> {
    value.as_ref()?.number().filter(|it| it.digits > 0)
}

fn noted(json: &Option<Box<RawValue>>) -> Noted {
    let json = json.as_ref().map_or("", |it| it.get());
    match (json.parse(), serde_json::from_str(json)) {
        (Ok(total), _) => Noted::MainTotal(total),
        (_, Ok(Values(values))) => Noted::ByPoint(
            values.into_iter().filter_map(|(name, it)| Some((name, it.number()?))).collect(),
        ),
        _ => Noted::Nothing,
    }
}
