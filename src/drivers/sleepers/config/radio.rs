//! `lorawan-udp`.

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Listener, Result};
use metergate_lorawan::{Credentials, Device, Plan, Region};
use metergate_text::{Text, text};

use super::{Network, secret};

pub(super) const KEYS: &[&str] = &["region", "channels"];
const ABP_KEYS: &[&str] = &["dev_addr", "nwk_s_key", "app_s_key", "allow_counter_reset"];

pub(crate) struct Radio {
    pub(crate) listener: Listener,
    pub(crate) plan: Plan,
}

pub(crate) struct RadioKeys {
    pub(crate) device: Device,
    /// What its session is kept under.
    pub(crate) session_name: String,
    /// When it changes, the join nonces that the device has used are forgotten.
    pub(crate) factory_resets: u16,
}

pub(super) fn read(table: Table<'_>) -> Result<Network> {
    table.only(
        &[KEYS, &["protocol", "listen", "allow", "timeout"]].concat(),
        text!("lorawan-udp", " lorawan-udp 链路"),
    )?;
    let region: Region = table.require("region")?.parse()?;
    let channels = table.read("channels", Field::text)?;
    let plan = Plan::new(region, channels.as_deref());
    let plan =
        plan.map_err(|error| table.get("channels").unwrap_or(table.field).refuse(Text::of(error)))?;
    Ok(Network::Radio(Radio { listener: Listener::read(table)?, plan }))
}

pub(super) fn keys(table: Table<'_>) -> Result<RadioKeys> {
    let credentials = match table.get("app_key") {
        Some(app_key) => {
            table.forbid(ABP_KEYS, text!("a device with `app_key`", "设置了 `app_key` 的设备"))?;
            Credentials::Otaa { app_key: secret(app_key)? }
        }
        None if table.get("dev_addr").is_none() => {
            return Err(table.field.error(text!(
                "needs `app_key`, or `dev_addr`, `nwk_s_key` and `app_s_key`",
                "须设置 `app_key`，或同时设置 `dev_addr`、`nwk_s_key` 和 `app_s_key`"
            )));
        }
        None => {
            table.forbid(
                &["factory_resets"],
                text!("a device that does not join", "无需入网（ABP）的设备"),
            )?;
            Credentials::Abp {
                dev_addr: table.require("dev_addr")?.parse()?,
                nwk_s_key: secret(table.require("nwk_s_key")?)?,
                app_s_key: secret(table.require("app_s_key")?)?,
                allow_counter_reset: table
                    .read("allow_counter_reset", Field::flag)?
                    .unwrap_or(false),
            }
        }
    };
    let device = Device { dev_eui: table.require("address")?.parse()?, credentials };
    // With fixed keys the DevEUI is a mere label, and the counters belong to the keys.
    let session_name = match table.read("nwk_s_key", Field::text)? {
        Some(key) => {
            let digits = key
                .to_lowercase()
                .replace("0x", "")
                .replace(|it: char| !it.is_ascii_hexdigit(), "");
            format!("{}/{:08x}", device.dev_addr(), crc32fast::hash(digits.as_bytes()))
        }
        None => device.dev_eui.to_string(),
    };
    Ok(RadioKeys {
        device,
        session_name,
        factory_resets: table.read("factory_resets", |it| it.integer(0..=u16::MAX))?.unwrap_or(0),
    })
}
