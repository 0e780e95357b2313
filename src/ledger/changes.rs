//! What a ledger would change in the configuration.

use std::collections::BTreeSet;

use metergate_core::settings::document::Content;
use metergate_core::settings::field::Field;
use metergate_core::settings::metering_point::local_time;
use metergate_text::{Text, text};

use super::nodes::text_of;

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
            "values" => text!(" (past months change too)", "（以往月份也会随之改变）"),
            _ => Text::EMPTY,
        };
        (old != new).then(|| {
            text!("~ {id}: {key} {old} -> {new}{remark}", "~ {id}：{key} {old} -> {new}{remark}")
        })
    };
    let listed = meter_numbers(new);
    let has_past = tables[1].is_some_and(|it| it.get("meters").is_some());
    let dropped = meter_numbers(old).into_iter().filter(|it| has_past && !listed.contains(it));
    let warnings = dropped.map(|number| text!(
        "! {id}: the meter {number} is no longer listed, so what it has counted is not billed. Keep its row, with a date",
        "! {id}：台账中已没有表 {number}，它计量过的用量将不再计入。请保留它那一行，并填写安装日期"
    ));
    keys.into_iter().filter_map(change).chain(warnings).collect()
}

fn meter_numbers(device: Field<'_>) -> BTreeSet<String> {
    let entries = device.open_table().and_then(|it| it.list("meters")).unwrap_or_default();
    entries
        .into_iter()
        .filter_map(|it| text_of(it, "number"))
        .chain(text_of(device, "meter"))
        .collect()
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
