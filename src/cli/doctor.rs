use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::AnsiColor;
use anyhow::Context;
use indicatif::ProgressBar;
use metergate_text::{Language, Text, say, text};
use serde_json::json;

use super::{FAILED, Format, printable};
use crate::config::Config;
use crate::doctor::{self, Check, Verdict};

/// Of the subjects that share a finding, without `--all`.
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
pub(super) struct Options {
    /// List every check, and not only the problems
    /// zh: 列出全部检查项，默认只列出有问题的
    #[arg(long)]
    all: bool,
    /// Also write a support bundle, which holds no secret, to this new file
    /// zh: 同时把诊断包写入这个新文件，其中不含密码和密钥
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let create = |path: &PathBuf| {
        File::create_new(path).with_context(|| {
            text!("cannot create {path}", "无法创建 {path}", path = path.display())
        })
    };
    let (bundle, language) = (options.bundle.as_ref().map(create).transpose()?, super::language());
    let status = match Config::load_gateway(path) {
        Ok(gateway) => Some(super::status::fetch(path, &gateway).await),
        Err(_) => None,
    };
    // Some checks take seconds. It is drawn only on a terminal.
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(200));
    let show = |check: &Check| {
        let title = title(check.check);
        spinner.set_message(say!(language, "checked: {title}", "已检查：{title}"));
    };
    let checks = doctor::examine(path, status.as_ref(), language, &show).await.checks;
    spinner.finish_and_clear();
    if let Some(mut file) = bundle {
        let status = status.as_ref().and_then(|status| status.as_ref().ok());
        writeln!(file, "{:#}", doctor::bundle(path, &checks, status))?;
        file.sync_all()?;
    }
    let is_ok = checks.iter().all(|check| check.result != Verdict::Failed);
    let text = match options.format.json {
        true => json!({ "ok": is_ok, "checks": checks }).to_string(),
        false => describe_all(&checks, options.all, language),
    };
    writeln!(anstream::stdout(), "{text}")?;
    Ok(if is_ok { ExitCode::SUCCESS } else { FAILED.into() })
}

/// The summary, then the worst first.
fn describe_all(checks: &[Check], all: bool, language: Language) -> String {
    let count = |verdict| checks.iter().filter(|check| check.result == verdict).count();
    let mut paragraphs = vec![say!(
        language,
        "Failed: {failed}. Warnings: {warnings}. Passed: {passed}.",
        "{failed} 项故障，{warnings} 项警告，{passed} 项正常。",
        failed = count(Verdict::Failed),
        warnings = count(Verdict::Warning),
        passed = count(Verdict::Ok),
    )];
    let mut shown = Vec::from_iter(checks.iter().filter(|it| all || it.result != Verdict::Ok));
    shown.sort_by_key(|check| Reverse(check.result));
    let groups = if all { shown.into_iter().map(|it| vec![it]).collect() } else { alike(shown) };
    let lines = Vec::from_iter(groups.iter().map(|group| describe(group, language)));
    paragraphs.extend((!lines.is_empty()).then(|| lines.join("\n")));
    paragraphs.extend((!all && count(Verdict::Ok) > 0).then(|| {
        say!(
            language,
            "`metergate doctor --all` lists every check.",
            "`metergate doctor --all` 可列出全部检查项。"
        )
    }));
    paragraphs.join("\n\n")
}

/// Puts those together that differ only in their subject, as every meter of a dead bus does.
fn alike(checks: Vec<&Check>) -> Vec<Vec<&Check>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), BTreeMap::new());
    for check in checks {
        let likeness = (check.result, check.check, &check.message, &check.fix);
        let place = *places.entry(likeness).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(check),
            None => groups.push(vec![check]),
        }
    }
    groups
}

fn subjects(group: &[&Check], language: Language) -> String {
    let named = group.iter().take(MOST_NAMED).map(|it| printable(&it.subject));
    let named = language.list(&Vec::from_iter(named));
    match group.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => say!(language, "{named} and {more} more", "{named} 及另外 {more} 个"),
    }
}

fn describe(group: &[&Check], language: Language) -> String {
    let check = group[0];
    let (colour, mark) = match check.result {
        Verdict::Ok => (AnsiColor::Green, say!(language, "ok  ", "正常")),
        Verdict::Skipped => (AnsiColor::Cyan, say!(language, "skip", "未查")),
        Verdict::Warning => (AnsiColor::Yellow, say!(language, "warn", "警告")),
        Verdict::Failed => (AnsiColor::Red, say!(language, "FAIL", "故障")),
    };
    let title = title(check.check).into_string(language);
    let (style, title) = (colour.on_default(), format!("{title} {}", subjects(group, language)));
    let fix = check.fix.as_deref().map(|fix| {
        format!("\n      -> {}", Vec::from_iter(fix.lines().map(printable)).join("\n         "))
    });
    let (colon, message) = (say!(language, ": ", "："), printable(&check.message));
    format!(
        "{style}{mark}{style:#}  {}{colon}{message}{}",
        title.trim_end(),
        fix.unwrap_or_default()
    )
}

fn title(check: &str) -> Text {
    match check {
        "config" => text!("config", "配置"),
        "agent" => text!("agent", "网关程序"),
        "http" => text!("http", "HTTP 服务"),
        "notice" => text!("notice", "运行告警"),
        "clock" => text!("clock", "时钟"),
        "disk" => text!("disk", "磁盘"),
        "flash" => text!("flash", "闪存"),
        "journal" => text!("journal", "缓存"),
        "port" => text!("port", "串口"),
        "link" => text!("link", "链路"),
        "device" => text!("device", "设备"),
        "strangers" => text!("strangers", "未配置的设备"),
        "kafka.settings" => text!("kafka settings", "Kafka 参数"),
        "kafka.name" => text!("kafka name", "Kafka 域名"),
        "kafka.connection" => text!("kafka connection", "Kafka 连接"),
        "kafka.tls" => text!("kafka tls", "Kafka TLS 加密"),
        "kafka.login" => text!("kafka login", "Kafka 登录"),
        "kafka.advertised" => text!("kafka advertised", "Kafka 公布地址"),
        "kafka.topic" => text!("kafka topic", "Kafka 主题"),
        "kafka.rights" => text!("kafka rights", "Kafka 权限"),
        "kafka.replicas" => text!("kafka replicas", "Kafka 副本"),
        "kafka.topic_settings" => text!("kafka topic settings", "Kafka 主题配置"),
        "kafka.upload" => text!("kafka upload", "Kafka 上传"),
        other => Text::of(other),
    }
}
