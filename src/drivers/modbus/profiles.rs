//! The built-in meters.

use metergate_core::settings::Result;
use metergate_core::settings::document::{Document, Node};

use super::points::{self, NamedPoint};

macro_rules! profiles {
    ($($name:literal)+) => {
        &[$(($name, include_str!(concat!("../../../config/profiles/", $name, ".toml")))),+]
    };
}

pub(in crate::drivers) const BUILT_IN_PROFILES: &[(&str, &str)] = profiles! {
    "abb-b21" "abb-b23"
    "acrel-adl3000-e" "acrel-adl400" "acrel-adw300"
    "chint-ddsu666" "chint-dtsu666" "chint-dtsu666-101e"
    "eastron-sdm120" "eastron-sdm230" "eastron-sdm630" "eastron-sdm72-v2"
    "gavazzi-em111" "gavazzi-em24" "gavazzi-em24-e1" "gavazzi-em340"
    "janitza-b23" "janitza-umg96rm"
    "schneider-iem3000" "schneider-pm3200" "schneider-pm5000"
    "siemens-pac1600" "siemens-pac2200" "siemens-pac3200"
};

/// By each one's name, in the standard units.
pub(super) fn built_in_points() -> Vec<(&'static str, Vec<NamedPoint>)> {
    let each = BUILT_IN_PROFILES.iter();
    each.filter_map(|(name, text)| Some((*name, read(name, text).ok()?))).collect()
}

fn read(name: &str, text: &str) -> Result<Vec<NamedPoint>> {
    let document = Document::of(Node::parse(name, text)?);
    let table = document.root().open_table()?;
    let no_value = table.read("no_value", points::no_value)?.unwrap_or_default();
    let points = table.list("points")?.into_iter().map(|it| NamedPoint::read(it, &no_value));
    let mut points = points.collect::<Result<Vec<_>>>()?;
    points.retain_mut(|point| point.convert_to_standard_unit().is_ok());
    Ok(points)
}
