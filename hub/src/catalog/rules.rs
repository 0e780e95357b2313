//! A model's points, merged with one device's overrides.

use super::Gateways;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use metergate_telemetry::points::covering;
use serde::Deserialize;

use super::entries::{DeviceEntry, ModelEntry};
use crate::config::Span;

const INTERVALS_MS: RangeInclusive<i64> = 1000..=86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    #[serde(alias = "float")]
    Double,
    #[serde(alias = "integer", alias = "int")]
    Long,
    #[serde(alias = "bool")]
    Boolean,
    #[serde(alias = "text")]
    String,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Double => "double",
            Self::Long => "long",
            Self::Boolean => "boolean",
            Self::String => "string",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// `None` takes a value as it comes, from a trusted gateway.
    pub(crate) kind: Option<Kind>,
    pub(crate) unit: Option<Arc<str>>,
    /// `None` is every sample.
    pub(crate) interval_ms: Option<i64>,
    pub(crate) is_enabled: bool,
}

impl Rule {
    pub(crate) const ANY: Self =
        Self { kind: None, unit: None, interval_ms: None, is_enabled: true };
}

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) by_name: HashMap<String, Rule>,
}

#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) groups: Option<Vec<String>>,
    pub(crate) tenant: String,
    pub(crate) gateway: String,
    pub(crate) rules: Arc<Rules>,
}

impl Rules {
    pub(super) fn of_model(name: &str, model: &ModelEntry) -> Self {
        let rules = model.points.iter().map(|(point, entry)| {
            let rule = Rule {
                kind: Some(entry.kind),
                unit: entry.unit.as_deref().map(Arc::from),
                interval_ms: entry.interval.and_then(|span| interval(span, "model", name, point)),
                is_enabled: entry.enabled.unwrap_or(true),
            };
            (point.clone(), rule)
        });
        Self { by_name: rules.collect() }
    }

    pub(crate) fn find(&self, point: &str) -> Option<&Rule> {
        covering(point).find_map(|name| self.by_name.get(name))
    }
}

impl Device {
    pub(super) fn new(
        id: &str,
        entry: &DeviceEntry,
        model: Option<Arc<Rules>>,
        gateways: &Gateways,
    ) -> Self {
        let mut rules = model
            .or_else(|| gateways.trust(&entry.tenant, &entry.gateway).cloned())
            .unwrap_or_default();
        if !entry.overrides.is_empty() {
            let mut by_name = rules.by_name.clone();
            // A form's own override goes on top of its point's.
            let mut overrides = Vec::from_iter(&entry.overrides);
            overrides.sort_by_key(|(point, _)| point.len());
            for (point, change) in overrides {
                let mut rule =
                    covering(point).find_map(|it| by_name.get(it)).cloned().unwrap_or(Rule::ANY);
                rule.is_enabled = change.enabled.unwrap_or(rule.is_enabled);
                rule.unit = change.unit.as_deref().map(Arc::from).or(rule.unit);
                if let Some(span) = change.interval {
                    rule.interval_ms = interval(span, "device", id, point);
                }
                by_name.insert(point.clone(), rule);
            }
            rules = Arc::new(Rules { by_name });
        }
        Self {
            id: id.to_owned(),
            name: entry.name.clone(),
            groups: entry.groups.clone(),
            tenant: entry.tenant.clone(),
            gateway: entry.gateway.clone(),
            rules,
        }
    }
}

fn interval(span: Span, owner: &str, name: &str, point: &str) -> Option<i64> {
    let fit = Some(span.millis()).filter(|ms| INTERVALS_MS.contains(ms));
    if fit.is_none() {
        tracing::warn!(
            "{owner} {name:?}, point {point:?}: the interval {} is outside 1s to 1d, so every sample is stored",
            humantime::format_duration(span.0)
        );
    }
    fit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_covers_its_tariff_and_frozen_forms_and_no_others() {
        let covers = |point| covering(point).any(|name| name == "energy_import");
        for point in ["energy_import_t4", "day_end_energy_import", "curve_energy_import_t12"] {
            assert!(covers(point), "{point}");
        }
        for point in ["energy_import_t", "energy_import_time", "curve_interval_energy_import"] {
            assert!(!covers(point), "{point}");
        }
    }
}
