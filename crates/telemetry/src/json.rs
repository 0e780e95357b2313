//! A record's value bytes. A resend must repeat them exactly, also after an upgrade, so a change
//! here may only concern records that earlier versions could not have written.

use serde::Serialize;

use crate::{Body, Number, Reading, Record, Value};

pub const SCHEMA_VERSION: &str = "1.0";

impl Record {
    /// Appends the record's JSON to `out`.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.write_as(self.body.kind(), out);
    }

    /// Appends the JSON of a reading as the status topic has it.
    pub fn write_latest_json(&self, out: &mut Vec<u8>) {
        self.write_as("latest", out);
    }

    fn write_as(&self, kind: &str, out: &mut Vec<u8>) {
        let mut object = Object::open(out);
        object.field("schemaVersion", SCHEMA_VERSION);
        object.field("kind", kind);
        object.field("tenantId", &self.run.tenant_id);
        object.field("gatewayId", &self.run.gateway_id);
        object.field("runId", &self.run.run_id);
        object.field("seq", self.seq);
        object.field("deviceId", &self.origin.device_id);
        object.optional("source", self.origin.source.as_ref());
        object.optional("meterId", self.origin.meter_id.as_ref());
        object.field("sourceTs", self.source_ts());
        object.field("timeFrom", self.time_from());
        object.optional("readTs", self.read_ts);
        object.field("ingestTs", self.ingest_ts);
        object.field("clock", self.clock.name());
        match &self.body {
            Body::Reading(reading) => {
                for (name, ratio) in [("ct", self.origin.ct), ("pt", self.origin.pt)] {
                    if let Some(ratio) = ratio {
                        write_number(object.key(name), ratio);
                    }
                }
                object.optional("assumed", self.origin.assumed.then_some(true));
                reading.write_json(object.key("values"));
            }
            Body::Event(event) => {
                object.field("event", &event.name);
                object.key("detail").extend_from_slice(event.detail.as_bytes());
            }
            Body::Gap(gap) => {
                object.field("fromSeq", gap.from_seq);
                object.field("toSeq", gap.to_seq);
                object.field("reason", &gap.reason);
                object.optional("fromTs", gap.from_ts);
                object.optional("toTs", gap.to_ts);
            }
        }
        object.close();
    }
}

impl Reading {
    /// Appends the `values` object to `out`.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let mut object = Object::open(out);
        for (name, value) in self.points() {
            match value {
                Value::Number(number) => write_number(object.key(name), *number),
                Value::Bool(state) => object.field(name, state),
                Value::Text(text) => object.field(name, text),
            }
        }
        object.close();
    }
}

/// Writes members in the order given, and lets exact numbers bypass serde's floats.
struct Object<'a> {
    out: &'a mut Vec<u8>,
    empty: bool,
}

impl<'a> Object<'a> {
    fn open(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self { out, empty: true }
    }

    fn key(&mut self, name: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.empty) {
            self.out.push(b',');
        }
        write_scalar(self.out, name);
        self.out.push(b':');
        self.out
    }

    fn field(&mut self, name: &str, value: impl Serialize) {
        write_scalar(self.key(name), value);
    }

    fn optional(&mut self, name: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.field(name, value);
        }
    }

    fn close(self) {
        self.out.push(b'}');
    }
}

fn write_scalar(out: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(out, &value).expect("a scalar can always be written to memory");
}

fn write_number(out: &mut Vec<u8>, number: Number) {
    number.render(|piece| out.extend_from_slice(piece.as_bytes()));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{ClockState, Event, Gap, Origin, Run};

    const HEAD: &str =
        r#""tenantId":"t","gatewayId":"g","runId":"r","seq":7,"deviceId":"d","source":"4403-7/1""#;

    fn json(device_ts: Option<i64>, body: Body) -> String {
        let record = Record {
            run: Arc::new(Run {
                tenant_id: "t".into(),
                gateway_id: "g".into(),
                run_id: "r".into(),
            }),
            seq: 7,
            read_ts: None,
            origin: Arc::new(Origin {
                assumed: false,
                meter_id: None,
                device_id: "d".into(),
                source: Some("4403-7/1".into()),
                ct: Some(Number::integer(40)),
                pt: None,
            }),
            device_ts,
            ingest_ts: 2000,
            clock: ClockState::Synced,
            body,
        };
        let mut out = Vec::new();
        record.write_json(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_reading_has_fixed_bytes() {
        let reading = Reading {
            names: ["energy_import", "absent", "on", "na\"me"].map(String::from).into(),
            values: vec![
                Some(Value::Number(Number::new(927_900, -4))),
                None,
                Some(Value::Bool(true)),
                Some(Value::Text("电\"\n".into())),
            ],
        };
        assert_eq!(
            json(Some(1000), Body::Reading(reading)),
            format!(
                r#"{{"schemaVersion":"1.0","kind":"reading",{HEAD},"sourceTs":1000,"timeFrom":"device","ingestTs":2000,"clock":"synced","ct":40,"values":{{"energy_import":92.7900,"on":true,"na\"me":"电\"\n"}}}}"#
            )
        );
    }

    #[test]
    fn events_and_gaps_have_fixed_bytes() {
        let times = r#""sourceTs":2000,"timeFrom":"gateway","ingestTs":2000,"clock":"synced""#;
        let event = Event::new("start", &serde_json::json!({ "previous": null }));
        assert_eq!(
            json(None, Body::Event(event)),
            format!(
                r#"{{"schemaVersion":"1.0","kind":"event",{HEAD},{times},"event":"start","detail":{{"previous":null}}}}"#
            )
        );
        let gap =
            Gap { from_seq: 2, to_seq: 3, reason: "damaged".into(), from_ts: Some(5), to_ts: None };
        assert_eq!(
            json(None, Body::Gap(gap)),
            format!(
                r#"{{"schemaVersion":"1.0","kind":"gap",{HEAD},{times},"fromSeq":2,"toSeq":3,"reason":"damaged","fromTs":5}}"#
            )
        );
    }
}
