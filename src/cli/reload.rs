use std::io::Write;
use std::path::Path;
use std::time::Duration;

use hyper::Method;
use metergate_core::settings::ConfigError;
use metergate_text::{Text, say, text};

use super::Format;
use crate::api::Reloaded;
use crate::config::Config;
use crate::socket::Client;

/// Commands on terminals that have changed are let finish first.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_NAMED: usize = 10;

pub(super) async fn run(path: &Path, format: Format) -> anyhow::Result<()> {
    let unchanged = |cause: &dyn std::fmt::Display| {
        ConfigError(text!(
            "{cause}\nThe agent goes on with the configuration that it had.",
            "{cause}\n网关程序继续按原配置运行。"
        ))
    };
    let gateway = Config::load_gateway(path).map_err(|error| unchanged(&error))?;
    let client = Client::running(&gateway.data_dir).await?;
    let reply = client.call(Method::POST, "/cli/reload", Vec::new(), PATIENCE).await?;
    let reloaded = reply.parse::<Result<Reloaded, Text>>()?.map_err(|cause| unchanged(&cause))?;
    let (language, mut out) = (super::language(), std::io::stdout());
    if format.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&reloaded)?)?);
    }
    super::warn(&reloaded.warnings, language);
    let Reloaded { added, removed, restarted, unchanged, sections, .. } = reloaded;
    let sections = sections.iter().map(|it| format!("[{it}]"));
    let changes = [
        (say!(language, "Added: ", "新增："), added),
        (say!(language, "Removed: ", "删除："), removed),
        (say!(language, "Restarted: ", "已按新配置重启："), sections.chain(restarted).collect()),
    ];
    for (label, mut names) in changes.into_iter().filter(|(_, names)| !names.is_empty()) {
        if let more @ 1.. = names.len().saturating_sub(MAX_NAMED) {
            names.splice(MAX_NAMED.., [format!("... (+{more})")]);
        }
        writeln!(out, "{label}{}", language.list(&names))?;
    }
    let verdict = say!(
        language,
        "Reloaded. Devices left undisturbed: {unchanged}.",
        "已重新加载。{unchanged} 台设备未受影响。"
    );
    Ok(writeln!(out, "{verdict}")?)
}
