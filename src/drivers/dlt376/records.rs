//! Turns decoded units into records, and what could not be decoded into events.

use std::sync::Arc;

use jiff::civil::DateTime;
use metergate_dlt376::{Decoded, Frame, Identifier, Unit};
use metergate_telemetry::{Body, Event, Origin, Reading, Value};
use serde_json::json;

use crate::clock::Stamp;
use crate::config::Dlt376Terminal;
use crate::drivers::Site;
use crate::journal::Entry;

/// What one report, or the replies of one poll, held.
#[derive(Default)]
pub(super) struct Harvest {
    readings: Vec<Gathered>,
    events: Vec<(u16, Stamp, Event)>,
}

/// The units of one measuring point that the terminal read at the same time.
struct Gathered {
    pn: u16,
    read_time: Option<DateTime>,
    stamp: Stamp,
    values: Vec<(String, Option<Value>)>,
}

impl Harvest {
    pub(super) fn add(&mut self, frame: &Frame, decoded: Decoded, stamp: Stamp) {
        decoded.units.into_iter().for_each(|unit| self.add_unit(unit, stamp));
        if let Some(undecoded) = decoded.undecoded {
            let pairs = undecoded
                .bytes
                .first_chunk()
                .map_or(Vec::new(), |bytes| Identifier(*bytes).pairs());
            let sole_pn = pairs
                .first()
                .map(|(pn, _)| *pn)
                .filter(|first| pairs.iter().all(|(pn, _)| pn == first));
            let detail = json!({
                "reason": undecoded.reason,
                "afn": frame.afn.0,
                "hex": hex::encode_upper(undecoded.bytes),
                "frame": hex::encode_upper(frame.encode()),
            });
            self.events.push((sole_pn.unwrap_or(0), stamp, Event::new("undecoded", &detail)));
        }
    }

    fn add_unit(&mut self, unit: Unit, stamp: Stamp) {
        if unit.values.iter().all(|(_, value)| value.is_none()) {
            return;
        }
        // Units come ordered by measuring point, so only the latest few can be joined.
        let mut same_point =
            self.readings.iter_mut().rev().take_while(|gathered| gathered.pn == unit.pn);
        let joinable = same_point.find(|gathered| {
            gathered.read_time == unit.read_time
                && gathered
                    .values
                    .iter()
                    .all(|(name, _)| unit.values.iter().all(|(new, _)| new != name))
        });
        match joinable {
            Some(gathered) => {
                gathered.values.extend(unit.values);
                gathered.stamp = stamp;
            }
            None => self.readings.push(Gathered {
                pn: unit.pn,
                read_time: unit.read_time,
                stamp,
                values: unit.values,
            }),
        }
    }

    pub(super) fn into_entries(self, terminal: &Dlt376Terminal, site: &Site) -> Vec<Entry> {
        let readings = self.readings.into_iter().map(|gathered| {
            let read_ts = gathered.read_time.and_then(|time| site.unix_ms(time));
            let (names, values): (Vec<_>, _) = gathered.values.into_iter().unzip();
            let body = Body::Reading(Reading { names: names.into(), values });
            Entry::new(origin(terminal, gathered.pn), gathered.stamp, read_ts, &body)
        });
        let events = self.events.into_iter().map(|(pn, stamp, event)| {
            Entry::new(origin(terminal, pn), stamp, None, &Body::Event(event))
        });
        readings.chain(events).collect()
    }
}

/// A measuring point that is not configured still gets an id, so that its data is not lost.
fn origin(terminal: &Dlt376Terminal, pn: u16) -> Arc<Origin> {
    let configured = match pn {
        0 => terminal.itself.as_ref(),
        _ => terminal.meters.iter().find(|meter| meter.pn == pn).map(|meter| &meter.device),
    };
    configured.map(|device| device.origin.clone()).unwrap_or_else(|| {
        let address = terminal.address;
        Arc::new(Origin {
            device_id: format!("{address}-p{pn}"),
            source: Some(format!("{address}/{pn}")),
            ..Origin::default()
        })
    })
}
