//! `import --devices` and `ledger`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use metergate_text::{Language, say, text};

use super::import::tell;
use super::{FAILED, files};
use crate::config::{Config, sources};
use crate::ledger::{self, Source};

#[derive(clap::Args)]
pub(super) struct Options {
    /// Its name ends in .xlsx or .csv
    /// zh: 输出文件，扩展名为 .xlsx 或 .csv
    file: PathBuf,
}

pub(super) fn write(path: &Path, options: Options) -> anyhow::Result<()> {
    let kind = files::kind_of(&options.file)?;
    Config::load(path)?;
    let (document, language) = (sources::document(path)?, super::language());
    files::replace(&options.file, |out| ledger::write(&document, out, kind, language))
}

pub(super) fn import(
    path: &Path,
    source: &Source<'_>,
    output: Option<&Path>,
    language: Language,
) -> anyhow::Result<ExitCode> {
    let document = sources::document(path)?;
    if let Some(output) = output {
        sources::check_editable(&document, output)?;
    }
    let outcome = ledger::import(&document, source, output)?;
    drop(document);
    tell(say!(language, "note: ", "提示："), &outcome.notes, language);
    if !outcome.problems.is_empty() {
        tell(say!(language, "error: ", "错误："), &outcome.problems, language);
        return Ok(FAILED.into());
    }
    tell(String::new(), &outcome.changes, language);
    let Some(output) = output else {
        write!(std::io::stdout(), "{}", outcome.toml)?;
        return Ok(ExitCode::SUCCESS);
    };
    files::replace(output, |out| Ok(out.write_all(outcome.toml.as_bytes())?))?;
    let name = output.display();
    let next = match ledger::is_included(&sources::document(path)?, output)? {
        true => text!(
            "{name} is written. `metergate reload` applies it.",
            "已写入 {name}。运行 `metergate reload` 后生效。"
        ),
        false => text!(
            "{name} is written. Name it in `include` at the top of the configuration, and run `metergate reload`.",
            "已写入 {name}。请把它加入主配置文件开头的 `include`，再运行 `metergate reload`。"
        ),
    };
    tell(String::new(), &[next], language);
    Ok(ExitCode::SUCCESS)
}
