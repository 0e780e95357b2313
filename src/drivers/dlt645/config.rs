//! DL/T 645 links and their meters.

use std::time::Duration;

use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result, Series, Store, values};
use metergate_dlt645::{Address, Edition};
use metergate_text::text;

use super::Polling;

pub(super) const DEVICE_KEYS: &[&str] = &["edition", "read", "points"];

pub(crate) struct Dlt645Link {
    pub(crate) line: Endpoint,
    pub(crate) timeout: Duration,
    pub(crate) meters: Vec<Dlt645Meter>,
}

pub(crate) struct Dlt645Meter {
    pub(crate) device: Device,
    pub(crate) address: Address,
    /// `None` if it is to be found out.
    pub(crate) edition: Option<Edition>,
    pub(crate) polling: Polling,
}

impl Dlt645Link {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let line = Endpoint::read(table, 2400)?;
        Ok(Self {
            timeout: values::timeout(table, line.usual_timeout())?,
            line,
            meters: Vec::new(),
        })
    }

    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        let field = table.require("address")?;
        let address: Address = field.parse()?;
        let overlaps = |it: &&Dlt645Meter| it.address.covers(address) || address.covers(it.address);
        if let Some(other) = self.meters.iter().find(overlaps) {
            return Err(field.refuse(text!(
                "would also reach {id}",
                "也会寻址到 {id}",
                id = other.device.id()
            )));
        }
        let editions = [("2007", Edition::Y2007), ("1997", Edition::Y1997)];
        let source = format!("{}/{address}", table.require("link")?.text()?);
        let polling = Polling::read(table, Duration::from_mins(1))?;
        self.meters.push(Dlt645Meter {
            device: polling.complete(
                Device::read(table, source, &[Series::DayEnd])?,
                Store::Meter,
                table,
            )?,
            address,
            edition: table.read("edition", |field| field.choice(&editions))?,
            polling,
        });
        Ok(())
    }
}
