//! `chirpstack`, `tts` and `mqtt`.

use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Result, transport, values};
use metergate_lorawan::Eui;
use metergate_networks::{Encoding, Feed, FeedError, MappedPoint, Mapping};
use metergate_telemetry::encoding::Bounds;
use metergate_text::{Text, text};
use tokio_native_tls::native_tls::TlsConnector;

use super::{Network, tls};

pub(super) const SERVER_KEYS: &[&str] = &[
    "username",
    "password",
    "client_id",
    "tls",
    "ca_file",
    "cert_file",
    "key_file",
    "application",
];
pub(super) const PLAIN_KEYS: &[&str] = &[
    "username",
    "password",
    "client_id",
    "tls",
    "ca_file",
    "cert_file",
    "key_file",
    "topic",
    "device_field",
    "time_field",
    "id_field",
    "payload_field",
    "payload_encoding",
    "points",
];
/// The address of the one device on a link whose messages name none.
const SOLE_DEVICE: &str = "*";

/// Has no `Debug`, since it holds a password.
#[derive(Clone)]
pub(crate) struct MqttBroker {
    pub(crate) address: String,
    pub(crate) host: String,
    /// Empty for one made of the gateway's id and the link's.
    pub(crate) client_id: String,
    pub(crate) login: Option<(String, String)>,
    pub(crate) tls: Option<TlsConnector>,
    pub(crate) timeout: Duration,
}

pub(crate) struct MqttFeed {
    pub(crate) broker: MqttBroker,
    pub(crate) feed: Feed,
    pub(crate) takes_downlinks: bool,
    /// Those of its `points`.
    pub(super) point_names: Vec<String>,
    addresses: Addresses,
}

#[derive(Clone, Copy)]
enum Addresses {
    Euis,
    EuisOrNames,
    Names,
    None,
}

impl MqttFeed {
    pub(super) fn address(&self, device: Table<'_>) -> Result<String> {
        let field = match self.addresses {
            Addresses::None => {
                device.forbid(
                    &["address"],
                    text!(
                        "a link with neither {{device}} in `topic` nor `device_field`",
                        " `topic` 中没有 {{device}}、也未设置 `device_field` 的链路"
                    ),
                )?;
                return Ok(SOLE_DEVICE.to_owned());
            }
            _ => device.require("address")?,
        };
        match (self.addresses, field.parse::<Eui>()) {
            (Addresses::Euis, eui) | (Addresses::EuisOrNames, eui @ Ok(_)) => Ok(eui?.to_string()),
            _ => field.text(),
        }
    }
}

pub(super) fn chirpstack(table: Table<'_>) -> Result<Network> {
    server(table, Feed::chirpstack, Addresses::Euis)
}

pub(super) fn tts(table: Table<'_>) -> Result<Network> {
    server(table, Feed::tts, Addresses::EuisOrNames)
}

fn server(
    table: Table<'_>,
    feed: fn(Option<&str>) -> std::result::Result<Feed, FeedError>,
    addresses: Addresses,
) -> Result<Network> {
    let feed = feed(table.read("application", Field::text)?.as_deref());
    let feed = feed
        .map_err(|error| table.get("application").unwrap_or(table.field).refuse(Text::of(error)))?;
    let broker = broker(table, SERVER_KEYS)?;
    Ok(Network::Mqtt(
        MqttFeed { broker, feed, takes_downlinks: true, point_names: Vec::new(), addresses }.into(),
    ))
}

pub(super) fn plain(table: Table<'_>) -> Result<Network> {
    let (text, topic) = (|key| table.read(key, Field::text), table.require("topic")?.text()?);
    let is_named = topic.contains("{device}") || table.get("device_field").is_some();
    let encodings = [("hex", Encoding::Hex), ("base64", Encoding::Base64)];
    let payload_field = match text("payload_field")? {
        Some(field) => Some((field, table.require("payload_encoding")?.choice(&encodings)?)),
        None => table
            .forbid(
                &["payload_encoding"],
                text!("a link without `payload_field`", "未设置 `payload_field` 的链路"),
            )
            .map(|()| None)?,
    };
    let mapping = Mapping {
        topic,
        device_field: text("device_field")?,
        address: (!is_named).then(|| SOLE_DEVICE.to_owned()),
        time_field: text("time_field")?,
        id_field: text("id_field")?,
        payload_field,
        points: table.list("points")?.into_iter().map(point).collect::<Result<_>>()?,
    };
    let point_names = mapping.points.iter().map(|it| it.name.clone()).collect();
    let feed = Feed::plain(mapping).map_err(|error| table.field.error(Text::of(error)))?;
    let addresses = if is_named { Addresses::Names } else { Addresses::None };
    let broker = broker(table, PLAIN_KEYS)?;
    Ok(Network::Mqtt(
        MqttFeed { broker, feed, takes_downlinks: false, point_names, addresses }.into(),
    ))
}

fn point(field: Field<'_>) -> Result<MappedPoint> {
    let table = field.table(&["name", "field", "scale", "min", "max"])?;
    let name = values::name(table.require("name")?)?;
    let bounds =
        Bounds::new(table.read("min", values::factor)?, table.read("max", values::factor)?);
    let bounds = bounds.map_err(|why| field.error(why))?;
    let field = table.read("field", Field::text)?.unwrap_or_else(|| name.clone());
    Ok(MappedPoint { name, field, bounds, scale: table.read("scale", values::factor)? })
}

fn broker(table: Table<'_>, keys: &[&str]) -> Result<MqttBroker> {
    table.only(
        &[keys, &["protocol", "connect", "timeout"]].concat(),
        text!("an MQTT link", " MQTT 链路"),
    )?;
    let address = transport::connect_address(table.require("connect")?)?;
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let login = match table.read("username", Field::text)? {
        Some(username) => {
            Some((username, table.read("password", Field::text)?.unwrap_or_default()))
        }
        None => table
            .forbid(&["password"], text!("a link without `username`", "未设置 `username` 的链路"))
            .map(|()| None)?,
    };
    let has_files = tls::KEYS.iter().any(|key| table.get(key).is_some());
    let tls = match table.read("tls", Field::flag)?.unwrap_or(has_files || port == "8883") {
        true => Some(tls::connector(table)?),
        false => table
            .forbid(tls::KEYS, text!("a link with `tls = false`", " `tls = false` 的链路"))
            .map(|()| None)?,
    };
    Ok(MqttBroker {
        host: host.to_owned(),
        client_id: table.read("client_id", super::filled)?.unwrap_or_default(),
        login,
        tls,
        timeout: values::timeout(table, Duration::from_secs(10))?,
        address,
    })
}
