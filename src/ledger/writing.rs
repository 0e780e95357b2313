//! The configured devices as a ledger, with a row for each meter that a device has had.

use std::io::Write;

use metergate_core::settings::document::{self, Document};
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::metering_point;
use metergate_sheet::{Content, FileKind, Writer};
use metergate_text::{Language, say};

use super::columns::{COLUMNS, METER_KEYS, RATIO};
use super::nodes::section;

pub(crate) fn write(
    document: &Document,
    out: impl Write,
    kind: FileKind,
    language: Language,
) -> anyhow::Result<()> {
    let (columns, mut writer) =
        (COLUMNS.iter().filter(|it| it.key != RATIO), Writer::new(out, kind)?);
    let header =
        Vec::from_iter(columns.clone().map(|it| Content::Text(it.title.get(language).to_owned())));
    writer.begin_table(&say!(language, "Ledger", "台账"), &header)?;
    for field in section(document, "devices")? {
        let device = field.open_table()?;
        let meters = device.list("meters")?.into_iter().map(Field::open_table);
        let meters: Vec<Table<'_>> = meters.collect::<Result<_, _>>()?;
        for meter in meters.iter().chain(meters.is_empty().then_some(&device)) {
            let text = |key| match key {
                "id" => field.name().ok(),
                "from" => metering_point::local_time(meter.get(key)?)
                    .map(|it| it.strftime("%F %T").to_string()),
                "meter" => cell_text(meter.get(key).or(meter.get("number"))?),
                "values" => cell_text(meter.get(key).or(device.get(key))?),
                "ct" | "pt"
                    if meter.get(key).is_none()
                        && meters.iter().any(|it| it.get(key).is_some()) =>
                {
                    Some("1".to_owned())
                }
                _ if METER_KEYS.contains(&key) => cell_text(meter.get(key)?),
                _ => cell_text(device.get(key)?),
            };
            writer.add(&Vec::from_iter(
                columns.clone().map(|it| text(it.key).map_or(Content::Empty, Content::Text)),
            ))?;
        }
    }
    writer.finish()
}

pub(super) fn cell_text(field: Field<'_>) -> Option<String> {
    let parts: Option<Vec<_>> = match field.node.content {
        document::Content::List(_) => field.list().ok()?.into_iter().map(cell_text).collect(),
        document::Content::Table(_) => {
            let by_point = |it: Field<'_>| Some(format!("{}={}", it.key, cell_text(it)?));
            field.open_table().ok()?.fields().map(by_point).collect()
        }
        _ => return field.text().ok(),
    };
    Some(parts?.join("; ")).filter(|it| !it.is_empty())
}
