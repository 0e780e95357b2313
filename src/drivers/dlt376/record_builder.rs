//! Turns decoded units into records, and what could not be decoded into events.

use std::collections::BTreeSet;

use jiff::civil::DateTime;
use metergate_core::settings::Series;
use metergate_core::terminal::PointValues;
use metergate_core::terminal::history::{Frozen, Source};
use metergate_dlt376::{Afn, Decoded, Frame, Identifier, Label, Undecoded, Unit};
use metergate_journal::Entry;
use metergate_support::clock::Stamp;
use metergate_telemetry::{Body, Event, Reading, Value};
use metergate_text::{Text, text};
use serde_json::json;

use super::terminal_channel::TerminalChannel;

/// What one report, or the replies of one poll, held.
#[derive(Default)]
pub(super) struct RecordBuilder {
    /// History, which the caller has to pass on itself.
    pub(super) frozen: Vec<Frozen>,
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

impl RecordBuilder {
    pub(super) fn add(&mut self, channel: &TerminalChannel, frame: &Frame, decoded: Decoded) {
        let stamp = channel.context.clock.now();
        let mut undated = BTreeSet::new();
        for unit in decoded.units {
            match frame.afn {
                Afn::HISTORY => self.add_history(channel, &unit, stamp),
                _ if unit.is_undated && unit.values.iter().any(|(_, value)| value.is_some()) => {
                    undated.insert(unit.pn);
                }
                _ => self.add_unit(unit, stamp),
            }
        }
        // One event, since it holds the whole frame.
        if let Some(first) = undated.first() {
            let pn = if undated.len() == 1 { *first } else { 0 };
            self.add_undecoded(
                frame,
                pn,
                text!("invalid read time", "抄表时间无效"),
                frame.data.len(),
                stamp,
            );
        }
        if let Some(Undecoded { bytes, reason }) = decoded.undecoded {
            let pairs = bytes.first_chunk().map_or(Vec::new(), |bytes| Identifier(*bytes).pairs());
            let sole_pn = pairs
                .first()
                .map(|(pn, _)| *pn)
                .filter(|first| pairs.iter().all(|(pn, _)| pn == first));
            self.add_undecoded(frame, sole_pn.unwrap_or(0), reason, bytes.len(), stamp);
        }
    }

    /// For the last `length` bytes of the frame's data.
    fn add_undecoded(&mut self, frame: &Frame, pn: u16, reason: Text, length: usize, stamp: Stamp) {
        let frame = frame.without_passwords();
        let detail = json!({
            "reason": reason,
            "afn": frame.afn.0,
            "hex": hex::encode_upper(&frame.data[frame.data.len().saturating_sub(length)..]),
            "frame": hex::encode_upper(frame.encode()),
        });
        self.events.push((pn, stamp, Event::new("undecoded", &detail)));
    }

    /// What the meter itself has just said, so it has no read time.
    pub(super) fn add_forwarded(
        &mut self,
        channel: &TerminalChannel,
        pn: u16,
        point_values: &PointValues,
    ) {
        let values =
            point_values.points.iter().map(|it| (it.name.clone(), it.value.clone())).collect();
        self.add_unit(Unit { pn, values, ..Unit::default() }, channel.context.clock.now());
    }

    fn add_history(&mut self, channel: &TerminalChannel, unit: &Unit, stamp: Stamp) {
        let (series, step) = match unit.label {
            Some(Label::Day(_)) => (Series::DayEnd, 1),
            Some(Label::Month(_)) => (Series::MonthEnd, 1),
            Some(Label::Curve { minutes, .. }) => (Series::Curve, minutes.into()),
            None => return,
        };
        self.frozen.extend(unit.frozen().into_iter().map(|(at, values)| {
            let (origin, source) =
                (channel.origin(unit.pn, Some(at)), Source::Store(unit.read_time));
            Frozen { origin, series, step, at, source, stamp, values }
        }));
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

    pub(super) fn into_entries(self, channel: &TerminalChannel) -> Vec<Entry> {
        let readings = self.readings.into_iter().map(|gathered| {
            let read_ts = gathered.read_time.and_then(|time| channel.context.unix_ms(time));
            let (names, values): (Vec<_>, _) = gathered.values.into_iter().unzip();
            let body =
                Body::Reading(Reading { names: channel.context.shapes.share(names), values });
            Entry::new(channel.origin(gathered.pn, None), gathered.stamp, read_ts, &body)
        });
        let events = self.events.into_iter().map(|(pn, stamp, event)| {
            Entry::new(channel.origin(pn, None), stamp, None, &Body::Event(event))
        });
        readings.chain(events).collect()
    }
}
