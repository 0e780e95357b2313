//! DL/T 376.1 links, their terminals, and the meters behind those.

use std::collections::HashMap;
use std::time::Duration;

use metergate_dlt376::{MAX_PN, Password, TerminalAddress};

use super::field::{Field, Table};
use super::{Device, Listener, Result, links};

pub(super) const DEVICE_KEYS: &[&str] = &["pn", "read"];
pub(super) const TERMINAL_KEYS: &[&str] = &["link", "address", "password", "tariff_base"];

pub(crate) struct Dlt376Link {
    pub(crate) listener: Listener,
    pub(crate) timeout: Duration,
    pub(crate) terminals: Vec<Dlt376Terminal>,
    positions: HashMap<TerminalAddress, usize>,
}

pub(crate) struct Dlt376Terminal {
    pub(crate) address: TerminalAddress,
    /// The concentrator itself, if `[terminals]` names it.
    pub(crate) itself: Option<Device>,
    pub(crate) meters: Vec<Meter>,
    pub(crate) password: Password,
    /// The byte that stands for tariff 1 in its table of periods.
    pub(crate) tariff_base: u8,
}

pub(crate) struct Meter {
    pub(crate) device: Device,
    pub(crate) pn: u16,
    pub(crate) interval: Duration,
    pub(crate) read: Vec<Item>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
    Energy,
    Instant,
}

impl Dlt376Link {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        table.forbid(
            &["serial", "connect", "baud", "framing", "echo", "silence"],
            "dlt376, whose terminals dial in to `listen`",
        )?;
        Ok(Self {
            listener: Listener::read(table)?,
            timeout: links::timeout(table, Duration::from_secs(10))?,
            terminals: Vec::new(),
            positions: HashMap::new(),
        })
    }

    pub(super) fn add_terminal(&mut self, table: Table<'_>) -> Result<()> {
        let terminal = self.terminal(table)?;
        if let Some(other) = &terminal.itself {
            return Err(table
                .require("address")?
                .refuse(format!("is also the address of {}", other.id())));
        }
        terminal.itself = Some(Device::read(table, terminal.address.to_string())?);
        terminal.password = table.read("password", password)?.unwrap_or_default();
        terminal.tariff_base =
            table.read("tariff_base", |field| field.integer(0..=1))?.unwrap_or(0);
        Ok(())
    }

    pub(super) fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        let terminal = self.terminal(table)?;
        let pn = table.read("pn", |field| field.integer(1..=MAX_PN))?.unwrap_or(1);
        if let Some(other) = terminal.meters.iter().find(|meter| meter.pn == pn) {
            return Err(table
                .field
                .error(format!("has the same address and pn as {}", other.device.id())));
        }
        let items = [("energy", Item::Energy), ("instant", Item::Instant)];
        let listed = table.read("read", |field| {
            field.list()?.into_iter().map(|item| item.choice(&items)).collect::<Result<Vec<_>>>()
        })?;
        let wanted = |item: &Item| listed.as_ref().is_none_or(|listed| listed.contains(item));
        terminal.meters.push(Meter {
            device: Device::read(table, format!("{}/{pn}", terminal.address))?,
            pn,
            interval: table.read("interval", Field::interval)?.unwrap_or(Duration::from_mins(15)),
            read: items.into_iter().map(|(_, item)| item).filter(wanted).collect(),
        });
        Ok(())
    }

    fn terminal(&mut self, table: Table<'_>) -> Result<&mut Dlt376Terminal> {
        let address = table.require("address")?.parse()?;
        let position = *self.positions.entry(address).or_insert_with(|| {
            self.terminals.push(Dlt376Terminal {
                address,
                itself: None,
                meters: Vec::new(),
                password: Password::default(),
                tariff_base: 0,
            });
            self.terminals.len() - 1
        });
        Ok(&mut self.terminals[position])
    }
}

fn password(field: Field<'_>) -> Result<Password> {
    let (text, mut password) = (field.text()?, Password::default());
    match password.get_mut(..text.len()) {
        Some(start) => start.copy_from_slice(text.as_bytes()),
        None => hex::decode_to_slice(text, &mut password)
            .map_err(|_| field.error("is neither 32 hex digits nor text of at most 16 bytes"))?,
    }
    Ok(password)
}

impl Dlt376Terminal {
    /// The meter at this place among [`Dlt376Terminal::devices`].
    pub(crate) fn meter(&self, device: usize) -> Option<&Meter> {
        self.meters.get(device.checked_sub(self.itself.is_some().into())?)
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.itself.iter().chain(self.meters.iter().map(|meter| &meter.device))
    }
}
