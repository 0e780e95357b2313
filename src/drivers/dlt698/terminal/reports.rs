//! Journals what a terminal sends unasked, and a resend of it not again.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::civil::DateTime;
use metergate_core::settings::Series;
use metergate_core::terminal::PointValues;
use metergate_core::terminal::history::{self, Frozen, Offer, Source};
use metergate_dlt698::objects::{self, Named, Scalers};
use metergate_dlt698::terminal::COLLECTED;
use metergate_dlt698::{
    Address, Apdu, Body, Data, DecodeError, EventRow, Results, Row, absorb,
    hide_passwords_in_message,
};
use metergate_journal::{Batch, Entry, NoteChange, Space};
use metergate_support::clock;
use metergate_telemetry::Origin;
use metergate_text::{Text, text};
use serde_json::json;

use super::channel::Channel;
use crate::drivers::dial_in::{MAX_UNCONFIRMED, digest};
use crate::drivers::dlt698::scaling::{Scaling, left_out};
use crate::drivers::dlt698::{events, freezes};
use crate::drivers::records;

/// Under `<link>/<address>`, the digests of its latest reports.
const SPACE: Space = "reports";
/// Further back than this, a report without a time may be a new one with the same number and values.
const UNDATED_REMEMBERED: usize = 16;
/// Of a curve whose device has no `curve_interval`.
const USUAL_STEP: u8 = 15;

/// What one message held.
struct Contents<'a> {
    channel: &'a Channel,
    entries: Vec<Entry>,
    frozen: Vec<Frozen>,
    /// By device.
    events: BTreeMap<String, (Arc<Origin>, Vec<EventRow>)>,
    /// Why some of it is in none of these.
    undecoded: Option<Text>,
}

/// Commit the batch before the next `await`.
pub(super) fn take(channel: &Channel, message: &[u8], apdu: &Result<Apdu, DecodeError>) -> Batch {
    let (context, plain) = (&channel.context, Apdu::unwrapped(message));
    // Rows carry their times, so the same rows are a resend under any number.
    let is_dated =
        !matches!(apdu, Ok(Apdu { body: Body::Report(it), .. }) if it.records.is_empty());
    let number = apdu.as_ref().ok().filter(|_| !is_dated).map_or(0, Apdu::number);
    let digest = digest(&[&[number], plain.get(3..).unwrap_or(plain)]);
    let mut recent: VecDeque<u64> =
        context.journal.note(SPACE, channel.shadow.name()).unwrap_or_default();
    let back = recent.iter().position(|it| *it == digest);
    // After other reports, the same freeze again may be a change back.
    let offer = match back.filter(|back| is_dated || *back < UNDATED_REMEMBERED) {
        None => Offer::Pushed,
        Some(1..) if is_dated => Offer::PushedAgain,
        Some(_) => return Batch::default(),
    };
    recent.push_front(digest);
    recent.truncate(MAX_UNCONFIRMED);
    let (entries, frozen, events, undecoded) = Default::default();
    let mut contents = Contents { channel, entries, frozen, events, undecoded };
    match apdu {
        Ok(Apdu { body, follow_on, .. }) => {
            match body {
                Body::Report(results) => contents.add(results),
                Body::Encrypted => {
                    contents.undecoded = Some(text!(
                        "it is encrypted with the utility's keys",
                        "已用电力公司的密钥加密"
                    ))
                }
                Body::Other(_) => {
                    contents.undecoded = Some(text!("not a known report", "未知的上报类型"))
                }
                _ => {}
            }
            contents.add(follow_on);
        }
        Err(error) => contents.undecoded = Some(Text::of(error)),
    }
    let mut batch = contents.into_batch(message, offer);
    batch.changes.push(NoteChange::json(SPACE, channel.shadow.name(), &recent));
    batch
}

