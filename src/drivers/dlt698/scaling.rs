//! Checks the scaler that a meter gives for each object. If it is not the standard's, either could be
//! the wrong one, so the object's values are left out until the file says which holds.

use metergate_core::terminal::Fault;
use metergate_dlt698::objects::{self, Scalers};
use metergate_dlt698::{Column, Oad, Results};
use metergate_text::{Text, text};

use super::client::{Attempt, Reader, Wire};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scaling {
    Checked,
    Standard,
    Meter,
}

#[derive(Default)]
pub(super) struct KnownScalers {
    /// The objects whose scaler has been asked for.
    checked: Vec<u16>,
    pub(super) unusual: Scalers,
}

impl<W: Wire> Reader<'_, W> {
    /// For the objects in `results`, of which each is asked about once. A terminal scales alike for all its meters.
    pub(super) async fn scalers(
        &mut self,
        results: &Results,
        scaling: Scaling,
    ) -> Result<Scalers, Fault> {
        if scaling == Scaling::Standard || self.proxy.is_some() {
            return Ok(Scalers::default());
        }
        let values = results.values.iter().filter(|it| it.1.is_ok()).map(|it| it.0);
        let columns = results.records.iter().flat_map(|it| &it.columns);
        let columns =
            columns.filter_map(|it| if let Column::Plain(oad) = it { Some(*oad) } else { None });
        let used = Vec::from_iter(values.chain(columns).filter_map(objects::of_oad));
        let is_new = |it: &Oad| !self.state.scalers.checked.contains(&it.object());
        let mut wanted = Vec::from_iter(used.iter().filter_map(|it| it.scaler()).filter(is_new));
        wanted.sort_by_key(|it| it.0);
        wanted.dedup();
        if !wanted.is_empty() {
            let given = self.given_scalers(&wanted).await?;
            let known = &mut self.state.scalers;
            for oad in wanted {
                let object = objects::of_oad(Oad::new(oad.object(), 2, 0));
                let unusual = object
                    .zip(given.value(oad))
                    .and_then(|(it, scaler)| it.unusual_exponent(scaler));
                known.unusual.0.extend(
                    unusual.map(|it| (oad.object(), (scaling == Scaling::Meter).then_some(it))),
                );
                known.checked.push(oad.object());
            }
        }
        let unusual = &self.state.scalers.unusual;
        let doubtful = used.iter().find(|it| unusual.0.contains(&(it.oad.object(), None)));
        self.problem = doubtful.map(|it| doubt(it.stem)).or(self.problem.take());
        Ok(unusual.clone())
    }

    /// A meter that refuses, or keeps ignoring the question, is taken to follow the standard.
    async fn given_scalers(&mut self, oads: &[Oad]) -> Result<Results, Fault> {
        if self.state.failures.is_resting(&Attempt::Scalers) {
            return Ok(Results::default());
        }
        match self.own_values(oads).await {
            Ok(given) => Ok(given),
            Err(Fault::Denied(_)) => Ok(Results::default()),
            Err(fault) => {
                self.state.failures.add(Attempt::Scalers);
                Err(fault)
            }
        }
    }
}

fn doubt(point: &str) -> Text {
    text!(
        "{point} is left out, as the meter's scaler for it is not the standard's: compare with its display, and set scaling = \"meter\" or \"standard\"",
        "电表给出的 {point} 换算系数与标准不同，已舍弃此值：请对照表显，设置 scaling = \"meter\" 或 \"standard\""
    )
}
