//! The configuration file as typed values, and the settings that no one protocol owns.

mod deadband;
mod device;
pub(crate) mod document;
pub(crate) mod field;
mod fingerprint;
pub(crate) mod gateway;
mod http;
mod kafka;
mod series;
pub(crate) mod transport;
pub(crate) mod values;
mod variables;

use metergate_text::Text;

pub(crate) use self::deadband::{Band, Deadbands};
pub(crate) use self::device::Device;
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::gateway::Gateway;
pub(crate) use self::http::Http;
pub(crate) use self::kafka::Kafka;
pub(crate) use self::series::{Plan, Series};
pub(crate) use self::transport::{Dtu, Endpoint, FRAMINGS, Listener, MAX_PACKET_BYTES, SerialPort};

/// Says where the configuration is wrong and why. It never shows a variable's value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(pub(crate) Text);

pub(crate) type Result<T> = std::result::Result<T, ConfigError>;
