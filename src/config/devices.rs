//! `[devices.ID]` and `[terminals.ID]`: what they share, and which link each belongs to.

use std::collections::{HashMap, HashSet};

use metergate_core::protocol::Link;
use metergate_core::settings::field::{Field, Table, nearest};
use metergate_core::settings::{Result, metering_point};
use metergate_text::text;

use crate::drivers::PROTOCOLS;

const MAX_PARENTS: usize = 16;
const MAX_DEVICES: usize = 100_000;
const COMMON_KEYS: &[&str] =
    &["link", "address", "interval", "history", "horizon", "deadband", "max_silence"];
pub(super) fn read(root: &Table<'_>, gateway_id: &str, links: &mut [Link]) -> Result<()> {
    let mut ids = HashSet::from([gateway_id.to_owned()]);
    let mut claim = |field: Field<'_>| {
        if ids.len() > MAX_DEVICES {
            Err(field.error(text!("more than {MAX_DEVICES} devices", "设备超过 {MAX_DEVICES} 台")))
        } else if ids.insert(field.name()?) {
            Ok(())
        } else {
            Err(field.error(text!(
                "the gateway, a terminal or another device has this id too",
                "此编号与网关、终端或另一台设备重复"
            )))
        }
    };
    let places: HashMap<_, _> = links.iter().map(|link| link.name.clone()).zip(0..).collect();
    let entries = |key| Ok(root.read(key, Field::open_table)?.into_iter().flat_map(Table::fields));
    let keys = all_keys();
    let with_terminals = Vec::from_iter(PROTOCOLS.iter().filter(|it| !it.terminal_keys.is_empty()));
    let terminal_keys =
        Vec::from_iter(with_terminals.iter().flat_map(|it| it.terminal_keys).copied());
    for field in entries("terminals")? {
        claim(field)?;
        let table = field.table(&terminal_keys)?;
        let Some(added) = link_of(table, links, &places)?.config.add_terminal(table) else {
            let names = with_terminals.iter().flat_map(|it| it.variants).map(|it| it.name);
            let names = Vec::from_iter(names).join(" or ");
            return Err(table
                .require("link")?
                .refuse(text!("is not a {names} link", "不是 {names} 链路")));
        };
        added?;
    }
    for field in entries("devices")? {
        claim(field)?;
        add(field, &keys, links, &places)?;
    }
    let devices = Vec::from_iter(entries("devices")?);
    check_parents(&devices, &devices)?;
    links.iter_mut().for_each(Link::seal);
    Ok(())
}

/// Of any protocol's devices.
pub(crate) fn all_keys() -> Vec<&'static str> {
    let own_keys = PROTOCOLS.iter().flat_map(|it| it.device_keys);
    COMMON_KEYS.iter().chain(metering_point::KEYS).chain(own_keys).copied().collect()
}

/// `places` are those of the links, by name.
pub(crate) fn add(
    field: Field<'_>,
    keys: &[&str],
    links: &mut [Link],
    places: &HashMap<String, usize>,
) -> Result<()> {
    let mut link_keys = super::links::COMMON_KEYS.iter();
    if let Some(stray) = link_keys.find_map(|key| field.open_table().ok()?.get(key)) {
        return Err(stray.error(text!(
            "belongs under [links.NAME], not under a device",
            "应写在 [links.链路名] 下面，而不是设备下面"
        )));
    }
    let table = field.table(keys)?;
    let link = link_of(table, links, places)?;
    let own_keys = [COMMON_KEYS, metering_point::KEYS, link.protocol.device_keys].concat();
    table.only(&own_keys, link.protocol.device_noun.clone())?;
    if table.read("enabled", Field::flag)? != Some(false) {
        return link.config.add_device(table);
    }
    // It is checked on a link of its own, since another device may have its address by now.
    let mut scratch = super::links::read_again(link, field.document)?;
    scratch.add_device(table)?;
    link.disabled.extend(scratch.terminals().concat().into_iter().cloned());
    Ok(())
}

/// Those of `chosen` must be among `all`, and must not lead in a circle.
pub(crate) fn check_parents(chosen: &[Field<'_>], all: &[Field<'_>]) -> Result<()> {
    let by_id = all.iter().map(|it| Ok((it.name()?, it.open_table()?.get("parent"))));
    let parents = by_id.collect::<Result<HashMap<_, _>>>()?;
    for field in chosen {
        let Some(own) = field.open_table()?.get("parent") else { continue };
        let above = |parent: &Field<'_>| *parents.get(&parent.text().ok()?)?;
        if !parents.contains_key(&own.text()?) {
            return Err(own.refuse(text!("is not the id of a device", "不是已配置的设备编号")));
        } else if std::iter::successors(Some(own), above).nth(MAX_PARENTS).is_some() {
            return Err(own.refuse(text!(
                "leads in a circle, or through more than {MAX_PARENTS} parents",
                "构成循环，或上级超过 {MAX_PARENTS} 层"
            )));
        }
    }
    Ok(())
}

fn link_of<'a>(
    table: Table<'_>,
    links: &'a mut [Link],
    places: &HashMap<String, usize>,
) -> Result<&'a mut Link> {
    let field = table.require("link")?;
    let name = field.text()?;
    match places.get(&name) {
        Some(&index) => Ok(&mut links[index]),
        None => Err(match nearest(&name, links.iter().map(|link| link.name.as_str())) {
            Some(nearest) => field.refuse(text!(
                "is not a link; the nearest is `{nearest}`",
                "不是已配置的链路，最接近的是 `{nearest}`"
            )),
            None => field.refuse(text!(
                "is not a link: there is no [links.NAME] yet",
                "不是已配置的链路：还没有任何 [links.名称]"
            )),
        }),
    }
}
