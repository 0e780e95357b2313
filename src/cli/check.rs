use std::io::Write;
use std::path::Path;

use metergate_core::protocol::PointRow;
use metergate_text::say;
use serde_json::json;

use super::Format;
use crate::config::Config;

pub(super) fn run(path: &Path, format: Format) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    let config = match Config::load(path) {
        Err(error) if format.json => {
            writeln!(out, "{}", json!({ "valid": false, "error": error.0 }))?;
            return Err(error.into());
        }
        other => other?,
    };
    let (links, devices, points) = (config.links.len(), config.devices().count(), points(&config));
    if format.json {
        let points: Vec<_> = points
            .iter()
            .map(|[device, name, register, unit, access]| json!({ "deviceId": device, "name": name, "register": register, "unit": unit, "access": access }))
            .collect();
        let report = json!({
            "valid": true,
            "gatewayId": config.gateway.id,
            "links": links,
            "devices": devices,
            "points": points,
            "warnings": config.warnings,
        });
        return Ok(writeln!(out, "{report}")?);
    }
    let language = config.gateway.language;
    if !points.is_empty() {
        let header = say!(
            language,
            "DEVICE\tPOINT\tON THE WIRE\tUNIT\tACCESS",
            "设备\t点位\t报文地址\t单位\t读写"
        );
        writeln!(out, "{}\n", super::table(&header).add_rows(points).trim_fmt())?;
    }
    super::warn(&config.warnings, language);
    let id = &config.gateway.id;
    let verdict = say!(
        language,
        "The configuration is valid. Gateway: {id}, links: {links}, devices: {devices}.",
        "配置有效。网关：{id}，链路：{links} 条，设备：{devices} 台。"
    );
    Ok(writeln!(out, "{verdict}")?)
}

/// Shows each register as it is resolved, since manuals disagree on where numbering starts.
fn points(config: &Config) -> Vec<[String; 5]> {
    let rows = config.links.iter().flat_map(|link| link.config.points());
    Vec::from_iter(rows.map(|PointRow { device, name, address, unit, is_writable }| {
        let access = if is_writable { "rw" } else { "r" };
        [device.id(), name, &address, unit.unwrap_or_default(), access].map(String::from)
    }))
}
