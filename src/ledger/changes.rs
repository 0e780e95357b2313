//! What a ledger would change in the configuration.

use std::collections::BTreeSet;

use metergate_core::settings::document::Content;
use metergate_core::settings::field::Field;
use metergate_core::settings::metering_point::local_time;
use metergate_text::{Text, text};

/// A line for each key that differs.
pub(super) fn between(id: &str, old: Field<'_>, new: Field<'_>) -> Vec<Text> {
    let tables = [old, new].map(|it| it.open_table().ok());
    let keys =
        BTreeSet::from_iter(tables.iter().flatten().flat_map(|it| it.fields()).map(|it| it.key));
    let change = |key: &str| {
        let [old, new] =
            tables.map(|table| table.and_then(|it| it.get(key)).map_or("-".to_owned(), shown));
        let remark = match key {
            "meter" | "ct" | "pt" if old != "-" && new != "-" => text!(
                " (with no date and no readings, the report cannot bill the period of the change)",
                "（未填写安装日期和装拆示数，变更所在周期的用量将无法计算）"
            ),
            _ => Text::EMPTY,
        };
        (old != new).then(|| {
            text!("~ {id}: {key} {old} -> {new}{remark}", "~ {id}：{key} {old} -> {new}{remark}")
        })
    };
    keys.into_iter().filter_map(change).collect()
}

/// The same however it is spelt. Variables are shown by name.
fn shown(field: Field<'_>) -> String {
    match &field.node.content {
        Content::Text(_) | Content::Literal(_)
            if field.key == "from"
                && let Some(time) = local_time(field) =>
        {
            time.to_string()
        }
        Content::Text(text) | Content::Literal(text) => text.clone(),
        Content::List(_) => format!(
            "[{}]",
            Vec::from_iter(field.list().into_iter().flatten().map(shown)).join(", ")
        ),
        Content::Table(_) => {
            let fields = field.open_table().into_iter().flat_map(|it| it.fields());
            let entries = BTreeSet::from_iter(fields.map(|it| format!("{} {}", it.key, shown(it))));
            format!("({})", Vec::from_iter(entries).join(", "))
        }
    }
}
