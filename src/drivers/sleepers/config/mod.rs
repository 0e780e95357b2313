//! Links whose devices speak first and then sleep, and those devices.

mod cloud;
mod mqtt;
mod radio;
mod tls;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::protocol::{LinkConfig, Variant};
use metergate_core::settings::Files;
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{ConfigError, Device, Result, document};
use metergate_payload::Profile;
use metergate_text::{Text, text};

pub(crate) use self::cloud::{Cloud, Operator};
pub(crate) use self::mqtt::{MqttBroker, MqttFeed};
pub(crate) use self::radio::{Radio, RadioKeys};

pub(super) const DEVICE_KEYS: &[&str] = &[
    "profile",
    "app_key",
    "dev_addr",
    "nwk_s_key",
    "app_s_key",
    "allow_counter_reset",
    "factory_resets",
];

pub(super) const VARIANTS: &[Variant] = &[
    Variant { name: "lorawan-udp", keys: radio::KEYS, read: |table| link(radio::read(table)) },
    Variant {
        name: "chirpstack",
        keys: mqtt::SERVER_KEYS,
        read: |table| link(mqtt::chirpstack(table)),
    },
    Variant { name: "tts", keys: mqtt::SERVER_KEYS, read: |table| link(mqtt::tts(table)) },
    Variant { name: "mqtt", keys: mqtt::PLAIN_KEYS, read: |table| link(mqtt::plain(table)) },
    Variant { name: "ctwing", keys: cloud::CTWING_KEYS, read: |table| link(cloud::ctwing(table)) },
    Variant { name: "onenet", keys: cloud::ONENET_KEYS, read: |table| link(cloud::onenet(table)) },
];

pub(crate) struct SleeperLink {
    pub(crate) network: Network,
    pub(crate) devices: Vec<SleeperDevice>,
    /// By address, the index of its device.
    addresses: HashMap<String, usize>,
    profiles: HashMap<String, Arc<Profile>>,
}

pub(crate) enum Network {
    Radio(Radio),
    Mqtt(Box<MqttFeed>),
    Cloud(Box<Cloud>),
}

pub(crate) struct SleeperDevice {
    pub(crate) device: Device,
    /// As its network's messages have it.
    pub(crate) address: String,
    pub(crate) profile: Option<Arc<Profile>>,
    /// How often it is expected to report.
    pub(crate) interval: Duration,
    /// Only straight from the radio.
    pub(crate) keys: Option<RadioKeys>,
}

fn link(network: Result<Network>) -> Result<Box<dyn LinkConfig>> {
    let (devices, addresses, profiles) = Default::default();
    Ok(Box::new(SleeperLink { network: network?, devices, addresses, profiles }))
}

impl SleeperLink {
    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        table.forbid(
            &["history", "horizon", "deadband", "max_silence"],
            text!("a device that is never polled", "只主动上报的设备"),
        )?;
        let (address, keys, hours) = match &self.network {
            Network::Radio(_) => {
                let keys = radio::keys(table)?;
                (keys.device.dev_eui.to_string(), Some(keys), 1)
            }
            Network::Mqtt(feed) => (feed.address(table)?, None, 1),
            Network::Cloud(_) => (table.require("address")?.id()?, None, 24),
        };
        if keys.is_none() {
            table.forbid(
                &DEVICE_KEYS[1..],
                text!("a device whose network holds its keys", "密钥由网络平台保管的设备"),
            )?;
        }
        let session = keys.as_ref().map(|keys| &keys.session_name).filter(|it| **it != address);
        let mut names = std::iter::once(&address).chain(session);
        if let Some(other) =
            names.find_map(|it| self.addresses.insert(it.clone(), self.devices.len()))
        {
            let other = self.devices[other].device.id();
            return Err(table.field.error(text!(
                "would get the same messages as {other}",
                "会与 {other} 收到相同的消息"
            )));
        }
        let source = format!("{}/{address}", table.require("link")?.text()?);
        let profile = table.read("profile", |field| self.profile(field))?;
        let interval =
            table.read("interval", Field::interval)?.unwrap_or(Duration::from_hours(hours));
        let mut device = Device::read(table, source, &[])?;
        let mapped =
            if let Network::Mqtt(feed) = &self.network { &feed.point_names[..] } else { &[] };
        let names =
            profile.iter().flat_map(|it| it.point_names()).chain(mapped.iter().map(String::as_str));
        device.add_totals(names.map(|name| (name, None)));
        device.left_out = profile.iter().flat_map(|it| it.left_out()).collect();
        Arc::make_mut(&mut device.point).billing.report_interval_ms =
            Some(interval.as_millis() as i64);
        self.devices.push(SleeperDevice { device, address, profile, interval, keys });
        Ok(())
    }

    fn profile(&mut self, field: Field<'_>) -> Result<Arc<Profile>> {
        let name = field.text()?;
        if let Some(profile) = self.profiles.get(&name) {
            return Ok(profile.clone());
        }
        let profile = load_profile(&name, &field.path()?, &field.document.files)
            .map_err(|error| field.error(Text::of(error)))?;
        Ok(self.profiles.entry(name).or_insert(Arc::new(profile)).clone())
    }
}

/// A built-in payload profile, or else the file at `path`.
pub(crate) fn load_profile(name: &str, path: &std::path::Path, files: &Files) -> Result<Profile> {
    if let Some(profile) = Profile::built_in(name) {
        return Ok(profile);
    } else if !files.has(path) {
        let (path, names) =
            (path.display(), Profile::built_in_names().collect::<Vec<_>>().join(", "));
        return Err(ConfigError(text!(
            "{path} is neither a file nor a built-in profile ({names})",
            "{path} 既不是文件，也不是内置 profile（{names}）"
        )));
    }
    let text = files.text(path).map_err(|error| document::unreadable(path, &error))?;
    Profile::parse(&text).map_err(|error| ConfigError(Text::of(error).about(path.display())))
}

/// Its error must not quote it.
fn secret<T: std::str::FromStr<Err: std::fmt::Display>>(field: Field<'_>) -> Result<T> {
    field.text()?.parse().map_err(|reason| field.error(Text::of(reason)))
}

fn filled(field: Field<'_>) -> Result<String> {
    Some(field.text()?)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| field.error(text!("is empty", "不能为空")))
}
