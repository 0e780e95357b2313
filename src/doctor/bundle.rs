//! One file to send to whoever helps. It holds no secret, and no reading.

use std::path::Path;

use metergate_core::status::Status;
use serde_json::{Value, json};

use super::Check;
use crate::config::Config;

pub(crate) fn bundle(path: &Path, checks: &[Check], status: Option<&Status>) -> Value {
    let system =
        ["/proc/version", "/etc/os-release", "/proc/uptime", "/proc/loadavg", "/proc/meminfo"];
    let system = system.into_iter().filter_map(|name| {
        let text = std::fs::read_to_string(name).ok()?;
        Some((name.to_owned(), text.lines().take(12).collect()))
    });
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "architecture": std::env::consts::ARCH,
        "createdTs": metergate_support::clock::unix_ms(),
        "checks": checks,
        "status": status,
        "configuration": Config::load(path).and_then(|config| config.without_secrets()).ok(),
        "system": serde_json::Map::from_iter(system),
    })
}
