//! What each device has used, from the closings in the journal.

use std::collections::HashSet;
use std::io::Write;

use anyhow::Context;
use jiff::ToSpan;
use metergate_consumption::{Balances, MAIN_TOTALS, MARGIN_DAYS, Output, Period, midnight, rows};
use metergate_core::closings::read_days;
use metergate_core::settings::field::nearest;
use metergate_core::settings::{Device, Gateway};
use metergate_journal::Notes;
use metergate_text::{Text, text};

/// Of devices times days. It bounds the memory, however large the report.
const NOTES_AT_ONCE: usize = 4096;

pub(crate) struct Report<'a> {
    pub(crate) gateway: &'a Gateway,
    pub(crate) notes: Notes,
    pub(crate) period: Period,
    pub(crate) bounds: Vec<i64>,
    /// By id, each with whether it is shown. The others are sub-meters of one that is.
    pub(crate) devices: Vec<(&'a Device, bool)>,
    /// Only the main totals have rows.
    pub(crate) is_brief: bool,
}

/// With no `ids`, all. They are as [`Report::devices`] takes them.
pub(crate) fn choose<'a>(
    all: impl Iterator<Item = &'a Device>,
    ids: &[String],
    group: Option<&String>,
) -> Result<Vec<(&'a Device, bool)>, Text> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|device| device.id());
    let named = HashSet::<&str>::from_iter(ids.iter().map(String::as_str));
    if let Some(id) = named.iter().find(|id| all.binary_search_by_key(*id, |it| it.id()).is_err()) {
        let (id, nearest) =
            (id.escape_debug(), nearest(id, all.iter().map(|it| it.id())).unwrap_or("-"));
        return Err(text!(
            "there is no device {id}; the nearest is {nearest}",
            "没有设备 {id}，最接近的是 {nearest}"
        ));
    }
    let is_in_group = |device: &Device| group.is_none_or(|it| device.point.groups.contains(it));
    if let Some(group) = group.filter(|_| !all.iter().any(|it| is_in_group(it))) {
        return Err(text!(
            "no device is in the group {group}",
            "分组 {group} 中没有设备",
            group = group.escape_debug()
        ));
    }
    let chosen =
        all.iter().filter(|it| (named.is_empty() || named.contains(it.id())) && is_in_group(it));
    let shown = HashSet::<&str>::from_iter(chosen.map(|it| it.id()));
    let is_needed = |it: &&Device| {
        shown.contains(it.id())
            || it.point.billing.parent.as_deref().is_some_and(|it| shown.contains(it))
    };
    Ok(all.into_iter().filter(is_needed).map(|it| (it, shown.contains(it.id()))).collect())
}

impl Report<'_> {
    /// Gives the number of rows of a main total that have no figure.
    pub(crate) fn write(&self, mut output: Output<impl Write>) -> anyhow::Result<usize> {
        let billing = self.devices.iter().map(|it| &it.0.point.billing);
        let parents =
            HashSet::<&str>::from_iter(billing.clone().filter_map(|it| it.parent.as_deref()));
        let margin = (MARGIN_DAYS
            + billing.map(|it| it.stand_in_limit_ms()).max().unwrap_or(0) / 86_400_000)
            .days();
        let dates = self.period.from.saturating_sub(margin).series(1.day());
        let dates =
            Vec::from_iter(dates.take_while(|date| *date <= self.period.to.saturating_add(margin)));
        let (mut balances, mut unknown) = (Balances::default(), 0);
        for devices in self.devices.chunks(NOTES_AT_ONCE.div_ceil(dates.len())) {
            let mut kept = vec![(Vec::new(), Vec::new()); devices.len()];
            for date in &dates {
                let (ids, midnight) = (
                    [0, devices.len() - 1].map(|at| devices[at].0.id()),
                    midnight(*date, &self.gateway.timezone),
                );
                let read = read_days(&self.notes, *date, ids, |id, day| {
                    if let Ok(at) = devices.binary_search_by_key(&id, |it| it.0.id()) {
                        let (samples, doubts) = &mut kept[at];
                        day.unpack(midnight, samples, doubts);
                    }
                });
                read.context(text!("cannot read the journal", "无法读取本地缓存"))?;
            }
            for (&(device, is_shown), (samples, doubts)) in devices.iter().zip(kept) {
                if device.point.is_disabled && samples.is_empty() {
                    continue;
                }
                let billing = &device.point.billing;
                for row in rows(billing, samples, &doubts, &self.bounds) {
                    balances.add(billing, is_shown && parents.contains(device.id()), &row);
                    let is_main = MAIN_TOTALS.contains(&row.point.as_str());
                    if is_shown && (is_main || !self.is_brief) {
                        unknown += usize::from(row.consumption.is_none() && is_main);
                        output.add(&row)?;
                    }
                }
            }
        }
        output.finish(&balances.finish())?;
        Ok(unknown)
    }
}
