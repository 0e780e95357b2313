//! A profile file as it is written. The spans give errors their line, and numbers their digits.

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use crate::checksum::Method;
use crate::field::Order;

/// Read from the file's own text, since the TOML parser would make a float of it.
pub(super) type Decimal = Spanned<IgnoredAny>;
pub(super) type List<T> = Vec<Spanned<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) order: Option<Order>,
    pub(super) uplinks: List<Uplink>,
    pub(super) read: Option<Spanned<Read>>,
    #[serde(default)]
    pub(super) writes: List<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Uplink {
    pub(super) ports: Vec<u8>,
    pub(super) when: List<Condition>,
    pub(super) skip: u8,
    pub(super) length: Option<u16>,
    pub(super) repeat: bool,
    pub(super) checksum: Option<Spanned<Checksum>>,
    pub(super) time: Option<Spanned<Time>>,
    pub(super) clock: Option<Spanned<Time>>,
    pub(super) points: List<Point>,
    pub(super) items: List<Item>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Item {
    pub(super) tag: String,
    pub(super) length: Option<u16>,
    #[serde(default)]
    pub(super) stop: bool,
    pub(super) time: Option<Spanned<Time>>,
    #[serde(default)]
    pub(super) points: List<Point>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Point {
    pub(super) name: String,
    pub(super) at: u16,
    pub(super) r#type: Option<String>,
    pub(super) order: Option<Order>,
    pub(super) bits: Option<String>,
    pub(super) scale: Option<Decimal>,
    pub(super) offset: Option<Decimal>,
    pub(super) unit: Option<String>,
    pub(super) scale_register: Option<Power>,
    pub(super) min: Option<Decimal>,
    pub(super) max: Option<Decimal>,
    pub(super) no_value: Option<toml::Value>,
    #[serde(default)]
    pub(super) when: List<Condition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub(super) at: u16,
    pub(super) r#type: Option<String>,
    pub(super) order: Option<Order>,
    pub(super) bits: Option<String>,
    pub(super) is: toml::Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Power {
    pub(super) at: u16,
    pub(super) r#type: Option<String>,
    pub(super) order: Option<Order>,
    pub(super) bits: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Checksum {
    pub(super) r#type: Method,
    pub(super) order: Option<Order>,
    #[serde(default)]
    pub(super) from: u8,
    #[serde(default)]
    pub(super) after: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Time {
    pub(super) at: u16,
    pub(super) format: Option<String>,
    pub(super) r#type: Option<String>,
    pub(super) order: Option<Order>,
    pub(super) scale: Option<Decimal>,
    pub(super) offset: Option<Decimal>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    pub(super) port: Option<u8>,
    pub(super) hex: String,
    #[serde(default)]
    pub(super) repeatable: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    pub(super) name: String,
    pub(super) port: Option<u8>,
    #[serde(default)]
    pub(super) prefix: String,
    #[serde(default)]
    pub(super) suffix: String,
    pub(super) checksum: Option<Spanned<Checksum>>,
    pub(super) r#type: Option<String>,
    pub(super) order: Option<Order>,
    pub(super) scale: Option<Decimal>,
    pub(super) offset: Option<Decimal>,
    pub(super) unit: Option<String>,
    pub(super) min: Option<Decimal>,
    pub(super) max: Option<Decimal>,
    #[serde(default)]
    pub(super) repeatable: bool,
}
