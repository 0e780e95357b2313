//! `import` and `profiles`: profiles from point tables, and those that are built in.

mod table_options;
mod verify;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use metergate_point_table::Problems;
use metergate_sheet::{Encoding, MAX_FILE_BYTES};
use metergate_text::{Language, Text, say, text};
use serde_json::json;

use self::table_options::TableOptions;
use super::{FAILED, Format, printable};
use crate::drivers::built_in_profiles;
use crate::ledger;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A CSV or xlsx file with the columns name, register, type, order, scale and unit
    /// zh: 点表文件（CSV 或 xlsx），含名称、寄存器地址、数据类型、字节序、系数和单位各列
    #[arg(required_unless_present = "devices")]
    file: Option<PathBuf>,
    /// A ledger of meters, as CSV or xlsx, to turn into devices
    /// zh: 表计台账（CSV 或 xlsx），转换为设备配置
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "verify", "TableOptions"])]
    devices: Option<PathBuf>,
    /// Write the ledger's devices to this file, which the configuration includes
    /// zh: 把台账中的设备写入这个文件，供主配置用 include 引入
    #[arg(long, short, value_name = "FILE", requires = "devices", conflicts_with = "file")]
    output: Option<PathBuf>,
    /// Of a CSV file: gbk from a Chinese Excel or WPS, windows-1252 from a Western one, or another
    /// zh: CSV 文件的编码：中文版 Excel 或 WPS 保存的用 gbk，西文版的用 windows-1252，也可指定其他编码
    #[arg(long, value_name = "LABEL", default_value = "utf-8")]
    encoding: Encoding,
    /// Of a workbook, if more than one has a table
    /// zh: 工作表名，工作簿中有多张表时指定
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    #[command(flatten)]
    table: TableOptions,
    /// Read each point from this configured device, and mark the implausible values
    /// zh: 从这台已配置的设备试读每个点位，并标出不合理的值
    #[arg(long, value_name = "DEVICE")]
    verify: Option<String>,
}

pub(super) async fn run(config: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let Options { file, devices, output, encoding, sheet, table, verify } = options;
    let (is_ledger, file) = (devices.is_some(), devices.or(file).unwrap_or_default());
    let (language, mut bytes) = (super::language(), Vec::new());
    File::open(&file)
        .and_then(|it| it.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| text!("cannot read {file}", "无法读取 {file}", file = file.display()))?;

    if is_ledger {
        let source =
            ledger::Source { name: &file, bytes: &bytes, encoding, sheet: sheet.as_deref() };
        return super::ledger::import(config, &source, output.as_deref(), language);
    }
    let options = table.with(encoding, sheet);
    match metergate_point_table::import(&bytes, &options) {
        Ok(imported) => {
            tell(say!(language, "note: ", "提示："), &imported.notes, language);
            write!(std::io::stdout(), "{}", imported.profile)?;
            // The configuration may name the very file that the profile is written to.
            std::io::stdout().flush()?;
            match verify {
                Some(device) => verify::run(config, &device, &imported.points, language).await,
                None => Ok(ExitCode::SUCCESS),
            }
        }
        Err(Problems(problems)) => {
            tell(say!(language, "error: ", "错误："), &problems, language);
            Ok(FAILED.into())
        }
    }
}

pub(super) fn tell(kind: String, lines: &[Text], language: Language) {
    lines.iter().for_each(|line| eprintln!("{kind}{}", printable(line.get(language))));
}

pub(super) fn profiles(name: Option<&str>, format: Format) -> anyhow::Result<()> {
    let (mut out, language) = (std::io::stdout(), super::language());
    let mut wanted: Vec<_> = built_in_profiles().collect();
    wanted.retain(|(_, known, _)| name.is_none_or(|name| name == *known));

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
                json!({ "name": name, "kind": kind, "about": about(text, Language::English), "aboutZh": about(text, Language::Chinese), "toml": text })
            });
            writeln!(out, "{}", json!({ "profiles": Vec::from_iter(each) }))?;
        }
        (Some(_), [(.., text), ..]) => write!(out, "{text}")?,
        (None, _) => {
            let header = say!(language, "PROFILE\tKIND\tABOUT", "设备模板\t类型\t说明");
            let rows =
                wanted.iter().map(|(kind, name, text)| [*name, *kind, about(text, language)]);
            writeln!(out, "{}", super::table(&header).add_rows(rows).trim_fmt())?;
        }
    }
    Ok(())
}

/// A built-in profile begins with a line about it in each language.
fn about(profile: &str, language: Language) -> &str {
    let prefix = if language == Language::Chinese { "# zh: " } else { "# " };
    profile.lines().find_map(|line| line.strip_prefix(prefix)).unwrap_or_default()
}
