//! Reads an item or a point of a meter, by whichever wire.

use crate::drivers::relay::{self, RelayReader, RelayState};
use jiff::civil::{Date, DateTime};
use metergate_core::terminal::{Fault, PointValues};
use metergate_dlt645::{DataId, Edition, Layout, Lookup, Named, tariff};
use metergate_telemetry::Value;

use super::meter_reader::{MeterReader, Wire};
use super::plan::{self, Group, MAX_TARIFFS, USUAL_TARIFFS, id};
use crate::drivers::dlt645::Polling;
use crate::drivers::records;

const TABLE_ENTRIES: u32 = 14;

impl<W: Wire> MeterReader<'_, W> {
    /// `name` is a custom point, an item, or a point of an item.
    pub(in crate::drivers) async fn read(
        &mut self,
        name: &str,
        polling: &Polling,
    ) -> Result<PointValues, Fault> {
        if name == relay::ITEM && polling.point(name).is_none() {
            return self.relay_state().await?.map(RelayState::described).ok_or(Fault::NoData);
        }
        let (edition, custom, mut values) =
            (self.edition().await?, polling.point(name), Vec::new());
        self.problem = None;
        let ended = match custom {
            Some(point) => self
                .values(point.id, &point.layout)
                .await
                .map(|it| values.extend(it.into_iter().flatten())),
            None => self.gather(name, edition, &mut values).await,
        };
        let was_answered = values.iter().any(|(_, value)| value.is_none());
        let mut point_values = PointValues::of(values);
        if let Some(point) = point_values.points.first_mut() {
            point.unit = custom.and_then(|custom| custom.unit.clone());
            if let (Some(Value::Number(number)), Some(factor)) =
                (&point.value, custom.and_then(|it| it.factor))
            {
                point.value = number.checked_mul(factor).map(Value::Number);
            }
        }
        if point_values.has_values() {
            return Ok(point_values);
        }
        let otherwise = if was_answered { Fault::NoData } else { Fault::Unsupported };
        Err(ended.err().or(self.problem.take()).unwrap_or(otherwise))
    }

    /// What was read before a fault stays in `values`.
    async fn gather(
        &mut self,
        name: &str,
        edition: Edition,
        values: &mut Named,
    ) -> Result<(), Fault> {
        let mut ended = Ok(());
        match (name, plan::point(name, edition)) {
            ("tariff", _) => {
                values.extend(self.tariff_periods(edition).await?.into_iter().flatten())
            }
            ("clock", _) => {
                let point_values = self.clock().await?.map(records::clock).unwrap_or_default();
                values.extend(point_values.points.into_iter().map(|it| (it.name, it.value)));
            }
            (_, Some(id)) => values.extend(self.known(id).await?.into_iter().flatten()),
            (_, None) => {
                for group in plan::groups(name, edition) {
                    if ended.is_ok() {
                        ended = self.group(*group, edition, values).await;
                    }
                    let first = group.singles(edition, 0).find_map(Layout::of);
                    let name = first.map(|layout| layout.names()[0].clone());
                    let is_new = |name: &String| values.iter().all(|(known, _)| known != name);
                    values.extend(name.filter(is_new).map(|name| (name, None)));
                }
            }
        }
        for (name, value) in values.iter_mut() {
            // A ratio of 0 is one that is not set.
            value.take_if(|it| matches!((&name[..], &*it), ("ct" | "pt", Value::Number(it)) if it.digits == 0));
        }
        if edition == Edition::Y1997 && values.iter().any(|(name, _)| name.contains("active_power"))
        {
            // Without their direction the powers might be wrong. A meter that has none meters one way.
            match self
                .surely(id(edition, 0, 0xC020))
                .await
                .map(|it| it.map_or(Some(0), |it| it.integer("meter_status")))
            {
                Ok(Some(status)) => apply_directions(values, status),
                unknown => {
                    values
                        .iter_mut()
                        .filter(|it| it.0.contains("active_power"))
                        .for_each(|it| it.1 = None);
                    unknown?;
                }
            }
        }
        ended
    }

    async fn group(
        &mut self,
        group: Group,
        edition: Edition,
        values: &mut Named,
    ) -> Result<(), Fault> {
        if let Some(block) =
            group.block(edition).filter(|block| !self.meter.failures.is_resting(block))
        {
            match self.known(block).await? {
                // A meter without blocks may answer with any one of its items.
                Some(found) if holds_several(block, &found) => {
                    values.extend(found);
                    return Ok(());
                }
                Some(_) => self.meter.failures.rest(block),
                None if matches!(self.problem, Some(Fault::Denied(_))) => {
                    self.meter.failures.rest(block)
                }
                None => {}
            }
        }
        let tariffs =
            if matches!(group, Group::Tariffs(_)) { self.tariffs(edition).await? } else { 0 };
        for id in group.singles(edition, tariffs) {
            match self.known(id).await? {
                Some(found) => values.extend(found),
                // A meter that lacks one tariff lacks those after it.
                None if matches!(group, Group::Tariffs(_)) => break,
                None => {}
            }
        }
        Ok(())
    }

    async fn tariffs(&mut self, edition: Edition) -> Result<u32, Fault> {
        if let Some(tariffs) = self.meter.tariffs {
            return Ok(tariffs);
        }
        let count = self.count(id(edition, 0x0400_0204, 0xC313)).await?;
        Ok(*self.meter.tariffs.insert(count.unwrap_or(USUAL_TARIFFS).min(MAX_TARIFFS)))
    }

    /// `None` also for 0, which meters give for a count that is not set.
    pub(super) async fn count(&mut self, id: DataId) -> Result<Option<u32>, Fault> {
        let values = self.surely(id).await?;
        Ok(values.and_then(|it| it.integer(&it.first()?.0)).filter(|count| *count > 0))
    }

    async fn date(&mut self, edition: Edition) -> Result<Option<Date>, Fault> {
        Ok(self.known(id(edition, 0x0400_0101, 0xC010)).await?.and_then(|it| it.parse("date")))
    }

    /// The date is read on both sides of the time, so that midnight cannot pass unnoticed.
    pub(super) async fn clock(&mut self) -> Result<Option<DateTime>, Fault> {
        let edition = self.edition().await?;
        let mut before = self.date(edition).await?;
        for _ in 0..2 {
            let Some(date) = before else { break };
            let time = self.known(id(edition, 0x0400_0102, 0xC011)).await?;
            before = self.date(edition).await?;
            if before == Some(date) {
                return Ok(time.and_then(|it| it.parse("time")).map(|time| date.to_datetime(time)));
            }
        }
        self.problem.get_or_insert(Fault::NoData);
        Ok(None)
    }

    /// The identifier before the day tables that are in use, and the year's zones.
    pub(super) async fn zones(
        &mut self,
        edition: Edition,
    ) -> Result<(u32, Vec<(String, u8)>), Fault> {
        let mut word = 0;
        if edition == Edition::Y2007 {
            let status = self.surely(id(edition, 0x0400_0503, 0)).await?;
            word = status
                .map_or(Some(0), |it| it.integer::<u32>("status_word_3"))
                .ok_or(Fault::NoData)?;
        }
        // A meter has two sets of each, and swaps them separately.
        let [tables, zones] = [0, 5].map(|bit| 0x0401_0000 + ((word >> bit & 1) << 16));
        Ok((
            tables,
            self.table(id(edition, zones, 0xC320), id(edition, 0x0400_0201, 0xC310)).await?,
        ))
    }

    /// Those of today's table, in the set that is in use. `None` if it is not sure which that is.
    pub(super) async fn tariff_periods(
        &mut self,
        edition: Edition,
    ) -> Result<Option<Named>, Fault> {
        let (set, zones) = self.zones(edition).await?;
        let table = match zones.first() {
            Some((_, first)) if zones.iter().any(|(_, table)| table != first) => {
                let today =
                    self.date(edition).await?.map(|date| date.strftime("%m-%d").to_string());
                today.and_then(|today| tariff::table_in_force(&zones, &today))
            }
            only => Some(only.map_or(1, |(_, table)| *table)),
        };
        let Some(table @ 1..=8) = table.map(u32::from) else { return Ok(None) };
        let periods = id(edition, set + table, 0xC320 + 0x10 * table);
        let periods = self.table(periods, id(edition, 0x0400_0203, 0xC312)).await?;
        self.problem.get_or_insert(Fault::NoData);
        Ok(Some(tariff::periods(periods)))
    }

    /// In 1997 each entry has an identifier of its own, after `table`.
    async fn table(&mut self, table: DataId, count: DataId) -> Result<Vec<(String, u8)>, Fault> {
        let count = self.count(count).await?.map(|count| count.min(TABLE_ENTRIES));
        let mut values = Vec::new();
        if table.edition == Edition::Y2007 {
            values = self.surely(table).await?.unwrap_or_default();
        } else {
            let entries = Group::Numbered(table.code + 1, count.unwrap_or(TABLE_ENTRIES));
            for entry in entries.singles(table.edition, 0) {
                match self.surely(entry).await? {
                    Some(found) => values.extend(found),
                    // With an entry missing, the one before it would seem to last too long.
                    None if count.is_some() && !values.is_empty() => return Err(Fault::NoData),
                    None => break,
                }
            }
        }
        Ok(tariff::entries(&values, count.unwrap_or(TABLE_ENTRIES) as usize))
    }
}

fn holds_several(block: DataId, found: &Named) -> bool {
    let second = Layout::of(block).and_then(|layout| layout.names().get(1).cloned());
    second.is_some_and(|second| found.iter().any(|(name, _)| name.starts_with(&second)))
}

/// A 1997 meter gives magnitudes, and the direction of the totals in its status byte.
/// When a total is reversed, that of its phases is not known.
fn apply_directions(values: &mut Named, status: u8) {
    for (total, bit) in [("active_power", 4), ("power_factor", 4), ("reactive_power", 5)] {
        let reversed =
            values.iter_mut().filter(|it| status >> bit & 1 == 1 && it.0.starts_with(total));
        for (name, value) in reversed {
            match value {
                Some(Value::Number(number)) if name == total => number.digits = -number.digits,
                _ => *value = None,
            }
        }
    }
}
