//! The catalog as it is written: in the file, and as JSON from PostgreSQL and Redis.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, ensure};
use metergate_telemetry::is_id;
use metergate_telemetry::points::covering;
use metergate_text::text;
use serde::Deserialize;

use super::Kind;
use crate::config::{Span, read_toml};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entries {
    #[serde(default)]
    pub(crate) models: BTreeMap<String, ModelEntry>,
    #[serde(default)]
    pub(crate) devices: BTreeMap<String, DeviceEntry>,
    #[serde(default)]
    pub(crate) gateways: BTreeMap<String, GatewayEntry>,
}

/// Its inventory supplies its devices.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GatewayEntry {
    pub(super) tenant: String,
    /// For those of its devices that have none of their own.
    pub(super) model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelEntry {
    #[serde(default)]
    pub(super) points: BTreeMap<String, PointEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PointEntry {
    #[serde(rename = "type")]
    pub(super) kind: Kind,
    pub(super) enabled: Option<bool>,
    pub(super) unit: Option<String>,
    pub(super) interval: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeviceEntry {
    /// For two tenants' devices of the same id, since a table's name must be unique.
    pub(super) id: Option<String>,
    pub(super) tenant: String,
    pub(super) gateway: String,
    pub(super) name: Option<String>,
    pub(super) groups: Option<Vec<String>>,
    /// A concentrator has events and commands, but no points.
    pub(super) model: Option<String>,
    #[serde(default)]
    pub(super) overrides: BTreeMap<String, Override>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Override {
    pub(super) enabled: Option<bool>,
    pub(super) unit: Option<String>,
    pub(super) interval: Option<Span>,
}

impl Entries {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let entries: Self = read_toml(path)?;
        entries.check().with_context(|| path.display().to_string())?;
        Ok(entries)
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = (&str, &DeviceEntry)> {
        self.devices.iter().map(|(key, device)| (device.id.as_deref().unwrap_or(key), device))
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            !self.devices.is_empty() || !self.gateways.is_empty(),
            text!(
                "it has no [gateways] and no [devices]",
                "其中既没有 [gateways]，也没有 [devices]"
            )
        );
        for (id, GatewayEntry { tenant, model }) in &self.gateways {
            check_ids([id, tenant])
                .and_then(|()| self.model(model))
                .with_context(|| text!("gateway {id:?}", "网关 {id:?}"))?;
        }
        for (model, entry) in &self.models {
            for point in entry.points.keys() {
                ensure!(
                    is_id(point) && point.trim() == point,
                    text!(
                        "model {model:?}: the name {point:?} must have 1 to 128 bytes, and no control character or space at either end",
                        "型号 {model:?}：点位名 {point:?} 须为 1 到 128 字节，不含控制字符，首尾不能有空格"
                    )
                );
            }
        }
        let mut seen = HashSet::new();
        for (id, device) in self.devices() {
            self.check_device(id, device).with_context(|| text!("device {id:?}", "设备 {id:?}"))?;
            ensure!(
                seen.insert((&device.tenant, id)),
                text!(
                    "tenant {tenant:?} has the device {id:?} twice",
                    "租户 {tenant:?} 的设备 {id:?} 重复",
                    tenant = device.tenant
                )
            );
        }
        Ok(())
    }

    fn check_device(&self, id: &str, device: &DeviceEntry) -> anyhow::Result<()> {
        check_ids([id, &device.tenant, &device.gateway])?;
        let (model, trust) = (self.model(&device.model)?, self.gateways.get(&device.gateway));
        ensure!(
            trust.is_none_or(|it| it.tenant == device.tenant),
            text!("its gateway is another tenant's", "它的网关属于另一个租户")
        );
        for (point, change) in &device.overrides {
            let is_known = |name| model.is_some_and(|model| model.points.contains_key(name));
            ensure!(
                trust.is_some() || change.enabled == Some(false) || covering(point).any(is_known),
                text!(
                    "its model has no point {point:?} to override",
                    "它的型号中没有点位 {point:?}，无法覆盖"
                )
            );
        }
        Ok(())
    }

    fn model(&self, name: &Option<String>) -> anyhow::Result<Option<&ModelEntry>> {
        name.as_ref()
            .map(|name| {
                self.models
                    .get(name)
                    .with_context(|| text!("there is no model {name:?}", "没有型号 {name:?}"))
            })
            .transpose()
    }

    /// Whether PostgreSQL needs its second migration to hold it.
    pub(super) fn has_later_keys(&self) -> bool {
        !self.gateways.is_empty()
            || self.devices.values().any(|it| it.name.is_some() || it.groups.is_some())
            || self.models.values().flat_map(|it| it.points.values()).any(|it| it.enabled.is_some())
    }
}

fn check_ids<const N: usize>(ids: [&str; N]) -> anyhow::Result<()> {
    for id in ids {
        ensure!(
            is_id(id) && !id.contains(':') && id.trim() == id,
            text!(
                "{id:?} must have 1 to 128 bytes, with no `:`, control character or space at either end",
                "{id:?} 须为 1 到 128 字节，不含 `:` 和控制字符，首尾不能有空格"
            )
        );
    }
    Ok(())
}
