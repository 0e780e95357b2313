//! The samples that reports are made from. They are notes, so they outlast the journal's records.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use metergate_consumption::{Flag, Kind, STAND_IN_LIMIT_MS, Sample, nearest_date, total_of};
use metergate_journal::{Journal, NoteChange, Notes, Space};
use metergate_telemetry::Number;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Under `<date>:<device>`, so that new notes lie together and the oldest come first.
const SPACE: Space = "closing";
const TALLY: Space = "closing.tally";
/// They may take this share of the journal.
const SHARE: u64 = 4;
const MAX_SAMPLES_A_DAY: usize = 24;
/// SQLite's own bytes for a note and its index entry.
const NOTE_OVERHEAD: usize = 48;
/// More than are added, so that a share that was lowered is reached in the end.
const REMOVED_AT_ONCE: usize = 4;

/// What is kept of one device, from the twelve hours either side of one midnight.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Day {
    samples: Vec<Stored>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    doubts: Vec<(i64, Flag)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    Day,
    Month,
    /// The poll nearest to a midnight or to a change of meter, on one side of it.
    Near,
    /// A poll that shows a fall, a jump or a change.
    Proof,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    role: Role,
    ts: i64,
    /// The instant that it is kept for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    near: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    read: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    meter: Option<String>,
    ratios: [Option<Number>; 2],
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    assumed: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    doubtful: bool,
    /// By total: its value and then its tariffs', with commas between them.
    values: BTreeMap<String, String>,
}

pub struct Closings {
    journal: Journal,
    timezone: TimeZone,
    /// The bytes in use, and the last key that was removed.
    tally: Mutex<(u64, String)>,
}

impl Closings {
    pub(crate) fn new(journal: Journal, timezone: TimeZone) -> Self {
        let tally = (journal.note(TALLY, "").unwrap_or(0), String::new()).into();
        Self { journal, timezone, tally }
    }

    /// `instant` is what a poll in the role `Near` is near to.
    pub(crate) fn keep(&self, device_id: &str, sample: &Sample, role: Role, instant: i64) {
        self.edit(device_id, sample.source_ts, |day| {
            day.take(Stored {
                near: (role == Role::Near).then_some(instant),
                ..Stored::of(sample, role)
            })
        });
    }

    pub(crate) fn doubt(&self, device_id: &str, ts: i64, flag: Flag) {
        self.edit(device_id, ts, |day| {
            // The first and the last of a kind tell which side of midnight it has touched.
            let of_its_kind =
                Vec::from_iter((0..day.doubts.len()).filter(|at| day.doubts[*at].1 == flag));
            match of_its_kind[..] {
                [_, last] => day.doubts[last].0 = ts,
                _ => day.doubts.push((ts, flag)),
            }
        });
    }

    fn edit(&self, device_id: &str, ts: i64, edit: impl FnOnce(&mut Day)) {
        let key = format!("{}:{device_id}", nearest_date(ts, &self.timezone));
        let mut tally = self.tally.lock();
        let old: Option<Day> = self.journal.note(SPACE, &key);
        let json = |day: &Day| serde_json::to_string(day).expect("a day has string keys");
        let (before, mut day) = (old.as_ref().map(json), old.unwrap_or_default());
        edit(&mut day);
        let after = json(&day);
        if before.as_ref() != Some(&after) {
            tally.0 = (tally.0 + size(&key, &after))
                .saturating_sub(before.map_or(0, |it| size(&key, &it)));
            let mut changes = vec![NoteChange::put(SPACE, key, after)];
            self.make_room(&mut tally, &mut changes);
            changes.push(NoteChange::json(TALLY, "", &tally.0));
            self.journal.force_append(Vec::new(), changes);
        }
    }

    fn make_room(
        &self,
        (bytes, removed_through): &mut (u64, String),
        changes: &mut Vec<NoteChange>,
    ) {
        let room = self.journal.capacity() / SHARE;
        if *bytes <= room {
            return;
        }
        for (key, text) in self.journal.notes_after(SPACE, removed_through, REMOVED_AT_ONCE) {
            if *bytes > room {
                *bytes = bytes.saturating_sub(size(&key, &text));
                changes.push(NoteChange::delete(SPACE, &key));
                *removed_through = key;
            }
        }
    }
}

/// Hands over what is kept around one midnight, of the devices whose ids are from `first` to `last`.
pub fn read_days(
    notes: &Notes,
    date: Date,
    [first, last]: [&str; 2],
    mut take: impl FnMut(&str, Day),
) -> anyhow::Result<()> {
    let (prefix, mut failure) = (format!("{date}:"), Ok(()));
    let mut offer = |id: &str, text: &str| match serde_json::from_str(text) {
        Ok(day) => take(id, day),
        Err(error) => failure = Err(error),
    };
    let first_key = prefix.clone() + first;
    notes.get(SPACE, &first_key)?.inspect(|text| offer(first, text));
    notes.ascend(SPACE, &first_key, |key, text| {
        match key.strip_prefix(&prefix).filter(|id| *id <= last) {
            Some(id) => {
                offer(id, &text);
                ControlFlow::Continue(())
            }
            None => ControlFlow::Break(()),
        }
    })?;
    Ok(failure?)
}

impl Day {
    /// `midnight` is that of its date.
    pub fn unpack(self, midnight: i64, samples: &mut Vec<Sample>, doubts: &mut Vec<(i64, Flag)>) {
        samples.extend(self.samples.into_iter().map(|it| it.into_sample(midnight)));
        doubts.extend(self.doubts);
    }

