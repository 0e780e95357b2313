//! Reads an item or a point of a meter, by whichever wire.

use jiff::civil::DateTime;
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt698::objects::{self, CLOCK, METER_NUMBER};
use metergate_dlt698::{Data, Oad};
use metergate_telemetry::points;
use metergate_text::{Text, text};

use super::client::{Reader, Wire, lack};
use super::scaling::Scaling;
use crate::drivers::records;
use crate::drivers::relay::{self, RelayReader, RelayState};

/// The first two are the usual ones.
pub(super) const ITEMS: [&str; 8] =
    ["energy", "instant", "frequency", "demand", "ratio", "clock", "version", relay::ITEM];

/// Empty for a name that is no item or point of these objects.
pub(super) fn oads(name: &str) -> Vec<Oad> {
    match (name, objects::of_point(name)) {
        ("version" | "meter_number", _) => vec![METER_NUMBER],
        (_, Some((object, _))) => vec![object.oad],
        (_, None) => objects::of_item(name).map(|it| it.oad).collect(),
    }
}

/// An object holds more than the one point that may have been asked for.
pub(super) fn keep_asked(name: &str, point_values: &mut PointValues) {
    let is_point = objects::of_point(name).is_some();
    point_values.points.retain(|it| match is_point {
        true => it.name == name || it.name.strip_suffix("_time") == Some(name),
        false => {
            points::item_of(it.name.trim_end_matches("_time"))
                == points::item_of(name).or(Some(name))
        }
    });
}

impl<W: Wire> Reader<'_, W> {
    pub(super) async fn read(
        &mut self,
        name: &str,
        scaling: Scaling,
    ) -> Result<PointValues, Fault> {
        let found = match name {
            relay::ITEM => self.relay_state().await?.map(RelayState::described),
            "clock" => self.clock().await?.map(records::clock),
            _ => return self.measure(name, scaling).await,
        };
        found.ok_or_else(|| self.problem.take().map_or(Fault::NoData, Fault::Denied))
    }

    /// If it is refused, `problem` says why.
    pub(super) async fn value(&mut self, oad: Oad) -> Result<Option<Data>, Fault> {
        let results = self.values(&[oad]).await?;
        self.problem = results.refusals().next().map(Text::of);
        Ok(results.value(oad).cloned())
    }

    pub(super) async fn clock(&mut self) -> Result<Option<DateTime>, Fault> {
        Ok(self.value(CLOCK).await?.and_then(|it| it.time()))
    }

    /// Of the server, even if the meter is behind it.
    pub(super) async fn own_clock(&mut self) -> Result<Option<DateTime>, Fault> {
        Ok(self.own_values(&[CLOCK]).await?.value(CLOCK).and_then(Data::time))
    }

    async fn measure(&mut self, name: &str, scaling: Scaling) -> Result<PointValues, Fault> {
        let oads = Some(oads(name)).filter(|it| !it.is_empty()).ok_or(Fault::Unsupported)?;
        let results = self.values(&oads).await?;
        let earlier = self.problem.take();
        let (scalers, mut values) = (self.scalers(&results, scaling).await?, Vec::new());
        for oad in oads {
            match results.value(oad).map(|data| objects::values(oad, data, &scalers)) {
                Some(Some(named)) => values.extend(named),
                Some(None) => {
                    self.problem =
                        Some(text!("{oad} has an unknown layout", "{oad} 的数据格式未知"))
                }
                None => {}
            }
        }
        let mut point_values = PointValues::of(values);
        keep_asked(name, &mut point_values);
        let (problem, needs_keys) =
            (self.problem.take(), results.refusals().find(|it| it.is_about_security()));
        self.problem =
            problem.clone().or(needs_keys.map(|it| Text::of(it).about(name))).or(earlier);
        match point_values.has_values() {
            true => Ok(point_values),
            false => Err(problem.map_or_else(|| lack(&results), Fault::BadReply)),
        }
    }
}