impl Contents<'_> {
    fn add(&mut self, results: &Results) {
        let channel = self.channel;
        let is_strict = channel.server.own_meter().is_some_and(|it| it.scaling == Scaling::Meter);
        let own_scalers = channel.scalers.lock().of(results, is_strict);
        self.undecoded = left_out(results, &own_scalers).or(self.undecoded.take());
        let mut live = Named::new();
        for (oad, data) in results.values.iter().filter_map(|it| Some((it.0, it.1.as_ref().ok()?)))
        {
            match objects::values(oad, data, &own_scalers) {
                Some(values) => absorb(&mut live, values),
                None if *data == Data::Null => {}
                None => self.undecoded = Some(text!("{oad} is not known", "{oad} 是未知的对象")),
            }
        }
        let own_meter = || match channel.server.own_meter() {
            Some(meter) => channel.origin(meter, clock::unix_ms()),
            None => channel.own_origin(),
        };
        self.entries.extend(records::reading(
            &channel.context,
            own_meter(),
            &PointValues::of(live),
        ));
        for record in &results.records {
            let is_collected = record.oad == COLLECTED;
            let scalers = if is_collected { &Scalers::default() } else { &own_scalers };
            for row in record.sorted_rows(scalers) {
                let is_its_own =
                    |it: &Address| !is_collected && it.padded() == channel.server.address;
                match (row.meter.filter(|it| !is_its_own(it)), is_collected) {
                    (Some(meter), _) if !channel.takes_rows_of(meter) => {
                        self.undecoded =
                            Some(text!("it names too many meters", "上报的电表数量过多"))
                    }
                    (Some(meter), _) if record.oad.object() >> 8 != 0x31 => {
                        self.add_row(row, |ts| channel.origin_of(meter, ts))
                    }
                    (None, true) => {
                        self.undecoded = Some(text!("a row names no meter", "记录中没有表地址"))
                    }
                    _ if record.oad.object() >> 8 == 0x31 => {
                        self.add_row(row, |_| channel.own_origin())
                    }
                    _ => self.add_row(row, |_| own_meter()),
                }
            }
        }
    }

    /// `origin` gives whose it was at a time.
    fn add_row(&mut self, row: Row, origin: impl Fn(i64) -> Arc<Origin>) {
        let context = &self.channel.context;
        let origin_at = |time: Option<DateTime>| {
            origin(time.and_then(|it| context.unix_ms(it)).unwrap_or_else(clock::unix_ms))
        };
        let has_values = |values: &Named| values.iter().any(|it| it.1.is_some());
        if row.has_unknown {
            self.undecoded = Some(text!("a column is not known", "有未知的列"));
        }
        match row.read_time.and_then(|it| context.unix_ms(it)) {
            Some(ts) => {
                let point_values = PointValues { source_ts: Some(ts), ..PointValues::of(row.live) };
                self.entries.extend(records::reading(context, origin(ts), &point_values));
            }
            None if has_values(&row.live) => {
                self.undecoded = Some(text!("invalid read time", "抄表时间无效"))
            }
            None => {}
        }
        for freeze in row.freezes.into_iter().filter(|it| has_values(&it.values)) {
            let Some(at) = freeze.at else {
                self.undecoded = Some(text!("no valid freeze time", "没有有效的冻结时间"));
                continue;
            };
            let (origin, series) = (origin_at(Some(at)), freezes::series(freeze.store));
            let device = self.channel.server.devices().find(|it| it.id() == origin.device_id);
            let plan = device.and_then(|it| it.history.iter().find(|plan| plan.series == series));
            let step = plan
                .map_or(if series == Series::Curve { USUAL_STEP } else { 1 }, |it| it.step)
                .into();
            let (source, stamp) = (Source::Store(row.read_time), context.clock.now());
            self.frozen.push(Frozen {
                origin,
                series,
                step,
                at,
                source,
                stamp,
                values: freeze.values,
            });
        }
        for event in row.events {
            let origin = origin_at(event.start);
            self.events
                .entry(origin.device_id.clone())
                .or_insert((origin, Vec::new()))
                .1
                .push(event);
        }
    }

    fn into_batch(self, message: &[u8], offer: Offer) -> Batch {
        let Channel { context, shadow, .. } = self.channel;
        let mut batch = history::admit(context, self.frozen, offer);
        if offer == Offer::PushedAgain {
            shadow.remember(&mut batch.entries);
            return batch;
        }
        batch.entries.extend(self.entries);
        for (origin, rows) in self.events.values() {
            batch.extend(events::take_reported(context, origin, rows));
        }
        if let Some(reason) = self.undecoded {
            let mut message = message.to_vec();
            hide_passwords_in_message(&mut message);
            metergate_dlt645::hide_passwords(&mut message);
            let detail = json!({ "reason": reason, "hex": hex::encode_upper(message) });
            batch.entries.push(context.event(self.channel.own_origin(), "undecoded", &detail));
        }
        shadow.remember(&mut batch.entries);
        batch
    }
}
