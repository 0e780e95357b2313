//! Which field holds a point's value.
//!
//! A field has one type for all tenants. So it is named after the point while its type fits, and
//! otherwise also after the type, as in `volume:float`.

use std::collections::HashMap;

use metergate_telemetry::Value;

use super::lines::BACKSLASH;
use crate::record::Point;

/// A point of such a name is stored as `<name>_value`.
pub(super) const TAKEN_NAMES: &[&str] = &[
    "_field",
    "_measurement",
    "assumed",
    "clock",
    "ct",
    "deviceId",
    "exact",
    "gatewayId",
    "ingestTs",
    "meterId",
    "point",
    "pt",
    "readTs",
    "runId",
    "seq",
    "tenantId",
    "time",
    "timeFrom",
    "unit",
];
const TYPES: [&str; 4] = ["float", "integer", "boolean", "string"];

/// Each field's type. It is empty for one whose type differs between shards.
#[derive(Default)]
pub(super) struct Fields(HashMap<String, String>);

impl Fields {
    pub(super) fn new(found: impl Iterator<Item = (String, String)>) -> Self {
        let mut types = HashMap::new();
        for (name, kind) in found {
            types.entry(name).and_modify(String::clear).or_insert(kind);
        }
        Self(types)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn choose(&mut self, point: &Point) -> String {
        let kind = match point.value {
            Value::Number(_) => TYPES[usize::from(point.is_long)],
            Value::Bool(_) => TYPES[2],
            Value::Text(_) => TYPES[3],
        };
        let name = plain_name(&point.name);
        // A name with a colon could be another point's second choice.
        let fits = !name.contains(':')
            && self.0.entry(name.clone()).or_insert_with(|| kind.to_owned()) == kind;
        if fits { name } else { format!("{name}:{kind}") }
    }

    pub(super) fn is_long(&self, field: &str) -> bool {
        field.ends_with(":integer") || self.0.get(field).is_some_and(|it| it == "integer")
    }
}

fn plain_name(point: &str) -> String {
    let suffix = if TAKEN_NAMES.contains(&point) { "_value" } else { "" };
    point.replace('\\', BACKSLASH) + suffix
}

/// Those that may hold the point. A row that has several was written again after a change of type.
pub(super) fn candidates(point: &str) -> Vec<String> {
    let name = plain_name(point);
    TYPES.iter().map(|kind| format!("{name}:{kind}")).chain([name.clone()]).collect()
}

/// What a query for these points selects.
pub(super) fn columns(points: &[String]) -> String {
    let common = TAKEN_NAMES
        .iter()
        .filter(|it| !it.starts_with('_') && **it != "time")
        .map(|it| it.to_string());
    let mut names = Vec::from_iter(common.chain(points.iter().flat_map(|it| candidates(it))));
    names.sort();
    names.dedup();
    Vec::from_iter(names.iter().map(|it| format!("\"{}\"", it.replace('"', "\\\"")))).join(",")
}
