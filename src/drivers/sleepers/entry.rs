//! What the registry has of these protocols.

use metergate_core::protocol::scan::{Find, Stanza};
use metergate_core::protocol::{Launcher, LinkConfig, PointRow, Protocol};
use metergate_core::settings::field::Table;
use metergate_core::settings::{Device, Endpoint, Listener, Result};
use metergate_telemetry::Verb;
use metergate_text::{Language, Text, say, text};

use super::config::{self, Network, SleeperLink};
use super::decode;

const RADIO_KIND: &str = "lorawan";

pub(in crate::drivers) static PROTOCOL: Protocol = Protocol {
    variants: config::VARIANTS,
    device_keys: config::DEVICE_KEYS,
    device_noun: Text::fixed("a device that is never polled", "只主动上报的设备"),
    terminal_keys: &[],
    is_polled: false,
    protocol_hint: Text::EMPTY,
    needs_its_line: None,
    decode: decode::decode,
    hide_secrets: |_| {},
    stanza,
};

impl LinkConfig for SleeperLink {
    fn add_device(&mut self, table: Table<'_>) -> Result<()> {
        self.read_device(table)
    }

    fn terminals(&self) -> Vec<Vec<&Device>> {
        self.devices.iter().map(|it| vec![&it.device]).collect()
    }

    fn points(&self) -> Vec<PointRow<'_>> {
        let mut rows = Vec::new();
        for (device, profile) in
            self.devices.iter().filter_map(|it| Some((&it.device, it.profile.as_ref()?)))
        {
            let reads = profile.point_names().into_iter().map(|name| (name, "uplink", false));
            let writes = profile.writable_names().map(|name| (name, "downlink", true));
            rows.extend(reads.chain(writes).map(|(name, way, is_writable)| PointRow {
                device,
                name,
                address: way.into(),
                unit: profile.unit(name),
                is_writable,
            }));
        }
        rows
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        None
    }

    fn other_listener(&self) -> Option<(&Listener, bool)> {
        match &self.network {
            Network::Radio(radio) => Some((&radio.listener, true)),
            Network::Cloud(cloud) => Some((&cloud.listener, false)),
            Network::Mqtt(_) => None,
        }
    }

    fn warning(&self, link: &str) -> Option<Text> {
        matches!(&self.network, Network::Radio(it) if it.listener.is_open_to_anyone()).then(|| text!(
                    "link {link} takes a packet forwarder at any address, which could divert its downlinks: set `allow`",
                    "链路 {link} 接受任何地址的 LoRaWAN 基站，下行可能被劫持：请设置 `allow`"))
    }

    fn other_actions(&self, _: &Device) -> &'static [Verb] {
        if self.network.downlink_limits().is_some() { &[Verb::Downlink] } else { &[] }
    }

    fn restarts_whole(&self) -> bool {
        true
    }

    fn caller_kind(&self) -> &'static str {
        if matches!(self.network, Network::Radio(_)) { RADIO_KIND } else { "sensor" }
    }

    fn start(self: Box<Self>, launcher: &mut Launcher<'_>) {
        super::start(*self, launcher);
    }
}

fn stanza(find: &Find, id: &str, language: Language) -> Stanza {
    if find.kind != RADIO_KIND {
        return Stanza::device("");
    }
    let hint =
        say!(language, "# Its AppKey goes in metergate.env:", "# AppKey 请写在 metergate.env 中：");
    let variable = id.to_uppercase().replace('-', "_");
    Stanza::device(format!("{hint}\napp_key = \"${{{variable}_KEY}}\"\n"))
}
