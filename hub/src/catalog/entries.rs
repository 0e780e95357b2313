//! The catalog as it is written: in the file, and as JSON from PostgreSQL and Redis.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, ensure};
use metergate_telemetry::is_id;
use metergate_telemetry::points::covering;
use serde::Deserialize;

use super::Kind;
use crate::config::{Span, read_toml};

const ID_RULE: &str = "1 to 128 bytes, with no `:`, control character or space at either end";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entries {
    #[serde(default)]
    pub(crate) models: BTreeMap<String, ModelEntry>,
    #[serde(default)]
    pub(crate) devices: BTreeMap<String, DeviceEntry>,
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
        ensure!(!self.devices.is_empty(), "it has no [devices]");
        let mut first_use = HashMap::new();
        for (model, entry) in &self.models {
            for (point, PointEntry { kind, .. }) in &entry.points {
                ensure!(
                    is_id(point) && point.trim() == point,
                    "model {model:?}: the name {point:?} must have 1 to 128 bytes, and no control character or space at either end"
                );
                let (first, first_kind) = *first_use.entry(point).or_insert((model, kind));
                if first_kind != kind {
                    tracing::warn!(
                        "the point {point:?} has one type in model {first:?} and another in {model:?}: InfluxDB will refuse one of them"
                    );
                }
            }
        }
        let mut seen = HashSet::new();
        for (id, device) in self.devices() {
            self.check_device(id, device).with_context(|| format!("device {id:?}"))?;
            ensure!(
                seen.insert((&device.tenant, id)),
                "tenant {:?} has the device {id:?} twice",
                device.tenant
            );
        }
        Ok(())
    }

    fn check_device(&self, id: &str, device: &DeviceEntry) -> anyhow::Result<()> {
        for id in [id, &device.tenant, &device.gateway] {
            ensure!(
                is_id(id) && !id.contains(':') && id.trim() == id,
                "{id:?} must have {ID_RULE}"
            );
        }
        let model = device.model.as_ref().map(|model| {
            self.models.get(model).with_context(|| format!("there is no model {model:?}"))
        });
        let model = model.transpose()?;
        for point in device.overrides.keys() {
            let is_known = |name| model.is_some_and(|model| model.points.contains_key(name));
            ensure!(covering(point).any(is_known), "its model has no point {point:?} to override");
        }
        Ok(())
    }
}
