//! Whether the ledger's devices can stand beside those that stay.

use std::collections::HashMap;

use metergate_core::protocol::Link;
use metergate_core::settings::Result;
use metergate_core::settings::document::Document;
use metergate_core::settings::field::Field;
use metergate_text::{Text, text};

use super::nodes::{last_meter, section, text_of};
use crate::config::devices;

/// By the configuration's own rules, whose errors then name the ledger's rows. `links` have no devices yet.
pub(super) fn as_configuration(
    document: &Document,
    links: &mut [Link],
    kept: &[Field<'_>],
    new: &[Field<'_>],
) -> Result<Vec<Text>> {
    let places: HashMap<_, _> = links.iter().map(|link| link.name.clone()).zip(0..).collect();
    let (keys, all) = (devices::all_keys(), [kept, new].concat());
    let gateway = text_of(document.root().open_table()?.require("gateway")?, "id");
    let terminals = section(document, "terminals")?.into_iter().filter_map(|it| it.name().ok());
    let taken = Vec::from_iter(terminals.chain(gateway));
    let mut problems = Vec::new();
    for field in &all {
        problems.extend(match field.name() {
            Ok(id) if taken.contains(&id) => Some(field.error(text!(
                "the gateway or a terminal has this id too",
                "此编号与网关或终端重复"
            ))),
            _ => devices::add(*field, &keys, links, &places).err(),
        });
    }
    if problems.is_empty() {
        problems.extend(devices::check_parents(&all, &all).err());
    }
    Ok(problems.into_iter().map(|it| it.0).collect())
}

/// Two devices may share an address only if the configuration has them so already.
pub(super) fn duplicates(
    links: &[Link],
    old: &HashMap<String, Field<'_>>,
    kept: &[Field<'_>],
    new: &[Field<'_>],
) -> Vec<Text> {
    let (mut addresses, mut numbers, mut problems) = (HashMap::new(), HashMap::new(), Vec::new());
    let is_unmoved = |it: Field<'_>| {
        it.name()
            .ok()
            .and_then(|id| old.get(&id))
            .is_some_and(|old| whereabouts(links, *old) == whereabouts(links, it))
    };
    let enabled =
        kept.iter().chain(new).filter(|it| text_of(**it, "enabled").as_deref() != Some("false"));
    for &field in enabled {
        let other = text_of(field, "address")
            .and_then(|_| addresses.insert(whereabouts(links, field), field));
        if let Some(other) = other.filter(|other| !is_unmoved(*other) || !is_unmoved(field)) {
            let (id, place) = (other.key, &other.node.place);
            problems.push(
                field
                    .error(text!(
                        "has the same address as {id} ({place})",
                        "与 {id}（{place}）的地址重复"
                    ))
                    .0,
            );
        }
        let (meter, key) = last_meter(field);
        if let Some(other) =
            text_of(meter, key).and_then(|it| numbers.insert(without_padding(&it), field))
        {
            let (id, place) = (other.key, &other.node.place);
            problems.push(
                field
                    .error(text!(
                        "has the same meter number as {id} ({place})",
                        "与 {id}（{place}）的表号重复"
                    ))
                    .0,
            );
        }
    }
    problems
}

/// Its link, its address, and what tells it from the other devices there.
pub(super) fn whereabouts(links: &[Link], device: Field<'_>) -> [String; 3] {
    let (meter, number_key) = last_meter(device);
    whereabouts_of(links, |key| {
        if key == "meter" { text_of(meter, number_key) } else { text_of(device, key) }
    })
}

pub(super) fn whereabouts_of(links: &[Link], get: impl Fn(&str) -> Option<String>) -> [String; 3] {
    let address = get("address").unwrap_or_default();
    let place = match place_key(links, get("link").as_deref()) {
        "pn" => get("pn").unwrap_or("1".to_owned()),
        key => get(key).unwrap_or(address.clone()),
    };
    [get("link").unwrap_or_default(), address, place].map(|it| without_padding(&it))
}

/// The key that tells the devices at one address of this link apart.
pub(super) fn place_key(links: &[Link], name: Option<&str>) -> &'static str {
    let link = links.iter().find(|link| Some(link.name.as_str()) == name);
    if link.is_some_and(|it| it.config.tells_devices_by_meter()) { "meter" } else { "pn" }
}

fn without_padding(text: &str) -> String {
    text.trim_start_matches('0').to_owned()
}
