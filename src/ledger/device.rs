//! One device's table, from its rows. It keeps the keys that the sheet has no column for.

use metergate_core::protocol::Link;
use metergate_core::settings::document::{Content, Node, Place};
use metergate_core::settings::field::Field;
use metergate_core::settings::metering_point::parse_ratio;
use metergate_sheet::keyword;
use metergate_telemetry::Number;
use metergate_text::{Text, text};

use super::columns::{METER_KEYS, RATIO};
use super::lines::Line;
use super::nodes::{Entries, escaped, last_meter, text_of};
use super::writing::cell_text;
use crate::drivers::built_in_profiles;

const DEVICE_KEYS: [&str; 10] = [
    "name",
    "groups",
    "link",
    "address",
    "pn",
    "profile",
    "parent",
    "enabled",
    "values",
    "max_power",
];

/// Fills in what a row implies, and drops what its link has no use for.
pub(super) fn complete(line: &mut Line, link: Option<&Link>) -> Result<(), Text> {
    if let Some(link) = link {
        line.cells.retain(|key, _| *key != "profile" || link.protocol.device_keys.contains(key));
        line.cells.insert("link", Some(link.name.clone()));
        if line.get("address").is_none() && link.config.addresses_by_meter_number() {
            line.cells.insert("address", line.get("meter").map(str::to_owned));
        }
    }
    if let Some(Some(model)) = line.cells.get_mut("profile") {
        let wanted = keyword(model);
        let is_it = |name: &&str| {
            [*name, name.split_once('-').map_or(*name, |it| it.1)]
                .iter()
                .any(|it| keyword(it) == wanted)
        };
        *model =
            built_in_profiles().map(|it| it.1).find(is_it).map_or(model.clone(), str::to_owned);
    }
    let Some(ratio) = line.cells.remove(RATIO) else { return Ok(()) };
    let factors = ["ct", "pt"].map(|key| line.get(key).map(parse_ratio));
    if factors == [None; 2] {
        line.cells.extend([("ct", ratio), ("pt", None)]);
    } else if let Some(ratio) = ratio {
        let product = factors
            .into_iter()
            .flatten()
            .try_fold(Number::integer(1), |all, it| all.checked_mul(it?));
        if let Some(product) = product
            .map(Number::plain)
            .filter(|it| parse_ratio(&ratio).map(Number::plain) != Some(*it))
        {
            return Err(text!(
                "its ratio is {ratio}, but CT times PT is {product}",
                "倍率为 {ratio}，但电流变比乘电压变比为 {product}"
            ));
        }
    }
    Ok(())
}

/// `lines` are oldest first, and `old` is the device as it is configured.
pub(super) fn build(file: &str, lines: &[Line], old: Option<Field<'_>>) -> Result<Node, Text> {
    let last = lines.last().expect("a device has a row");
    let mut entries = match old.map(|it| &it.node.content) {
        Some(Content::Table(entries)) => entries.clone(),
        _ => Entries::new(),
    };
    for key in DEVICE_KEYS.into_iter().filter(|key| last.cells.contains_key(key)) {
        let (line, text) = lines
            .iter()
            .rev()
            .find_map(|it| Some((it, Some(it.get(key)?))))
            .unwrap_or((last, None));
        let text = text.filter(|text| (key, *text) != ("enabled", "true"));
        let is_same =
            old.and_then(|old| cell_text(old.open_table().ok()?.get(key)?)).as_deref() == text;
        if !is_same {
            set(&mut entries, key, text.map(|text| node(Place::new(file, line.row), key, text)));
        }
    }
    let has_past = old.is_some_and(|old| last_meter(old).1 == "number");
    if lines.iter().any(|line| line.get("from").is_some()) || lines.len() > 1 {
        lines.windows(2).try_for_each(|pair| check_succession(&pair[0], &pair[1]))?;
        let has_own_values = lines.iter().any(|line| line.get("values") != last.get("values"));
        if has_own_values {
            set(&mut entries, "values", None);
        }
        let meters =
            lines.iter().map(|line| meter(file, line, has_own_values)).collect::<Result<_, _>>()?;
        ["meter", "ct", "pt"].into_iter().for_each(|key| set(&mut entries, key, None));
        set(
            &mut entries,
            "meters",
            Some(Node { place: Place::new(file, last.row), content: Content::List(meters) }),
        );
    } else if last.get("opening").or(last.get("closing")).is_some() {
        return Err(needs_a_date(last));
    } else if let Some((entry, number_key)) = old.filter(|_| has_past).map(last_meter) {
        let differs = |(key, own): (&str, &str)| {
            let (ours, theirs) = (last.get(key).map(str::to_owned), text_of(entry, own));
            let value =
                |text: &Option<String>| text.as_deref().and_then(parse_ratio).map(Number::plain);
            last.cells.contains_key(key)
                && ours != theirs
                && (key == "meter" || value(&ours) != value(&theirs))
        };
        if [("meter", number_key), ("ct", "ct"), ("pt", "pt")].into_iter().any(differs) {
            return Err(last.problem(text!(
                "the device has dated meters, so a change needs a row of its own with a date: start from the sheet that `metergate ledger` writes",
                "此设备有带日期的换表记录，变更须另起一行并填写安装日期：请在 `metergate ledger` 导出的表格上修改"
            )));
        }
    } else {
        for key in ["meter", "ct", "pt"].into_iter().filter(|key| last.cells.contains_key(key)) {
            if old.and_then(|old| text_of(old, key)).as_deref() != last.get(key) {
                set(
                    &mut entries,
                    key,
                    last.get(key).map(|text| node(Place::new(file, last.row), key, text)),
                );
            }
        }
    }
    Ok(Node { place: Place::new(file, last.row), content: Content::Table(entries) })
}

