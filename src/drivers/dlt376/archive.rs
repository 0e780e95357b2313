//! Which meter is on which measuring point, as last read from the terminal's archive (F10).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use metergate_core::driver_context::DriverContext;
use metergate_dlt376::{Lookup, MAX_PN, MeterPort, Part, TerminalAddress};
use metergate_dlt645::{Address, Edition};
use metergate_journal::{Batch, NoteChange, Space};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::terminal_channel::TerminalChannel;
use crate::drivers::records;

/// Under `<link>/<address>:<pn>`.
const SPACE: Space = "archive";
const PROTOCOL_1997: u8 = 1;
const PROTOCOL_2007: u8 = 30;

pub(super) struct Archive {
    /// Boxed, as the map takes room for eleven at once.
    meters: Mutex<BTreeMap<u16, Box<Installed>>>,
    is_in_doubt: AtomicBool,
    /// The measuring points whose meters it has named since it was last in doubt.
    confirmed: Mutex<BTreeSet<u16>>,
    /// Scans that want every meter, configured or not.
    surveyors: Mutex<Vec<oneshot::Sender<()>>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installed {
    slot: u16,
    meter_id: String,
    port: u8,
    baud: Option<u16>,
    protocol: u8,
    /// When it was found to have replaced another.
    since_ts: Option<i64>,
    /// It is kept so that the next meter on its point shows as a change.
    is_removed: bool,
}

impl Archive {
    pub(super) fn load(context: &DriverContext, terminal: &str) -> Self {
        let prefix = format!("{terminal}:");
        let notes = context.journal.notes_under(SPACE, &prefix).into_iter();
        let meters =
            notes.filter_map(|(key, meter)| Some((key[prefix.len()..].parse().ok()?, meter)));
        Self {
            meters: Mutex::new(meters.collect()),
            is_in_doubt: true.into(),
            confirmed: Mutex::default(),
            surveyors: Mutex::default(),
        }
    }

    /// `None` while the meter may have been replaced, and for a value that an earlier one may have frozen.
    pub(super) fn meter_id(&self, pn: u16, frozen_ts: Option<i64>) -> Option<String> {
        let meters = self.meters.lock();
        let meter = meters.get(&pn).filter(|it| frozen_ts.is_none() || frozen_ts >= it.since_ts);
        meter
            .filter(|meter| !meter.is_removed && self.confirmed.lock().contains(&pn))
            .map(|meter| meter.meter_id.clone())
    }

    /// By measuring point.
    pub(super) fn slots(&self) -> BTreeMap<u16, u16> {
        self.meters.lock().iter().map(|(pn, meter)| (*pn, meter.slot)).collect()
    }

    /// How to reach the meter through the terminal, if it speaks DL/T 645.
    pub(super) fn route(&self, pn: u16) -> Option<(MeterPort, Address, Edition)> {
        let meter = self.meters.lock().get(&pn).filter(|meter| !meter.is_removed)?.clone();
        let (edition, usual_baud) = match meter.protocol {
            PROTOCOL_2007 => (Edition::Y2007, 2400),
            PROTOCOL_1997 => (Edition::Y1997, 1200),
            _ => return None,
        };
        let port = MeterPort { port: meter.port, baud: meter.baud.unwrap_or(usual_baud) };
        Some((port, meter.meter_id.parse().ok()?, edition))
    }

    pub(super) fn await_survey(&self) -> oneshot::Receiver<()> {
        let (surveyor, ended) = oneshot::channel();
        let mut surveyors = self.surveyors.lock();
        surveyors.retain(|it| !it.is_closed());
        surveyors.push(surveyor);
        ended
    }

    pub(super) fn take_surveyors(&self) -> Vec<oneshot::Sender<()>> {
        std::mem::take(&mut self.surveyors.lock())
    }

    pub(super) fn doubt(&self) {
        self.is_in_doubt.store(true, Ordering::Relaxed);
        self.confirmed.lock().clear();
    }

    pub(super) fn take_doubt(&self) -> bool {
        self.is_in_doubt.swap(false, Ordering::Relaxed)
    }
}

/// The measuring point and the number of each meter that a terminal was last found to have.
pub(crate) fn archived_meters(
    context: &DriverContext,
    link: &str,
    terminal: TerminalAddress,
) -> Vec<(u16, String)> {
    let meters = Archive::load(context, &format!("{link}/{terminal}")).meters.into_inner();
    meters.into_iter().filter(|(_, it)| !it.is_removed).map(|(pn, it)| (pn, it.meter_id)).collect()
}

/// Takes in the archive's entries. The batch must be committed.
pub(super) fn update(channel: &TerminalChannel, entries: &[Part]) -> Batch {
    let mut batch = Batch::default();
    let mut news = channel.archive.meters.lock().clone();
    // Whatever these slots held before is gone, unless it is named again below.
    news.retain(|_, meter| entries.iter().any(|it| it.values.integer("slot") == Some(meter.slot)));
    news.values_mut().for_each(|meter| meter.is_removed = true);
    // If a measuring point is in two slots the last counts, or its meter would seem to keep changing.
    news.extend(entries.iter().filter_map(installed));
    channel.archive.confirmed.lock().extend(news.keys());
    for (pn, mut meter) in news {
        let old = channel.archive.meters.lock().get(&pn).cloned();
        let replaced = old.as_deref().filter(|old| old.meter_id != meter.meter_id);
        let now = replaced.map(|_| channel.context.clock.now().unix_ms);
        meter.since_ts = now.or(old.as_ref().and_then(|old| old.since_ts));
        if old.as_ref() != Some(&meter) {
            batch.changes.push(NoteChange::json(
                SPACE,
                format!("{}:{pn}", channel.shadow.name()),
                &meter,
            ));
            channel.archive.meters.lock().insert(pn, meter);
            let event = |old: &Installed| {
                records::meter_changed(&channel.context, channel.origin(pn, None), &old.meter_id)
            };
            batch.entries.extend(replaced.map(event));
        }
    }
    batch
}

fn installed(entry: &Part) -> Option<(u16, Box<Installed>)> {
    let values = &entry.values;
    let meter = Installed {
        slot: values.integer("slot")?,
        // The terminal's own metering has zeros.
        meter_id: values
            .parse("address")
            .filter(|id: &String| id.contains(|digit| digit != '0'))?,
        port: values.integer("port")?,
        baud: values.integer("baud"),
        protocol: values.integer("protocol")?,
        since_ts: None,
        is_removed: false,
    };
    Some((values.integer("pn").filter(|pn| (1..=MAX_PN).contains(pn))?, Box::new(meter)))
}
