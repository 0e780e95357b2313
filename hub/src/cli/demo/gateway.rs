//! A simulated gateway: its records, as an agent writes them, and its heartbeats.

use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::UpdateStatus;
use metergate_telemetry::{SCHEMA_VERSION, Values};
use metergate_text::{Language, text};
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::meter::{Kind, Meter, Trouble, VOLTAGE_LIMIT, decimal};
use super::site::TIMEZONE;
use crate::record::digest;
use crate::store::json;

/// The first records are its start and its inventory, which are written when its past is known.
const OPENING_RECORDS: u64 = 2;
const HEARTBEAT_INTERVAL_MS: i64 = 20_000;
const LINE_LOSS: f64 = 1.028;
/// Of the peak load.
const OVERLOAD: f64 = 1.15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    None,
    Down(i64),
    /// Its records from then on are still on their way.
    Behind(i64),
    /// Kafka loses some hours of its records from then on.
    LostRecords(i64),
    RefusedConfiguration,
}

pub(super) struct Gateway {
    pub(super) tenant: &'static str,
    pub(super) id: &'static str,
    pub(super) meters: Vec<Meter>,
    pub(super) fault: Fault,
    pub(super) update: Option<UpdateStatus>,
    pub(super) seq: u64,
    /// Up to here its meters have counted.
    pub(super) counted_ts: i64,
    /// Each record's key and JSON.
    pub(super) unsent: Vec<(String, String)>,
}

impl Gateway {
    pub(super) fn new(
        tenant: &'static str,
        id: &'static str,
        meters: Vec<Meter>,
        fault: Fault,
    ) -> Self {
        Self {
            tenant,
            id,
            meters,
            fault,
            update: None,
            seq: OPENING_RECORDS,
            counted_ts: 0,
            unsent: Vec::new(),
        }
    }

    /// The time from which the hub has nothing of it.
    pub(super) fn unheard_since(&self) -> Option<i64> {
        match self.fault {
            Fault::Down(ts) | Fault::Behind(ts) => Some(ts),
            _ => None,
        }
    }

    fn run_id(&self) -> String {
        format!("{:016x}", digest(self.id))
    }

    /// `times` are its `sourceTs` and its `ingestTs`, and `rest` has its other fields.
    fn record(&mut self, device: &str, times: [i64; 2], rest: &impl Serialize) {
        self.seq += 1;
        let ([source_ts, ingest_ts], Self { tenant, id, seq, .. }) = (times, &*self);
        let record = format!(
            r#"{{"schemaVersion":"{SCHEMA_VERSION}","tenantId":"{tenant}","gatewayId":"{id}","runId":"{}","seq":{seq},"deviceId":"{device}","sourceTs":{source_ts},"ingestTs":{ingest_ts},"clock":"synced",{}"#,
            self.run_id(),
            &json(rest)[1..],
        );
        self.unsent.push((format!("{tenant}:{device}"), record));
    }

    pub(super) fn event(&mut self, device: &str, ts: i64, name: &str, detail: &Json) {
        let rest =
            json!({ "kind": "event", "timeFrom": "gateway", "event": name, "detail": detail });
        self.record(device, [ts; 2], &rest);
    }

