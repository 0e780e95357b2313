//! What the registry has of this protocol.

use futures_util::future::BoxFuture;
use metergate_core::protocol::scan::{DTU, Scan};
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, PollCost, Protocol, Variant};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result};
use metergate_telemetry::Verb;
use metergate_text::Text;

use super::config::{self, Dlt698Link};
use super::{decode, line, terminal};

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: &[Variant {
        name: "dlt698",
        keys: config::LINK_KEYS,
        read: |table| Ok(Box::new(Dlt698Link::read(table)?)),
    }],
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a dlt698 device", " dlt698 设备"),
    terminal_keys: config::TERMINAL_KEYS,
    is_polled: true,
    protocol_hint: Text::EMPTY,
    needs_its_line: None,
    decode: decode::decode,
    hide_secrets: metergate_dlt698::hide_passwords,
    stanza: terminal::stanza,
};

impl LinkConfig for Dlt698Link {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn add_terminal(&mut self, table: Table<'_>) -> Option<Result<()>> {
        Some(self.read_terminal(table))
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.servers.iter().map(|it| it.devices().collect()).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        Vec::new()
    }

    fn poll_costs(&self) -> Vec<PollCost> {
        self.servers
            .iter()
            .flat_map(|it| &it.meters)
            .map(|it| line::poll_cost(&self.line, it))
            .collect()
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.line)
    }

    fn takes_logins(&self) -> bool {
        self.takes_logins
    }

    fn other_actions(&self, device: &Device) -> &'static [Verb] {
        match (device.is_terminal, self.takes_logins) {
            (true, _) => &[Verb::SetClock, Verb::Archive],
            (false, false) => &[Verb::SetClock],
            (false, true) => &[],
        }
    }

    fn addresses_by_meter_number(&self) -> bool {
        !self.takes_logins
    }

    fn tells_devices_by_meter(&self) -> bool {
        self.takes_logins
    }

    fn caller_kind(&self) -> &'static str {
        if self.takes_logins { "terminal" } else { DTU }
    }

    fn scan<'a>(&'a self, scan: &'a Scan) -> BoxFuture<'a, anyhow::Result<()>> {
        match self.takes_logins {
            true => Box::pin(terminal::scan(scan, self)),
            false => Box::pin(line::scan(scan, self)),
        }
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>) {
        match self.takes_logins {
            true => terminal::start(*self, launcher),
            false => line::start(*self, launcher),
        }
    }
}
