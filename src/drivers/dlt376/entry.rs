//! What the registry has of this protocol.

use futures_util::future::BoxFuture;
use metergate_core::protocol::scan::Scan;
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, Protocol, Variant};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result};
use metergate_telemetry::Verb;
use metergate_text::Text;

use super::config::{self, Dlt376Link};
use super::{decode, scan};

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: &[Variant {
        name: "dlt376",
        keys: config::LINK_KEYS,
        read: |table| Ok(Box::new(Dlt376Link::read(table)?)),
    }],
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a dlt376 device", " dlt376 设备"),
    terminal_keys: config::TERMINAL_KEYS,
    is_polled: false,
    protocol_hint: Text::EMPTY,
    needs_its_line: Some(Text::fixed(
        "dlt376 terminals speak unasked, and need it for themselves",
        "dlt376 终端会主动上报，须独占该端口",
    )),
    decode: decode::decode,
    hide_secrets: |_| {},
    stanza: scan::stanza,
};

impl LinkConfig for Dlt376Link {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn add_terminal(&mut self, table: Table<'_>) -> Option<Result<()>> {
        Some(self.read_terminal(table))
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.terminals.iter().map(|it| it.devices().collect()).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        let meters = self.terminals.iter().flat_map(|terminal| &terminal.meters);
        let of_cjt188 = meters.clone().filter_map(|it| Some(it.cjt188.as_ref()?.rows(&it.device)));
        meters.flat_map(|it| it.polling.rows(&it.device)).chain(of_cjt188.flatten()).collect()
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.line)
    }

    fn takes_logins(&self) -> bool {
        matches!(self.line, Endpoint::Dtu(_))
    }

    fn restarts_whole(&self) -> bool {
        !self.takes_logins()
    }

    fn caller_kind(&self) -> &'static str {
        "terminal"
    }

    fn other_actions(&self, device: &Device) -> &'static [Verb] {
        if device.is_terminal { &[Verb::SetClock, Verb::Archive] } else { &[] }
    }

    fn scan<'a>(&'a self, scan: &'a Scan) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(scan::scan(scan, self))
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>) {
        super::start(*self, launcher);
    }
}