    /// One that is journaled after its time is the meter's own history.
    pub(super) fn reading(&mut self, at: usize, times: [i64; 2], values: Values) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Rest {
            kind: &'static str,
            time_from: &'static str,
            meter_id: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            ct: Option<u32>,
            values: Values,
        }
        let meter = &self.meters[at];
        let rest = Rest {
            kind: "reading",
            time_from: if times[0] < times[1] { "device" } else { "gateway" },
            meter_id: meter.number.clone(),
            ct: Some(meter.ct).filter(|it| *it > 1),
            values,
        };
        self.record(meter.id, times, &rest);
    }

    pub(super) fn opening_records(&mut self, first_ts: i64) -> Vec<(String, String)> {
        let (seq, unsent) = (std::mem::take(&mut self.seq), std::mem::take(&mut self.unsent));
        let devices = Vec::from_iter(self.meters.iter().map(|it| it.listing(first_ts)));
        let start = json!({ "version": env!("CARGO_PKG_VERSION"), "previous": null });
        let inventory = json!({ "timezone": TIMEZONE, "billingDay": 1, "part": 1, "parts": 1, "devices": devices });
        self.event(self.id, first_ts - 2000, "start", &start);
        self.event(self.id, first_ts - 1000, "inventory", &inventory);
        self.seq = seq;
        std::mem::replace(&mut self.unsent, unsent)
    }

    pub(super) fn count_until(&mut self, ts: i64, is_overloaded: bool) {
        let span_ms = ts - std::mem::replace(&mut self.counted_ts, ts);
        let mut beneath = 0.0;
        for meter in self.meters.iter_mut().filter(|it| it.kind != Kind::Main) {
            let is_high =
                is_overloaded && meter.trouble == Trouble::Overload && !meter.is_switched_off;
            meter.count(
                if is_high { 1.1 * OVERLOAD * meter.peak } else { meter.load_at(ts) },
                span_ms,
            );
            beneath += meter.parent.map_or(0.0, |_| meter.load);
        }
        let mains = self.meters.iter_mut().filter(|it| it.kind == Kind::Main);
        mains.for_each(|it| it.count(LINE_LOSS * beneath, span_ms));
    }

    pub(super) fn poll(&mut self, ts: i64) {
        for at in 0..self.meters.len() {
            if !self.meters[at].is_silent(ts) {
                self.reading(at, [ts; 2], self.meters[at].poll(ts));
            }
        }
    }

    pub(super) fn check_alarms(&mut self, ts: i64) {
        for at in 0..self.meters.len() {
            let meter = &mut self.meters[at];
            let (point, value, limit) = match meter.trouble {
                Trouble::HighVoltage(_) => ("voltage_a", meter.voltage(ts), VOLTAGE_LIMIT),
                Trouble::Overload => ("active_power", meter.load, OVERLOAD * meter.peak),
                _ => continue,
            };
            if std::mem::replace(&mut meter.has_alarm, value > limit) != meter.has_alarm {
                let (id, name) =
                    (meter.id, if meter.has_alarm { "alarm" } else { "alarm_cleared" });
                let [value, limit] = [value, limit].map(|it| decimal(it, 1));
                let detail =
                    json!({ "point": point, "value": value, "limit": limit, "side": "above" });
                self.event(id, ts, name, &detail);
            }
        }
    }

    pub(super) fn heartbeat(&self) -> (String, String) {
        let (ts, backlog) = match self.fault {
            Fault::Down(ts) => (ts, 0),
            Fault::Behind(since) => (unix_ms(), (unix_ms() - since).unsigned_abs() / 2000),
            _ => (unix_ms(), 0),
        };
        let offline = self.meters.iter().filter(|it| it.is_silent(ts)).count();
        let error = (self.fault == Fault::RefusedConfiguration).then(|| {
            text!(
                "metergate.toml:41: unknown key `intervall`",
                "metergate.toml:41：未知的配置项 `intervall`"
            )
        });
        let heartbeat = json!({
            "schemaVersion": SCHEMA_VERSION, "kind": "heartbeat", "tenantId": self.tenant, "gatewayId": self.id,
            "ts": ts, "clock": "synced", "version": env!("CARGO_PKG_VERSION"), "configHash": self.run_id(),
            "intervalMs": HEARTBEAT_INTERVAL_MS, "running": true,
            "journal": {
                "runId": self.run_id(), "lastSeq": self.seq + backlog, "ackedSeq": self.seq,
                "backlog": backlog, "bytes": 180 * (self.seq + backlog),
            },
            "uplink": { "state": "up", "lastError": null },
            "devices": { "online": self.meters.len() - offline, "offline": offline, "unknown": 0 },
            "configErrorZh": error.clone().map(|it| it.into_string(Language::Chinese)),
            "configError": error, "update": self.update,
        });
        (format!("{}:{}", self.tenant, self.id), heartbeat.to_string())
    }
}
