//! DL/T 645 links and their meters.

use super::Access;
use std::time::Duration;

use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result, Series, Store, values};
use metergate_dlt645::{Address, Edition};
use metergate_text::text;

use super::Polling;

pub(super) const DEVICE_KEYS: &[&str] = &[
    "edition",
    "read",
    "points",
    "control",
    "password",
    "password_level",
    "operator",
    "relay_close",
    "relay_wait",
];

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
    pub(crate) access: Option<Box<Access>>,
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
        let mut device = polling.complete(
            Device::read(table, source, &[Series::DayEnd])?,
            Store::Meter,
            table,
        )?;
        let access = Access::read(table, &mut device)?;
        if access.is_some() && address.has_wildcard() {
            return Err(field.refuse(text!(
                "could reach another meter, so `control` needs all 12 digits",
                "可能寻址到别的电表，使用 `control` 须写全 12 位地址"
            )));
        }
        self.meters.push(Dlt645Meter {
            device,
            access,
            address,
            edition: table.read("edition", |field| field.choice(&editions))?,
            polling,
        });
        Ok(())
    }
}
