//! The day's tariff periods, from AFN 0A F21.

use metergate_dlt645::tariff::periods;
use metergate_text::Text;

use crate::{Lookup, Unit};

pub(crate) const SLOTS: &str = "tariff_slots";
pub(crate) const SLOT_COUNT: usize = 48;
pub(crate) const COUNT: &str = "tariff_count";

const MISFIT: Text = Text::fixed(
    "the periods name tariffs that it does not have; check its `tariff_base`",
    "时段引用了不存在的费率，请检查 `tariff_base`",
);

impl Unit {
    /// Adds `tariff_t1`, ... with clock times, such as `08:00-12:00,18:00-20:00`, to a unit of
    /// tariff slots. `base` is the byte that stands for tariff 1, on which terminals disagree.
    pub fn name_tariff_periods(&mut self, base: u8) -> Result<(), Text> {
        let (Some(slots), Some(count)) = (self.values.value(SLOTS), self.values.integer(COUNT))
        else {
            return Ok(());
        };
        let start = |(slot, byte): (usize, u8)| {
            let index = byte.checked_sub(base).filter(|index| *index < count)?;
            Some((format!("{:02}:{:02}", slot / 2, slot % 2 * 30), index + 1))
        };
        let slots = hex::decode(slots.to_string()).map_err(|_| MISFIT)?;
        let starts: Option<_> = slots.into_iter().enumerate().map(start).collect();
        self.values.extend(periods(starts.ok_or(MISFIT)?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use metergate_telemetry::Value;

    use super::*;
    use crate::{Afn, Identifier, uplink};

    fn periods(base: u8) -> Result<Vec<String>, Text> {
        let slots = [&[2; 16][..], &[1; 9], &[2; 23], &[2]].concat();
        let data = [&Identifier::single(0, 21).0[..], &slots].concat();
        let mut unit = uplink(Afn::PARAMETERS, data).units().units.remove(0);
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
