//! The day's tariff periods, from AFN 0A F21.

use std::collections::BTreeMap;

use metergate_telemetry::Value;

use crate::Unit;

pub(crate) const SLOTS: &str = "tariff_slots";
pub(crate) const SLOT_COUNT: usize = 48;
pub(crate) const COUNT: &str = "tariff_count";

const MISFIT: &str = "the periods name tariffs that it does not have; check its `tariff_base`";

impl Unit {
    /// Adds `tariff_t1`, ... with clock times, such as `08:00-12:00,18:00-20:00`, to a unit of
    /// tariff slots. `base` is the byte that stands for tariff 1, on which terminals disagree.
    pub fn name_tariff_periods(&mut self, base: u8) -> Result<(), &'static str> {
        let value = |name| self.values.iter().find(|(known, _)| known == name)?.1.as_ref();
        let (Some(Value::Text(slots)), Some(Value::Number(count))) = (value(SLOTS), value(COUNT))
        else {
            return Ok(());
        };
        let slots = hex::decode(slots).map_err(|_| MISFIT)?;
        let time = |slot: usize| format!("{:02}:{:02}", slot / 2, slot % 2 * 30);
        let (mut periods, mut start) = (BTreeMap::<u8, Vec<String>>::new(), 0);
        for run in slots.chunk_by(PartialEq::eq) {
            let index = run[0].checked_sub(base).filter(|index| i128::from(*index) < count.digits);
            let end = start + run.len();
            let period = format!("{}-{}", time(start), time(end));
            periods.entry(index.ok_or(MISFIT)?).or_default().push(period);
            start = end;
        }
        self.values.extend(periods.into_iter().map(|(index, periods)| {
            (format!("tariff_t{}", index + 1), Some(Value::Text(periods.join(","))))
        }));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Afn, Identifier, decode_units};

    fn periods(base: u8) -> Result<Vec<String>, &'static str> {
        let slots = [&[2; 16][..], &[1; 9], &[2; 23], &[2]].concat();
        let data = [&Identifier::single(0, 21).0[..], &slots].concat();
        let mut unit = decode_units(Afn::PARAMETERS, &data).units.remove(0);
        unit.name_tariff_periods(base)?;
        let text = |(name, value): (String, Option<Value>)| format!("{name} {}", value.unwrap());
        Ok(unit.values.into_iter().skip(2).map(text).collect())
    }

    #[test]
    fn half_hours_are_joined_and_a_wrong_base_shows() {
        let expected = ["tariff_t1 08:00-12:30", "tariff_t2 00:00-08:00,12:30-24:00"];
        assert_eq!(periods(1).unwrap(), expected);
        assert_eq!(periods(0), Err(MISFIT));
    }
}