/// Whether two rows with one id can be one device before and after a change.
fn check_succession(old: &Line, new: &Line) -> Result<(), Text> {
    let differs = |key| old.get(key).zip(new.get(key)).is_some_and(|(old, new)| old != new);
    let has_moved = differs("address") && new.get("address") != new.get("meter");
    let row = old.row;
    if old.get("closing").is_none() && (differs("name") || has_moved) {
        Err(new.problem(text!(
            "it has the id or the address of row {row}, but looks like another device: correct one of them, or give the old meter's Closing",
            "与第 {row} 行的设备编号或地址相同，但像是另一台设备：请改正其中一行，或填写旧表的拆表示数"
        )))
    } else if ["ct", "pt"]
        .iter()
        .any(|key| old.get(key).is_some_and(|it| it != "1") && new.get(key).is_none())
    {
        Err(new.problem(text!(
            "it lacks a ratio that row {row} has: write it again, or write 1 if there is no transformer now",
            "缺少第 {row} 行填写的变比：请再填一次；如已没有互感器，请填 1"
        )))
    } else {
        Ok(())
    }
}

fn meter(file: &str, line: &Line, with_values: bool) -> Result<Node, Text> {
    let place = Place::new(file, line.row);
    line.get("from").ok_or_else(|| needs_a_date(line))?;
    let entry = |key: &str| {
        Some((key.replace("meter", "number"), node(place.clone(), key, line.get(key)?)))
    };
    let content = Content::Table(
        METER_KEYS.into_iter().chain(with_values.then_some("values")).filter_map(entry).collect(),
    );
    Ok(Node { place, content })
}

fn needs_a_date(line: &Line) -> Text {
    line.problem(text!(
        "it needs a date under From, since it has a reading, or shares its device's id with another row",
        "须填写安装日期，因为此行有装表或拆表示数，或与另一行的设备编号相同"
    ))
}

fn set(entries: &mut Entries, key: &str, node: Option<Node>) {
    match (entries.iter().position(|it| it.0 == key), node) {
        (Some(at), Some(node)) => entries[at].1 = node,
        (Some(at), None) => drop(entries.remove(at)),
        (None, node) => entries.extend(node.map(|node| (key.to_owned(), node))),
    }
}

fn node(place: Place, key: &str, text: &str) -> Node {
    let parts = |separators: &'static [char]| {
        text.split(separators).map(str::trim).filter(|it| !it.is_empty())
    };
    let is_plain_number =
        text.len() < 10 && text.parse::<Number>().is_ok_and(|it| it.to_string() == text);
    let content = match key {
        "groups" => Content::List(
            parts(&[',', ';', '，', '；', '、']).map(|it| node(place.clone(), "", it)).collect(),
        ),
        "opening" | "closing" if text.contains('=') => {
            Content::Table(Vec::from_iter(parts(&[';']).map(|part| {
                let (point, value) = part.split_once('=').unwrap_or((part, ""));
                (point.trim().to_owned(), node(place.clone(), key, value.trim()))
            })))
        }
        "enabled" if text == "false" => Content::Literal(text.to_owned()),
        "address" | "pn" | "ct" | "pt" | "max_power" | "opening" | "closing" if is_plain_number => {
            Content::Literal(text.to_owned())
        }
        _ => Content::Text(escaped(text)),
    };
    Node { place, content }
}
