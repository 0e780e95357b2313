//! What the registry has of this protocol.

use futures_util::future::BoxFuture;
use metergate_core::protocol::scan::Scan;
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, PollCost, Protocol, Variant};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result};
use metergate_text::Text;

use super::config::{self, Cjt188Link};
use super::{bus, decode, scan};

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: &[Variant {
        name: "cjt188",
        keys: &["meter_type"],
        read: |table| Ok(Box::new(Cjt188Link::read(table)?)),
    }],
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a cjt188 device", " cjt188 设备"),
    terminal_keys: &[],
    is_polled: true,
    protocol_hint: Text::EMPTY,
    needs_its_line: None,
    decode: decode::decode,
    hide_secrets: |_| {},
    stanza: scan::stanza,
};

impl LinkConfig for Cjt188Link {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.meters.iter().map(|it| vec![&it.device]).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        self.meters.iter().flat_map(|it| it.config.rows(&it.device)).collect()
    }

    fn poll_costs(&self) -> Vec<PollCost> {
        self.meters.iter().map(|it| bus::poll_cost(&self.line, &it.config)).collect()
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.line)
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
