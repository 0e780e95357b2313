//! Which meter and ratio held at a record's `sourceTs`: by the file's dates, or else by what was seen.

use std::sync::Arc;

use metergate_consumption::{Flag, Meter, same_ratios};
use metergate_journal::Entry;
use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_telemetry::{Number, Origin};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Metering, Place};
use crate::settings::Store;

const MAX_TENURES: usize = 16;

/// Oldest first. What was there between two of them is not known.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tenures(Vec<Tenure>);

/// A time in which the device was seen with one meter and ratio.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tenure {
    from_ts: i64,
    to_ts: i64,
    meter: Option<String>,
    /// The meter has said its number itself.
    is_told: bool,
    ratios: [Option<Number>; 2],
}

struct Attribution {
    meter: Option<String>,
    ratios: [Option<Number>; 2],
    is_assumed: bool,
    /// It is not what another meter has counted elsewhere.
    is_billable: bool,
}

impl Metering {
    /// Tells whether the reading may be billed to the device.
    pub(super) fn attribute(&mut self, place: Place<'_>, entry: &mut Entry) -> bool {
        let (point, now) = (&place.device.point, entry.ingest_ts());
        let (today, is_live) = (point.nearest_meter(now), entry.is_live());
        let told = entry.origin().meter_id.clone().or(self.told_number.clone());
        if let Some((expected, found)) =
            today.number.as_ref().zip(told.as_ref()).filter(|_| is_live)
        {
            let detail = (!same_number(expected, found))
                .then(|| json!({ "expected": expected, "found": found }));
            self.stand(place, ("meter_mismatch", ""), Some(Flag::MeterMismatch), detail);
        }
        // The file's spelling, so that one meter has one id.
        let listed =
            point.billing.meters.iter().chain([&point.meter]).filter_map(|it| it.number.as_ref());
        let told = told.map(|told| {
            listed.into_iter().find(|it| same_number(it, &told)).cloned().unwrap_or(told)
        });
        let is_told = told.is_some() || self.tenures.0.last().is_some_and(|it| it.is_told);
        let present = told.clone().or(today.number.clone().filter(|_| !is_told));
        if now >= FIRST_PLAUSIBLE_MS {
            let has_begun = self.tenures.observe(now, &present, told.is_some(), today);
            self.must_save |= has_begun && !point.billing.totals.is_empty();
        }
        let own = told.filter(|_| is_live || place.device.store == Store::Meter);
        let found = match point.billing.meter_at(entry.source_ts()) {
            Some(dated) => {
                let is_replaced = !is_live && point.billing.is_replaced_after(entry.source_ts());
                let is_a_later_meters = is_replaced && own.is_some() && own != dated.number;
                let meter = if is_a_later_meters { today } else { dated };
                Attribution {
                    is_assumed: is_a_later_meters,
                    ..Attribution::of(own.or(dated.number.clone()), meter)
                }
            }
            None if is_live && (point.billing.meters.is_empty() || now < FIRST_PLAUSIBLE_MS) => {
                Attribution::of(present, today)
            }
            None if point.billing.meters.is_empty() => {
                self.tenures.at(entry.source_ts(), own, &present, today)
            }
            None => Attribution { is_assumed: true, ..Attribution::of(own, today) },
        };
        let is_primary =
            point.billing.is_primary_at(if found.is_assumed { now } else { entry.source_ts() });
        let [ct, pt] = found.ratios.map(|it| it.filter(|_| !is_primary));
        let is_right = |it: &&Arc<Origin>| {
            (&it.meter_id, it.ct, it.pt, it.assumed) == (&found.meter, ct, pt, found.is_assumed)
        };
        let right = [entry.origin()].into_iter().chain(&self.last_origin).find(is_right).cloned();
        let new = || Origin {
            meter_id: found.meter.clone(),
            ct,
            pt,
            assumed: found.is_assumed,
            ..Origin::clone(entry.origin())
        };
        entry.set_origin(self.last_origin.insert(right.unwrap_or_else(|| new().into())).clone());
        found.is_billable
    }
}

impl Attribution {
    fn of(meter: Option<String>, at: &Meter) -> Self {
        Self { meter, ratios: [at.ct, at.pt], is_assumed: false, is_billable: true }
    }
}

impl Tenures {
    /// Tells whether a new one has begun.
    fn observe(
        &mut self,
        now: i64,
        meter: &Option<String>,
        is_told: bool,
        configured: &Meter,
    ) -> bool {
        let ratios = [configured.ct, configured.pt];
        let goes_on = |it: &&mut Tenure| {
            (it.ratios == ratios || same_ratios(it.ratios, ratios)) && !differ(&it.meter, meter)
        };
        if let Some(last) = self.0.last_mut().filter(goes_on) {
            // Until its meter is known again, it may have been replaced.
            if meter.is_some() || !last.is_told {
                (last.to_ts, last.is_told, last.ratios) = (now.max(last.to_ts), is_told, ratios);
                last.meter.clone_from(meter);
            }
            return false;
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_TENURES - 1));
        self.0.reserve_exact(1);
        self.0.push(Tenure { from_ts: now, to_ts: now, meter: meter.clone(), is_told, ratios });
        true
    }

    /// `own` is the meter whose store the value is from, if that is known.
    fn at(
        &self,
        ts: i64,
        own: Option<String>,
        present: &Option<String>,
        today: &Meter,
    ) -> Attribution {
        let begun = self.0.iter().rposition(|it| it.from_ts <= ts);
        let (before, after) =
            (begun.map(|at| &self.0[at]), self.0.get(begun.map_or(0, |at| at + 1)));
        match before {
            Some(it) if (ts <= it.to_ts || after.is_none()) && !differ(&it.meter, &own) => {
                let meter = own.or(if ts <= it.to_ts { it.meter.clone() } else { present.clone() });
                Attribution { meter, ratios: it.ratios, is_assumed: false, is_billable: true }
            }
            _ => {
                let is_a_later_meters = before.or(after).is_some_and(|it| differ(&it.meter, &own));
                let may_be_either =
                    before.zip(after).is_some_and(|(a, b)| differ(&a.meter, &b.meter));
                Attribution {
                    is_assumed: true,
                    is_billable: !is_a_later_meters && !may_be_either,
                    ..Attribution::of(own, today)
                }
            }
        }
    }
}

fn differ(ours: &Option<String>, theirs: &Option<String>) -> bool {
    ours.as_ref().zip(theirs.as_ref()).is_some_and(|(ours, theirs)| !same_number(ours, theirs))
}

/// Addresses are padded with zeros, and labels are not.
fn same_number(ours: &str, theirs: &str) -> bool {
    ours.trim_start_matches('0') == theirs.trim_start_matches('0')
}
