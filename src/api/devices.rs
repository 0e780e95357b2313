//! The running devices: all of them in brief, and one in full. No device is asked.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use metergate_consumption::{MAIN_TOTALS, Meter, Noted};
use metergate_core::command::{Target, amount};
use metergate_core::settings::Device;
use metergate_core::status::DeviceStatus;
use metergate_core::terminal::{Edition, Sample, Terminal};
use metergate_telemetry::{Amount, Change, Control, RelayOrder, Value, ValveOrder, points};
use serde::Serialize;

use super::reader::{Reader, json_response};
use super::routes::Outcome;

/// Terminals between which the polls get their turn.
const LISTED_AT_ONCE: usize = 32;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed<'a> {
    #[serde(flatten)]
    status: DeviceStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    groups: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_terminal: bool,
    /// The total that it is billed by, or else its first value.
    #[serde(skip_serializing_if = "Option::is_none")]
    main: Option<Dated>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Dated {
    #[serde(flatten)]
    amount: Amount,
    source_ts: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shadow<'a> {
    #[serde(flatten)]
    listed: Listed<'a>,
    source: Option<&'a str>,
    parent: Option<&'a str>,
    ct: Option<Value>,
    pt: Option<Value>,
    is_primary: bool,
    meters: Vec<PastMeter<'a>>,
    amounts: Vec<Dated>,
    latest: BTreeMap<String, Sample>,
    items: Vec<String>,
    writable: Vec<Writable>,
    changes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PastMeter<'a> {
    from_ts: Option<i64>,
    number: Option<&'a str>,
    ct: Option<Value>,
    pt: Option<Value>,
    opening: Option<Value>,
    closing: Option<Value>,
}

#[derive(Serialize)]
struct Writable {
    point: String,
    unit: Option<String>,
}

impl<'a> Listed<'a> {
    pub(super) fn new(device: &'a Device, status: DeviceStatus) -> Self {
        let (name, groups) = (device.point.billing.name.as_deref(), &device.point.groups);
        Self { status, name, groups, is_terminal: device.is_terminal, main: None }
    }
}

fn dated(terminal: &Terminal, index: usize, (name, sample): (&String, &Sample)) -> Dated {
    let unit = terminal.capabilities.unit(index, name).or_else(|| points::unit(name));
    let point = &terminal.shadow.devices()[index].point;
    Dated {
        amount: amount(point, None, name, &sample.value, unit.as_deref()),
        source_ts: sample.source_ts,
    }
}

fn listed(terminal: &Terminal, index: usize) -> Listed<'_> {
    let latest = terminal.shadow.latest(index, Edition::default());
    let main = MAIN_TOTALS.iter().find_map(|it| latest.get_key_value(*it));
    let main = main.or_else(|| latest.iter().find(|it| it.1.value.number().is_some()));
    let listed = Listed::new(&terminal.shadow.devices()[index], terminal.status(index));
    Listed { main: main.map(|it| dated(terminal, index, it)), ..listed }
}

/// It is written as it is sent, so that its size costs no memory.
pub(super) async fn list(Reader { agent, voice, .. }: Reader) -> Outcome {
    let (terminals, mut is_first) = (agent.terminals(), true);
    let starts = (0..terminals.len()).step_by(LISTED_AT_ONCE);
    let parts = stream::iter(starts).then(move |start| {
        let mut part = Vec::new();
        for terminal in terminals[start..].iter().take(LISTED_AT_ONCE) {
            for index in 0..terminal.shadow.devices().len() {
                part.extend((!std::mem::take(&mut is_first)).then_some(b','));
                part.extend(voice.serialize(&listed(terminal, index)));
            }
        }
        async {
            tokio::task::yield_now().await;
            part
        }
    });
    let [head, tail] = [r#"{"devices":["#, "]}"].map(|it| stream::iter([Vec::from(it)]));
    Ok(json_response(Body::from_stream(head.chain(parts).chain(tail).map(Ok::<_, Infallible>))))
}

pub(super) async fn get(reader: Reader) -> Outcome {
    let target = reader.agent.command_service.target(&reader.id)?;
    let (Target { terminal, index }, device) = (&target, target.device());
    let (latest, point) = (terminal.shadow.latest(*index, Edition::default()), &device.point);
    let [ct, pt] = point.present_ratios().map(|it| it.map(Value::Number));
    let undated = Some(&point.meter).filter(|it| it.number.is_some() || it.ct.or(it.pt).is_some());
    let meters = point.billing.meters.iter().map(|it| past_meter(it, Some(it.from_ts)));
    let writable = terminal.capabilities.writable(*index).into_iter();
    Ok(reader.voice.json(&Shadow {
        listed: Listed::new(device, terminal.status(*index)),
        source: device.origin.source.as_deref(),
        parent: point.billing.parent.as_deref(),
        ct,
        pt,
        is_primary: point.billing.is_primary_at(reader.agent.context.clock.now().unix_ms),
        meters: meters.chain(undated.map(|it| past_meter(it, None))).collect(),
        amounts: latest.iter().map(|it| dated(terminal, *index, it)).collect(),
        latest,
        items: terminal.capabilities.items(*index),
        writable: writable
            .map(|point| Writable { unit: terminal.capabilities.unit(*index, &point), point })
            .collect(),
        changes: changes(&target),
    }))
}

fn past_meter(meter: &Meter, from_ts: Option<i64>) -> PastMeter<'_> {
    let main = |noted: &Noted| match noted {
        Noted::Nothing => None,
        Noted::MainTotal(value) => Some(*value),
        Noted::ByPoint(values) => {
            MAIN_TOTALS.iter().find_map(|main| Some(values.iter().find(|it| it.0 == *main)?.1))
        }
    };
    let [ct, pt, opening, closing] =
        [meter.ct, meter.pt, main(&meter.opening), main(&meter.closing)]
            .map(|it| it.map(Value::Number));
    PastMeter { from_ts, number: meter.number.as_deref(), ct, pt, opening, closing }
}

/// Those without arguments that it would take, each as its `action` and any `to`.
fn changes(target: &Target) -> Vec<String> {
    let (capabilities, control) = (&target.terminal.capabilities, &target.device().control);
    let clock =
        if control.contains(&Control::Clock) { Change::WriteClock } else { Change::SetClock };
    let relay = RelayOrder::ALL.map(|it| (format!("relay {}", it.name()), Change::Relay(it)));
    let valve = [ValveOrder::Open, ValveOrder::Close]
        .map(|it| (format!("valve {}", it.name()), Change::Valve(it)));
    let is_taken = |change: &Change| {
        capabilities.needs(target.index, change).iter().all(|it| control.contains(it))
            && capabilities.validate(target.index, change).is_ok()
    };
    let all = [("set-clock".to_owned(), clock)].into_iter().chain(relay).chain(valve);
    all.filter(|it| is_taken(&it.1)).map(|it| it.0).collect()
}
