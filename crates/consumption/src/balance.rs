//! A main meter against its sub-meters. A loss far from the usual few percent points at a wrong ratio.

use std::collections::{BTreeMap, BTreeSet};

use metergate_telemetry::Number;
use serde::Serialize;

use crate::output::exact_or_null;
use crate::rows::sum;
use crate::{Device, Flag, MAIN_TOTALS, Row};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    pub device_id: String,
    pub name: Option<String>,
    pub point: String,
    pub unit: &'static str,
    pub from_ts: i64,
    pub to_ts: i64,
    #[serde(serialize_with = "exact_or_null")]
    pub consumption: Option<Number>,
    #[serde(serialize_with = "exact_or_null")]
    pub sub_meters: Option<Number>,
    #[serde(serialize_with = "exact_or_null")]
    pub loss: Option<Number>,
    /// Of the main meter's consumption, to two decimals.
    #[serde(serialize_with = "exact_or_null")]
    pub loss_percent: Option<Number>,
    /// Those of all the rows that it is made of.
    pub flags: BTreeSet<Flag>,
}

/// A main meter's id, a point, and the start of a step.
type Key = (String, String, i64);

#[derive(Default)]
pub struct Balances {
    mains: BTreeMap<Key, Row>,
    sub_meters: BTreeMap<Key, (Option<Number>, BTreeSet<Flag>)>,
}

impl Balances {
    pub fn add(&mut self, device: &Device, is_a_parent: bool, row: &Row) {
        if !MAIN_TOTALS.contains(&row.point.as_str()) {
            return;
        }
        let key = |id: &String| (id.clone(), row.point.clone(), row.from_ts);
        if is_a_parent {
            self.mains.insert(key(&device.id), row.clone());
        }
        if let Some(parent) = &device.parent {
            let (total, flags) = self
                .sub_meters
                .entry(key(parent))
                .or_insert((Some(Number::integer(0)), BTreeSet::new()));
            *total = sum([*total, row.consumption].into_iter());
            flags.extend(&row.flags);
        }
    }

    pub fn finish(mut self) -> Vec<Balance> {
        let balance = |(key, main): (Key, Row)| {
            let (sub_meters, mut flags) = self.sub_meters.remove(&key)?;
            let Row { device_id, name, point, unit, from_ts, to_ts, consumption, .. } = main;
            let loss = consumption.zip(sub_meters).and_then(|(main, sum)| main.checked_sub(sum));
            let hundredths = || {
                loss?
                    .checked_mul(Number::new(1, 4))?
                    .rounded_quotient(consumption.filter(|it| it.digits > 0)?)
            };
            let loss_percent = hundredths().map(|it| Number::new(it, -2));
            flags.extend(main.flags);
            Some(Balance {
                device_id,
                name,
                point,
                unit,
                from_ts,
                to_ts,
                consumption,
                sub_meters,
                loss,
                loss_percent,
                flags,
            })
        };
        self.mains.into_iter().filter_map(balance).collect()
    }
}
