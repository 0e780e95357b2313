//! What the registry has of this protocol.

use futures_util::future::BoxFuture;
use metergate_core::protocol::scan::Scan;
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, PollCost, Protocol, Variant};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Result};
use metergate_text::{Text, text};

use super::config::{self, ModbusLink};
use super::transport::{self, ModbusTransport};
use super::{decode, scan};

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: &[
        Variant {
            name: "modbus-tcp",
            keys: transport::NETWORK_KEYS,
            read: |table| ModbusLink::read(ModbusTransport::read_tcp(table)?, table),
        },
        Variant {
            name: "modbus-udp",
            keys: transport::NETWORK_KEYS,
            read: |table| ModbusLink::read(ModbusTransport::read_udp(table)?, table),
        },
        Variant {
            name: "modbus-rtu",
            keys: transport::LINE_KEYS,
            read: |table| ModbusLink::read(ModbusTransport::read_rtu(table)?, table),
        },
        Variant {
            name: "modbus-ascii",
            keys: transport::LINE_KEYS,
            read: |table| ModbusLink::read(ModbusTransport::read_ascii(table)?, table),
        },
    ],
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a Modbus device", " Modbus 设备"),
    terminal_keys: &[],
    is_polled: true,
    protocol_hint: Text::fixed(
        " (a transparent serial server needs modbus-rtu, not modbus-tcp)",
        "（透传串口服务器应为 modbus-rtu 而不是 modbus-tcp）",
    ),
    needs_its_line: None,
    decode: decode::decode,
    hide_secrets: |_| {},
    stanza: scan::stanza,
};

impl LinkConfig for ModbusLink {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.units.iter().map(|it| it.devices().collect()).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        let devices = self.units.iter().flat_map(|it| &it.devices);
        let points = devices.flat_map(|owner| owner.points.iter().map(|it| (&owner.device, it)));
        Vec::from_iter(points.map(|(device, it)| PointRow {
            device,
            name: &it.name,
            address: it.point.register.to_string(),
            unit: it.unit.as_deref(),
            is_writable: it.writable,
        }))
    }

    fn poll_costs(&self) -> Vec<PollCost> {
        super::poll_costs(self)
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.transport.endpoint)
    }

    fn keeps_its_line(&self) -> Option<Text> {
        self.transport.has_anonymous_replies.then(|| {
            text!(
                "with ignore = [\"unit\"], one link must have all of a line's units",
                "设置了 ignore = [\"unit\"] 时，线路上的所有从站须在同一条链路下"
            )
        })
    }

    fn warning(&self, _: &str) -> Option<Text> {
        let [first, second] = self.units.iter().find_map(|unit| unit.twins())?;
        Some(text!(
            "{first} and {second} read the same registers at the same address",
            "{first} 和 {second} 的地址和寄存器完全相同"
        ))
    }

    fn has_registers(&self) -> bool {
        true
    }

    fn scan<'a>(&'a self, scan: &'a Scan) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(scan::scan(scan, self))
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>) {
        super::start(*self, launcher);
    }
}
