//! What the registry has of this protocol.

use futures_util::future::BoxFuture;
use metergate_core::protocol::scan::Scan;
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, PollCost, Protocol, Variant};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result};
use metergate_telemetry::Verb;
use metergate_text::Text;

use super::config::{self, Dlt645Link};
use super::{decode, demand, scan};

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: &[Variant {
        name: "dlt645",
        keys: &[],
        read: |table| Ok(Box::new(Dlt645Link::read(table)?)),
    }],
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a dlt645 device", " dlt645 设备"),
    terminal_keys: &[],
    is_polled: true,
    protocol_hint: Text::EMPTY,
    needs_its_line: None,
    decode: decode::decode,
    hide_secrets: metergate_dlt645::hide_passwords,
    stanza: scan::stanza,
};

impl LinkConfig for Dlt645Link {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.meters.iter().map(|it| vec![&it.device]).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        self.meters.iter().flat_map(|it| it.polling.rows(&it.device)).collect()
    }

    fn poll_costs(&self) -> Vec<PollCost> {
        self.meters.iter().map(|it| demand::poll_cost(&self.line, it)).collect()
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.line)
    }

    fn other_actions(&self, _: &Device) -> &'static [Verb] {
        &[Verb::SetClock]
    }

    fn addresses_by_meter_number(&self) -> bool {
        true
    }

    fn scan<'a>(&'a self, scan: &'a Scan) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(scan::scan(scan, self))
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>) {
        super::start(*self, launcher);
    }
}
