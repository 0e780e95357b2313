//! Journals a frame that the terminal wants confirmed or sent unasked, and a resend of it not again.

use std::collections::VecDeque;

use metergate_core::terminal::history::{self, Offer};
use metergate_dlt376::{Afn, Decoded, Frame, Undecoded};
use metergate_journal::{Batch, NoteChange, Space};
use metergate_text::text;

use super::archive;
use super::events::EventLog;
use super::record_builder::RecordBuilder;
use super::terminal_channel::TerminalChannel;
use crate::drivers::dial_in::{MAX_UNCONFIRMED, digest};

/// Under `<link>/<address>`, the digests of its latest reports.
const SPACE: Space = "reports";
/// As many as may be waiting for their confirm.
const REMEMBERED: usize = MAX_UNCONFIRMED;
/// Further back than this the numbers have gone round, so only a time in it shows a resend.
const NUMBERS: usize = 16;

/// Commit the batch before the next `await`.
pub(super) fn take(channel: &TerminalChannel, frame: &Frame) -> Batch {
    let is_reply = !frame.control.starts_exchange();
    // The counters and the time label may differ in a resend.
    let digest = digest(&[&[is_reply.into(), frame.afn.0, frame.sequence.number()], &frame.data]);
    let mut recent: VecDeque<u64> =
        channel.context.journal.note(SPACE, channel.shadow.name()).unwrap_or_default();
    let decoded = frame.units();
    let is_dated =
        decoded.units.iter().any(|unit| unit.read_time.is_some() || unit.label.is_some());
    let back = recent.iter().position(|it| *it == digest);
    let resent = back.filter(|back| is_dated || back + 1 < NUMBERS);
    // After other reports, the same history again may be a change back.
    let offer = match resent {
        None => Offer::Pushed,
        Some(1..) if frame.afn == Afn::HISTORY => Offer::PushedAgain,
        Some(_) => return Batch::default(),
    };
    if frame.afn == Afn::CONFIRM || (is_reply && frame.afn == Afn::FORWARD) {
        return Batch::default();
    }
    recent.push_front(digest);
    recent.truncate(REMEMBERED);
    let mut batch = records(channel, frame, decoded, offer);
    batch.changes.push(NoteChange::json(SPACE, channel.shadow.name(), &recent));
    batch
}

fn records(channel: &TerminalChannel, frame: &Frame, mut decoded: Decoded, offer: Offer) -> Batch {
    let mut batch = Batch::default();
    let parts: Vec<_> =
        decoded.units.iter_mut().flat_map(|unit| std::mem::take(&mut unit.parts)).collect();
    match frame.afn {
        Afn::EVENTS => {
            let mut log = EventLog::open(channel);
            batch.entries =
                parts.iter().flat_map(|record| log.take_pushed(channel, record)).collect();
            batch.changes.push(log.save(channel));
            decoded.units.clear();
        }
        Afn::PARAMETERS => batch = archive::update(channel, &parts),
        Afn::CURRENT_DATA | Afn::HISTORY | Afn::CONFIGURATION => {}
        _ => {
            let undecoded = Undecoded {
                bytes: frame.data.clone(),
                reason: text!("not a report", "不是上报帧"),
            };
            decoded = Decoded { units: Vec::new(), undecoded: Some(undecoded) };
        }
    }
    decoded.undecoded.take_if(|_| offer == Offer::PushedAgain);
    let mut builder = RecordBuilder::default();
    builder.add(channel, frame, decoded);
    batch.extend(history::admit(&channel.context, std::mem::take(&mut builder.frozen), offer));
    batch.entries.extend(builder.into_entries(channel));
    channel.shadow.remember(&mut batch.entries);
    batch
}
