//! Consumption summed by group, with no meter counted twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use metergate_consumption::MAIN_TOTALS;
use metergate_telemetry::{Number, Value};
use serde::Serialize;

use super::{Subject, each_row};
use crate::directory::Described;
use crate::store::Store;

const MAX_NAMED: usize = 100;
/// A catalog's `parent`s could run in a circle.
const MAX_DEPTH: usize = 16;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Totals {
    totals: Vec<Total>,
    /// How many devices have a row with a flag, and the first of them. Those with no figure lead.
    flagged: usize,
    flagged_ids: Vec<String>,
    /// Likewise, of those that have sub-meters.
    main_meters: usize,
    main_meter_ids: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Total {
    /// `None` for all the devices together.
    group: Option<String>,
    point: &'static str,
    unit: &'static str,
    /// `None` if one of the counted devices has no figure.
    consumption: Option<Value>,
    /// Of those that have one.
    known: Value,
    devices: usize,
    /// The devices that are not beneath another of the group.
    counted: usize,
    without_figure: usize,
}

struct Sum {
    unit: &'static str,
    known: Number,
    devices: usize,
    counted: usize,
    without_figure: usize,
}

/// Each subject has one step. With a `group`, they are its devices, and it is the only one summed.
pub(crate) fn totals(
    store: &Store,
    subjects: &[Subject<'_>],
    all: &[Described],
    group: Option<&String>,
) -> anyhow::Result<Totals> {
    let by_id = HashMap::<_, _>::from_iter(all.iter().map(|it| (&*it.billing.id, it)));
    let (mut used, mut flagged) = (BTreeMap::new(), BTreeMap::new());
    each_row(store, subjects, |_, row| {
        if !row.flags.is_empty() {
            *flagged.entry(row.device_id.clone()).or_insert(true) &= row.consumption.is_some();
        }
        if let Some(point) = MAIN_TOTALS.into_iter().find(|it| *it == row.point) {
            used.insert((row.device_id.clone(), point), (row.unit, row.consumption));
        }
        Ok(())
    })?;
    let mut sums = BTreeMap::<_, Sum>::new();
    for ((id, point), &(unit, consumption)) in &used {
        let device = by_id[id.as_str()];
        let parent = |it: &&Described| by_id.get(it.billing.parent.as_deref()?).copied();
        // A main meter with no row, such as a disabled one, stands for none of its sub-meters.
        let above = Vec::from_iter(
            std::iter::successors(parent(&device), parent)
                .take(MAX_DEPTH)
                .filter(|it| used.contains_key(&(it.billing.id.clone(), *point))),
        );
        let groups = BTreeSet::from_iter(&device.groups).into_iter().map(Some).chain([None]);
        for name in groups.filter(|it| group.is_none() || *it == group) {
            let is_counted =
                !above.iter().any(|it| name.is_none_or(|name| it.groups.contains(name)));
            let sum = sums.entry((name.cloned(), *point));
            sum.or_insert_with(|| Sum::new(unit)).add(consumption, is_counted);
        }
    }
    let mut flagged = Vec::from_iter(flagged);
    flagged.sort_by_key(|(_, has_figures)| *has_figures);
    let totals = sums.into_iter().map(|((group, point), sum)| Total {
        group,
        point,
        unit: sum.unit,
        consumption: (sum.without_figure == 0).then_some(Value::Number(sum.known)),
        known: Value::Number(sum.known),
        devices: sum.devices,
        counted: sum.counted,
        without_figure: sum.without_figure,
    });
    let parents = HashSet::<_>::from_iter(all.iter().filter_map(|it| it.billing.parent.as_ref()));
    let mains = subjects.iter().map(|it| &it.device.billing.id).filter(|it| parents.contains(it));
    Ok(Totals {
        main_meters: mains.clone().count(),
        main_meter_ids: mains.take(MAX_NAMED).cloned().collect(),
        totals: totals.collect(),
        flagged: flagged.len(),
        flagged_ids: flagged.into_iter().take(MAX_NAMED).map(|it| it.0).collect(),
    })
}

impl Sum {
    fn new(unit: &'static str) -> Self {
        Self { unit, known: Number::integer(0), devices: 0, counted: 0, without_figure: 0 }
    }

    fn add(&mut self, consumption: Option<Number>, is_counted: bool) {
        self.devices += 1;
        if is_counted {
            self.counted += 1;
            match consumption.and_then(|it| self.known.checked_add(it)) {
                Some(sum) => self.known = sum,
                None => self.without_figure += 1,
            }
        }
    }
}