    fn take(&mut self, mut new: Stored) {
        let instant = new.near.unwrap_or_default();
        let is_freeze = |it: &Stored| matches!(it.role, Role::Day | Role::Month);
        // A freeze makes the polls beside it useless.
        let make_way = |poll: &mut Stored, freeze: &Stored| {
            if poll.role == Role::Near
                && is_freeze(freeze)
                && !freeze.doubtful
                && poll.ts.abs_diff(freeze.ts) <= STAND_IN_LIMIT_MS as u64
            {
                poll.values.retain(|total, polled| {
                    freeze
                        .values
                        .get(total)
                        .is_none_or(|it| it.split(',').count() < polled.split(',').count())
                });
            }
        };
        for old in &mut self.samples {
            make_way(old, &new);
            make_way(&mut new, old);
        }
        let is_rival = |old: &Stored| {
            let is_between = |near: i64, far: i64| {
                (instant <= near && near <= far) || (far <= near && near < instant)
            };
            let is_alike = new.near.is_some()
                && old.near == new.near
                && old.doubtful == new.doubtful
                && old.values.keys().eq(new.values.keys());
            is_alike
                && is_between(new.ts, old.ts)
                && old.ts.abs_diff(new.ts) <= 2 * STAND_IN_LIMIT_MS as u64
        };
        let is_repeat = self
            .samples
            .iter()
            .rfind(|old| old.role == new.role && old.values.keys().eq(new.values.keys()))
            == Some(&new);
        if is_repeat || new.values.is_empty() {
            return;
        }
        self.samples.retain(|old| !old.values.is_empty() && !is_rival(old));
        // A register that flaps must not keep the closing out.
        let limit = if new.role == Role::Proof { MAX_SAMPLES_A_DAY / 2 } else { MAX_SAMPLES_A_DAY };
        if self.samples.len() >= limit {
            let Some(latest) = self.samples.iter().rposition(|old| old.role == new.role) else {
                return;
            };
            self.samples.remove(latest);
        }
        self.samples.push(new);
    }
}

impl Stored {
    fn of(sample: &Sample, role: Role) -> Self {
        let mut columns = BTreeMap::<_, Vec<String>>::new();
        for ((total, tariff), value) in
            sample.values.iter().filter_map(|it| Some((total_of(&it.0)?, it.1)))
        {
            let (column, tariff) = (columns.entry(total).or_default(), usize::from(tariff));
            column.resize(column.len().max(tariff + 1), String::new());
            column[tariff] = value.to_string();
        }
        Self {
            role,
            near: None,
            ts: sample.source_ts,
            read: sample.read_ts.filter(|it| *it != sample.source_ts),
            meter: sample.meter_id.clone(),
            ratios: sample.ratios,
            assumed: sample.is_assumed,
            doubtful: sample.has_doubtful_time,
            values: columns
                .into_iter()
                .map(|(total, column)| (total.to_owned(), column.join(",")))
                .collect(),
        }
    }

    fn into_sample(self, midnight: i64) -> Sample {
        let values = self.values.iter().flat_map(|(total, column)| {
            let name = move |tariff: usize| match tariff {
                0 => total.clone(),
                _ => [total, "_t", itoa::Buffer::new().format(tariff)].concat(),
            };
            column
                .split(',')
                .enumerate()
                .filter_map(move |(tariff, it)| Some((name(tariff), it.parse().ok()?)))
        });
        Sample {
            kind: match self.role {
                Role::Day => Kind::DayEnd(midnight),
                Role::Month => Kind::MonthEnd(midnight),
                Role::Near | Role::Proof => Kind::Poll,
            },
            source_ts: self.ts,
            read_ts: self.read,
            meter_id: self.meter,
            ratios: self.ratios,
            is_assumed: self.assumed,
            has_doubtful_time: self.doubtful,
            values: values.collect(),
        }
    }
}

fn size(key: &str, text: &str) -> u64 {
    (2 * key.len() + text.len() + NOTE_OVERHEAD) as u64
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use metergate_consumption::midnight;

    use super::*;
    use crate::test_site::Site;

    #[tokio::test(start_paused = true)]
    async fn beyond_their_share_the_oldest_closings_go() {
        let site = Site::default();
        let journal = site.journal_on_runtime();
        let closings = Closings::new(journal.clone(), TimeZone::UTC);
        let totals =
            ["energy_import", "energy_export", "reactive_energy_import", "reactive_energy_export"];
        let names =
            totals.map(|total| ["", "_t1", "_t2", "_t3", "_t4"].map(|it| total.to_owned() + it));
        let dates = Vec::from_iter(jiff::civil::date(2026, 1, 1).series(1.day()).take(1100));
        for date in &dates {
            let ts = midnight(*date, &TimeZone::UTC);
            let sample = Sample {
                kind: Kind::DayEnd(ts),
                source_ts: ts,
                read_ts: Some(ts + 60_000),
                meter_id: Some("202601000007".to_owned()),
                ratios: [Some(Number::integer(40)), None],
                is_assumed: false,
                has_doubtful_time: false,
                values: names
                    .concat()
                    .into_iter()
                    .map(|it| (it, Number::new(1_234_567, -2)))
                    .collect(),
            };
            closings.keep("shop-101", &sample, Role::Day, 0);
            journal.sync().await.unwrap();
        }
        let notes = journal.notes();
        let is_held = |date: &&Date| {
            let mut is_held = false;
            read_days(&notes, **date, ["shop-101"; 2], |_, _| is_held = true).unwrap();
            is_held
        };
        // A quarter of 1 MiB, at about 500 bytes a day.
        let newest = dates.iter().rev().take_while(is_held).count();
        assert!((480..560).contains(&newest), "{newest}");
        assert_eq!(dates.iter().filter(is_held).count(), newest);
    }
}
