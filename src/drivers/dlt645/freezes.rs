//! A 2007 meter's daily freezes. They are numbered from the latest, so each is searched for.

use std::cmp::Ordering;

use jiff::civil::DateTime;
use metergate_core::settings::Series;
use metergate_core::terminal::Fault;
use metergate_dlt645::{DataId, Edition, Lookup, Named};
use metergate_text::text;

use super::meter_reader::{MeterReader, Wire};

const FREEZE_TIME: u32 = 0x0506_0000;
/// Forward and reverse, active and reactive.
const ENERGIES: [u32; 4] = [0x0506_0100, 0x0506_0200, 0x0506_0300, 0x0506_0400];
const OLDEST: i64 = 0xFE;

pub(super) enum Freeze {
    /// With the time that the meter gives for it.
    Found(DateTime, Named),
    NotHeld,
    NoStore,
}

impl<W: Wire> MeterReader<'_, W> {
    pub(super) async fn freeze(&mut self, midnight: DateTime) -> Result<Freeze, Fault> {
        if self.edition().await? == Edition::Y1997 {
            return Ok(Freeze::NoStore);
        }
        let Some(latest) = self.freeze_time(1).await? else { return Ok(Freeze::NoStore) };
        let wanted = Series::DayEnd.slot_of(midnight);
        // A meter that was off has fewer freezes than days, so this is the furthest it can be.
        let (mut low, mut high) = (1, (Series::DayEnd.slot_of(latest) - wanted + 1).min(OLDEST));
        let mut number = high;
        while low <= high {
            let time = self.freeze_time(number).await?;
            match time.map(|time| (Series::DayEnd.slot_of(time).cmp(&wanted), time)) {
                Some((Ordering::Equal, time)) => return self.freeze_values(number, time).await,
                Some((Ordering::Greater, _)) => low = number + 1,
                _ => high = number - 1,
            }
            number = (low + high) / 2;
        }
        Ok(Freeze::NotHeld)
    }

    async fn freeze_values(&mut self, number: i64, time: DateTime) -> Result<Freeze, Fault> {
        let mut values = Vec::new();
        for energy in ENERGIES {
            values.extend(self.surely(id(energy, number)).await?.into_iter().flatten());
        }
        // The values carry no date, and a new freeze moves every number on by one.
        if self.freeze_time(number).await? == Some(time) {
            Ok(Freeze::Found(time, values))
        } else {
            Err(Fault::BadReply(text!(
                "the meter froze again while it was read",
                "读取期间电表再次冻结"
            )))
        }
    }

    async fn freeze_time(&mut self, number: i64) -> Result<Option<DateTime>, Fault> {
        Ok(self.surely(id(FREEZE_TIME, number)).await?.and_then(|it| it.parse("freeze_time")))
    }
}

fn id(item: u32, number: i64) -> DataId {
    DataId { edition: Edition::Y2007, code: item + number as u32 }
}
