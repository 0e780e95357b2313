use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::Format;
use crate::config::{Config, Device, ModbusDevice, Polling, Protocol};

pub(super) fn run(path: &Path, format: Format) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    let config = match Config::load(path) {
        Err(error) if format.json => {
            writeln!(out, "{}", json!({ "valid": false, "error": error.to_string() }))?;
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
        let header = language.pick(
            ["DEVICE", "POINT", "ON THE WIRE", "UNIT", "ACCESS"],
            ["设备", "点位", "报文地址", "单位", "读写"],
        );
        writeln!(out, "{}\n", super::table(&header).add_rows(points).trim_fmt())?;
    }
    super::warn(&config.warnings, language);
    let id = &config.gateway.id;
    let verdict = language.pick(
        format!("The configuration is valid. Gateway: {id}, links: {links}, devices: {devices}."),
        format!("配置有效。网关：{id}，链路：{links} 条，设备：{devices} 台。"),
    );
    Ok(writeln!(out, "{verdict}")?)
}

/// Shows each register as it is resolved, since manuals disagree on where numbering starts.
fn points(config: &Config) -> Vec<[String; 5]> {
    let row = |device: &Device, name: &str, address: String, unit: &Option<String>, writable| {
        let access = if writable { "rw" } else { "r" };
        [device.id(), name, &address, unit.as_deref().unwrap_or_default(), access].map(String::from)
    };
    let custom = |device, polling: &Polling| -> Vec<_> {
        polling
            .points
            .iter()
            .map(|it| row(device, &it.name, it.id.to_string(), &it.unit, false))
            .collect()
    };
    let mut rows = Vec::new();
    for link in &config.links {
        match &link.protocol {
            Protocol::Modbus(link) => {
                for ModbusDevice { device, points, .. } in
                    link.units.iter().flat_map(|it| &it.devices)
                {
                    rows.extend(points.iter().map(|it| {
                        row(device, &it.name, it.point.register.to_string(), &it.unit, it.writable)
                    }));
                }
            }
            Protocol::Dlt376(link) => {
                let meters = link.terminals.iter().flat_map(|terminal| &terminal.meters);
                rows.extend(meters.flat_map(|meter| custom(&meter.device, &meter.polling)));
            }
            Protocol::Sleepers(link) => {
                for (device, profile) in
                    link.devices.iter().filter_map(|it| Some((&it.device, it.profile.as_ref()?)))
                {
                    let reads =
                        profile.point_names().into_iter().map(|name| (name, "uplink", false));
                    let writes = profile.writable_names().map(|name| (name, "downlink", true));
                    rows.extend(reads.chain(writes).map(|(name, way, writable)| {
                        row(device, name, way.into(), &profile.unit(name).map(Into::into), writable)
                    }));
                }
            }
            Protocol::Dlt645(link) => {
                rows.extend(
                    link.meters.iter().flat_map(|meter| custom(&meter.device, &meter.polling)),
                );
            }
        }
    }
    rows
}
