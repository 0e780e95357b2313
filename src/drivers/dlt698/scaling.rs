//! Checks the scaler that a meter gives for each object. If it is not the standard's, either could be
//! the wrong one, so the object's values are left out until the file says which holds.

use metergate_core::terminal::Fault;
use metergate_dlt698::objects::{self, Object, Scalers};
use metergate_dlt698::terminal::COLLECTED;
use metergate_dlt698::{Column, Dar, Oad, Results};
use metergate_text::{Text, text};

use super::client::{Attempt, Reader, Wire};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scaling {
    Checked,
    Standard,
    Meter,
}

#[derive(Clone, Default)]
pub(super) struct KnownScalers {
    /// The objects for which the meter has given a scaler, or said that it has none.
    checked: Vec<u16>,
    unusual: Scalers,
}

impl KnownScalers {
    /// With `is_strict`, an object that has not been checked gives no value.
    pub(super) fn of(&self, results: &Results, is_strict: bool) -> Scalers {
        let unchecked = self.unchecked(results).into_iter().filter(|_| is_strict);
        Scalers(
            self.unusual.0.iter().copied().chain(unchecked.map(|it| (it.object(), None))).collect(),
        )
    }

    fn unchecked(&self, results: &Results) -> Vec<Oad> {
        let scalers = used(results).filter_map(Object::scaler);
        let mut unchecked =
            Vec::from_iter(scalers.filter(|it| !self.checked.contains(&it.object())));
        unchecked.sort_by_key(|it| it.0);
        unchecked.dedup();
        unchecked
    }
}

/// The server's own objects in `results`.
fn used(results: &Results) -> impl Iterator<Item = &'static Object> {
    let values = results.values.iter().filter(|it| it.1.is_ok()).map(|it| it.0);
    let columns =
        results.records.iter().filter(|it| it.oad != COLLECTED).flat_map(|it| &it.columns);
    let columns =
        columns.filter_map(|it| if let Column::Plain(oad) = it { Some(*oad) } else { None });
    values.chain(columns).filter_map(objects::of_oad)
}

/// Why `scalers` leave values of `results` out, if they do.
pub(super) fn left_out(results: &Results, scalers: &Scalers) -> Option<Text> {
    used(results).find(|it| scalers.0.contains(&(it.oad.object(), None))).map(|it| doubt(it.stem))
}

impl<W: Wire> Reader<'_, W> {
    /// For the objects in `results`. A terminal scales alike for all its meters.
    pub(super) async fn scalers(
        &mut self,
        results: &Results,
        scaling: Scaling,
    ) -> Result<Scalers, Fault> {
        if scaling == Scaling::Standard || self.proxy.is_some() {
            return Ok(Scalers::default());
        }
        let wanted = self.state.scalers.unchecked(results);
        // Unless the file says that it does not, a meter that keeps failing to answer is taken to follow the standard.
        let has_given_up =
            self.state.failures.is_resting(&Attempt::Scalers) && scaling == Scaling::Checked;
        if !wanted.is_empty() && !has_given_up {
            self.check(&wanted, scaling)
                .await
                .inspect_err(|_| self.state.failures.add(Attempt::Scalers))?;
            if !self.state.scalers.unchecked(results).is_empty() {
                self.state.failures.add(Attempt::Scalers);
            }
        }
        let scalers = self.state.scalers.of(results, !has_given_up);
        self.problem = left_out(results, &scalers).or(self.problem.take());
        Ok(scalers)
    }

    async fn check(&mut self, oads: &[Oad], scaling: Scaling) -> Result<(), Fault> {
        let given = match self.own_values(oads).await {
            Err(Fault::Denied(_)) if scaling == Scaling::Checked => Results::default(),
            given => given?,
        };
        let known = &mut self.state.scalers;
        for oad in oads {
            let may_pass =
                |dar: &Dar| !(dar.0 == 3 || dar.is_no_such_object() || dar.is_about_security());
            if given.values.iter().any(|it| it.0 == *oad && it.1.as_ref().is_err_and(may_pass)) {
                continue;
            }
            let object = objects::of_oad(Oad::new(oad.object(), 2, 0));
            let unusual =
                object.zip(given.value(*oad)).and_then(|(it, scaler)| it.unusual_exponent(scaler));
            known.unusual.0.extend(
                unusual.map(|it| (oad.object(), (scaling == Scaling::Meter).then_some(it))),
            );
            known.checked.push(oad.object());
        }
        Ok(())
    }
}

fn doubt(point: &str) -> Text {
    text!(
        "{point} is left out, as the meter's scaler for it is not known, or is not the standard's: compare with its display, and set scaling = \"meter\" or \"standard\"",
        "电表给出的 {point} 换算系数未知或与标准不同，已舍弃此值：请对照表显，设置 scaling = \"meter\" 或 \"standard\""
    )
}
