//! Reads and checks the configuration once. Everything else gets valid, typed values.

mod devices;
mod dlt376;
mod dlt645;
mod document;
mod field;
mod gateway;
mod http;
mod kafka;
mod links;
mod modbus;
mod points;
mod polling;
mod sleepers;
mod transport;
mod variables;

use std::path::Path;

pub(crate) use self::devices::Device;
pub(crate) use self::dlt376::{Dlt376Link, Dlt376Options, Dlt376Terminal, Meter};
pub(crate) use self::dlt645::{Dlt645Link, Dlt645Meter};
use self::document::Document;
pub(crate) use self::gateway::{Gateway, JournalConfig, WhenFull};
pub(crate) use self::http::Http;
pub(crate) use self::kafka::Kafka;
pub(crate) use self::links::{Link, Protocol};
pub(crate) use self::modbus::{ModbusDevice, ModbusLink, ModbusTransport, ModbusUnit};
pub(crate) use self::points::NamedPoint;
pub(crate) use self::polling::Polling;
pub(crate) use self::sleepers::{
    Cloud, MqttBroker, MqttFeed, Network, Operator, Radio, RadioKeys, SleeperDevice, SleeperLink,
    load_profile,
};
pub(crate) use self::transport::{Dtu, Endpoint, Listener, MAX_PACKET_BYTES, SerialPort};

/// Says where the configuration is wrong and why. It never shows a variable's value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(String);

type Result<T> = std::result::Result<T, ConfigError>;

const SECTIONS: &[&str] =
    &["include", "gateway", "journal", "kafka", "http", "links", "devices", "terminals"];

pub(crate) struct Config {
    pub(crate) gateway: Gateway,
    pub(crate) journal: JournalConfig,
    pub(crate) kafka: Option<Kafka>,
    pub(crate) http: Option<Http>,
    pub(crate) links: Vec<Link>,
    /// Valid, but probably not meant.
    pub(crate) warnings: Vec<String>,
    /// Tells one configuration from another, and nothing of its secrets.
    pub(crate) hash: String,
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let document = Document::load(path)?;
        let root = document.root().table(SECTIONS)?;
        let gateway = Gateway::read(root.require("gateway")?)?;
        let journal = JournalConfig::read(root.get("journal"))?;
        let kafka = root.read("kafka", |field| Kafka::read(field, &gateway.id))?;
        let http = root.read("http", Http::read)?.flatten();
        let mut links = links::read(root.get("links"))?;
        devices::read(&root, &gateway.id, &mut links)?;
        let mut warnings: Vec<String> = links.iter().filter_map(Link::warning).collect();
        warnings.extend(http.as_ref().and_then(Http::warning));
        warnings.extend(match &kafka {
            Some(kafka) => kafka.warning(),
            None => Some("there is no [kafka]: records stay in the journal".to_owned()),
        });
        Ok(Self { gateway, journal, kafka, http, links, warnings, hash: document.hash() })
    }

    /// `[gateway]` alone, for commands that must work without the variables that the rest uses.
    pub(crate) fn load_gateway(path: &Path) -> Result<Gateway> {
        Gateway::read(Document::load(path)?.root().open_table()?.require("gateway")?)
    }

    /// `[kafka]` alone, for tools that also run where there is no gateway.
    pub(crate) fn load_kafka(path: &Path, gateway_id: &str) -> Result<Kafka> {
        Kafka::read(Document::load(path)?.root().open_table()?.require("kafka")?, gateway_id)
    }

    /// `None` if the file has no `[gateway]`.
    pub(crate) fn load_any_gateway(path: &Path) -> Result<Option<Gateway>> {
        Document::load(path)?.root().open_table()?.read("gateway", Gateway::read)
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.links.iter().flat_map(Link::devices)
    }
}
