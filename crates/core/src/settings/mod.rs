//! The configuration file as typed values, and the settings that no one protocol owns.

mod deadband;
mod device;
pub mod document;
pub mod field;
mod files;
mod fingerprint;
pub mod gateway;
pub mod metering_point;
mod parser;
mod pieces;
mod series;
pub mod transport;
pub mod values;
mod variables;

use metergate_text::Text;

pub use self::deadband::{Band, Deadbands};
pub use self::device::{Device, Store};
pub use self::files::{Files, Snapshot};
pub use self::fingerprint::Fingerprint;
pub use self::gateway::Gateway;
pub use self::metering_point::{Alarm, MeteringPoint};
pub use self::series::{Plan, Series};
pub use self::transport::{Dtu, Endpoint, FRAMINGS, Listener, MAX_PACKET_BYTES, Rs485, SerialPort};

/// Says where the configuration is wrong and why. It never shows a variable's value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub Text);

pub type Result<T> = std::result::Result<T, ConfigError>;
