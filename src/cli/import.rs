//! `import` and `profiles`: profiles from point tables, and those that are built in.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use metergate_modbus::Table;
use metergate_point_table::{Encoding, MAX_FILE_BYTES, Problems};
use metergate_text::{Text, say, text};
use serde_json::json;

use super::{FAILED, Format, LanguageOption, printable};
use crate::drivers::built_in_profiles;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A CSV or xlsx file with the columns name, register, type, order, scale and unit
    file: PathBuf,
    /// Of a CSV file. Excel on a Chinese Windows saves gbk
    #[arg(long, default_value = "utf-8", ignore_case = true,
        value_parser = PossibleValuesParser::new(["utf-8", "gbk"]).map(|name| {
            if name.eq_ignore_ascii_case("gbk") { Encoding::Gbk } else { Encoding::Utf8 }
        }))]
    encoding: Encoding,
    /// Of a workbook, if more than one has a table
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// For rows that do not say which function reads them
    #[arg(long, value_name = "CODE", value_parser = PossibleValuesParser::new(["03", "04", "3", "4"])
        .map(|code| if code.ends_with('3') { Table::Holding } else { Table::Input }))]
    function: Option<Table>,
    #[command(flatten)]
    language_option: LanguageOption,
}

pub(super) fn run(config: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let Options { file, encoding, sheet, function, language_option } = options;
    let (language, mut bytes) = (language_option.or_configured(config), Vec::new());
    File::open(&file)
        .and_then(|it| it.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| text!("cannot read {file}", "无法读取 {file}", file = file.display()))?;

    let options = metergate_point_table::Options { encoding, sheet, function };
    let tell = |kind: String, lines: &[Text]| {
        lines.iter().for_each(|line| eprintln!("{kind}{}", printable(line.get(language))));
    };
    match metergate_point_table::import(&bytes, &options) {
        Ok(imported) => {
            tell(say!(language, "note: ", "提示："), &imported.notes);
            write!(std::io::stdout(), "{}", imported.profile)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(Problems(problems)) => {
            tell(say!(language, "error: ", "错误："), &problems);
            Ok(FAILED.into())
        }
    }
}

pub(super) fn profiles(config: &Path, name: Option<&str>, format: Format) -> anyhow::Result<()> {
    let (mut out, language) = (std::io::stdout(), super::configured_language(config));
    let mut wanted: Vec<_> = built_in_profiles().collect();
    wanted.retain(|(_, known, _)| name.is_none_or(|name| name == *known));
    let about =
        |text: &'static str| text.lines().next().unwrap_or_default().trim_matches(['#', ' ']);
    match (name, wanted.as_slice()) {
        (Some(name), []) => {
            anyhow::bail!(text!(
                "{name} is not a built-in profile: see `metergate profiles`",
                "{name} 不是内置 profile，可用 `metergate profiles` 查看",
                name = printable(name)
            ))
        }
        _ if format.json => {
            let each = wanted.iter().map(|(kind, name, text)| {
                json!({ "name": name, "kind": kind, "about": about(text), "toml": text })
            });
            writeln!(out, "{}", json!({ "profiles": Vec::from_iter(each) }))?;
        }
        (Some(_), [(.., text), ..]) => write!(out, "{text}")?,
        (None, _) => {
            let header = say!(language, "PROFILE\tKIND\tABOUT", "设备模板\t类型\t说明");
            let rows = wanted.iter().map(|(kind, name, text)| [*name, *kind, about(text)]);
            writeln!(out, "{}", super::table(&header).add_rows(rows).trim_fmt())?;
        }
    }
    Ok(())
}
