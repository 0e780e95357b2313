//! Parts of the configuration's tree, as they are written and as they resolve.

use metergate_core::settings::Result;
use metergate_core::settings::document::{Content, Document, Node};
use metergate_core::settings::field::{Field, Table};

/// As a table has them.
pub(super) type Entries = Vec<(String, Node)>;

pub(super) fn section<'a>(document: &'a Document, name: &str) -> Result<Vec<Field<'a>>> {
    let table = document.root().open_table()?.read(name, Field::open_table)?;
    Ok(table.into_iter().flat_map(Table::fields).collect())
}

/// With its variables' values.
pub(super) fn text_of(field: Field<'_>, key: &str) -> Option<String> {
    field.open_table().ok()?.get(key)?.text().ok()
}

/// The entry of `meters` that holds now, or else the device itself, with the key of its number.
pub(super) fn last_meter(device: Field<'_>) -> (Field<'_>, &'static str) {
    let last = || device.open_table().ok()?.list("meters").ok()?.pop();
    last().map_or((device, "meter"), |entry| (entry, "number"))
}

/// Text from a sheet must not name a variable.
pub(super) fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

pub(super) fn to_toml(node: &Node) -> String {
    match &node.content {
        Content::Literal(text) => text.clone(),
        Content::Text(text) => string(text),
        Content::List(items) if items.iter().any(|it| matches!(it.content, Content::Table(_))) => {
            format!(
                "[\n{}]",
                String::from_iter(items.iter().map(|it| format!("  {},\n", to_toml(it))))
            )
        }
        Content::List(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(to_toml)).join(", "))
        }
        Content::Table(entries) => {
            format!("{{ {} }}", Vec::from_iter(entries.iter().map(assignment)).join(", "))
        }
    }
}

pub(super) fn assignment((name, node): &(String, Node)) -> String {
    format!("{} = {}", key(name), to_toml(node))
}

pub(super) fn key(name: &str) -> String {
    let is_bare = !name.is_empty()
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    if is_bare { name.to_owned() } else { string(name) }
}

/// A JSON string is a TOML string too, but for DEL.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007F")
}
