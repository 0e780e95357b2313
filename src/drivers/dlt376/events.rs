//! Journals each of a terminal's events once, whether it was pushed, read from a ring, or both.

use std::collections::VecDeque;

use jiff::civil::DateTime;
use metergate_dlt376::{Lookup, MAX_PN, POWER_EVENT, Part};
use metergate_journal::{Entry, NoteChange, Space};
use metergate_telemetry::{Body, Event, Value, Values};
use serde::{Deserialize, Serialize};

use super::terminal_channel::TerminalChannel;
use crate::drivers::dial_in::digest;

/// Under `<link>/<address>`.
const SPACE: Space = "events";
/// As many as a ring holds.
const MAX_REMEMBERED: usize = 256;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct EventLog {
    pub(super) rings: [Position; 2],
    /// Digests of the latest that were journaled.
    recent: VecDeque<u64>,
    /// Digests of those that were pushed, and have not come by in a ring yet.
    pushed: VecDeque<u64>,
    /// An outage may be reported when it begins, and again when it ends.
    last_power_off: Option<String>,
    /// The ring and position of that record, whose end the terminal may fill in where it lies.
    open_outage: Option<(usize, u8)>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub(super) next: u8,
    /// Stands for the record before `next`, to tell whether the ring is still the same.
    pub(super) anchor: Option<u64>,
    /// Whether the ring was ever read to its end. Until then nothing counts as missed.
    pub(super) is_followed: bool,
}

impl EventLog {
    pub(super) fn open(channel: &TerminalChannel) -> Self {
        channel.context.journal.note(SPACE, channel.shadow.name()).unwrap_or_default()
    }

    pub(super) fn save(&self, channel: &TerminalChannel) -> NoteChange {
        NoteChange::json(SPACE, channel.shadow.name(), self)
    }

    /// A pushed record has no position, so only its content tells a repeat.
    pub(super) fn take_pushed(&mut self, channel: &TerminalChannel, record: &Part) -> Vec<Entry> {
        let digest = digest(&[&record.bytes]);
        if self.recent.contains(&digest) {
            return Vec::new();
        }
        remember(&mut self.pushed, digest);
        self.take(channel, record, digest)
    }

    /// Two records of a ring are two events even if they are alike, but each may have been pushed.
    pub(super) fn take_read(
        &mut self,
        channel: &TerminalChannel,
        record: &Part,
        place: (usize, u8),
    ) -> Vec<Entry> {
        let digest = digest(&[&record.bytes]);
        let twin = self.pushed.iter().position(|pushed| *pushed == digest);
        let entries = match twin.and_then(|twin| self.pushed.remove(twin)) {
            Some(_) => Vec::new(),
            None => self.take(channel, record, digest),
        };
        if self.is_of_open_outage(record) {
            self.open_outage = Some(place);
        }
        entries
    }

    pub(super) fn open_outage(&self) -> Option<(usize, u8)> {
        self.open_outage.filter(|_| self.last_power_off.is_some())
    }

    /// With what now lies at [`EventLog::open_outage`]. `None` if nothing has changed.
    pub(super) fn take_outage_again(
        &mut self,
        channel: &TerminalChannel,
        record: Option<&Part>,
    ) -> Option<Vec<Entry>> {
        let Some(record) = record.filter(|record| self.is_of_open_outage(record)) else {
            self.open_outage = None;
            return Some(Vec::new());
        };
        let time = |name| record.values.parse::<DateTime>(name);
        (time("on_time") >= time("off_time"))
            .then(|| self.take(channel, record, digest(&[&record.bytes])))
    }

    fn is_of_open_outage(&self, record: &Part) -> bool {
        let off = record.values.parse::<DateTime>("off_time");
        off.is_some_and(|off| Some(off.to_string()) == self.last_power_off)
    }

    fn take(&mut self, channel: &TerminalChannel, record: &Part, digest: u64) -> Vec<Entry> {
        remember(&mut self.recent, digest);
        if matches!(record.name, "parameters_changed" | "parameters_lost" | "terminal_initialised")
        {
            channel.archive_may_have_changed();
        }
        let time = |name| record.values.parse::<DateTime>(name);
        let (off, on) = (time("off_time"), time("on_time"));
        if record.name != POWER_EVENT || off.or(on).is_none() {
            return vec![entry(channel, record, record.name, time("time"))];
        }
        // When the power goes, some terminals fill in when it last came.
        let on = on.filter(|on| Some(*on) >= off);
        let off_text = off.map(|off| off.to_string());
        let is_told = on.is_some() && self.last_power_off == off_text;
        self.last_power_off = off_text.filter(|_| on.is_none());
        let both = [(POWER_EVENT, off.filter(|_| !is_told)), ("power_on", on)];
        both.into_iter()
            .filter(|it| it.1.is_some())
            .map(|(name, at)| entry(channel, record, name, at))
            .collect()
    }
}

/// Terminals fill in the end of an outage later, so that is no part of what identifies a record.
pub(super) fn anchor(record: Option<&Part>) -> u64 {
    let Some(record) = record else { return 0 };
    match record.values.parse::<String>("off_time") {
        Some(off) => digest(&[off.as_bytes()]),
        None => digest(&[&record.bytes]),
    }
}

fn remember(digests: &mut VecDeque<u64>, digest: u64) {
    if digests.len() >= MAX_REMEMBERED {
        digests.pop_front();
    }
    digests.push_back(digest);
}

fn entry(channel: &TerminalChannel, record: &Part, name: &str, at: Option<DateTime>) -> Entry {
    let fields = record.values.iter().filter_map(|(name, it)| Some((name.clone(), it.clone()?)));
    let hex = ("hex".to_owned(), Value::Text(hex::encode_upper(&record.bytes)));
    let detail = serde_json::to_string(&Values(fields.chain([hex]).collect()));
    let event = Event { name: name.to_owned(), detail: detail.expect("values are always JSON") };
    let pn = record.values.integer("pn").filter(|pn| *pn <= MAX_PN).unwrap_or(0);
    let device_ts = at.and_then(|time| channel.context.unix_ms(time));
    Entry::new(
        channel.origin(pn, None),
        channel.context.clock.now(),
        device_ts,
        &Body::Event(event),
    )
}
