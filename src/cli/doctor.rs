use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Context;
use metergate_text::{Language, Text, say, text};
use serde_json::json;

use super::{FAILED, Format, printable};
use crate::config::Config;
use crate::doctor::{self, Check, Verdict};

#[derive(clap::Args)]
pub(super) struct Options {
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
    let show = |check: &Check| {
        if !options.format.json {
            // A reader that has left is noticed at the last line.
            let _ = writeln!(anstream::stdout(), "{}", describe(check, language));
        }
    };
    let checks = doctor::examine(path, status.as_ref(), language, &show).await.checks;
    if let Some(mut file) = bundle {
        let status = status.as_ref().and_then(|status| status.as_ref().ok());
        writeln!(file, "{:#}", doctor::bundle(path, &checks, status))?;
        file.sync_all()?;
    }
    let count = |verdict| checks.iter().filter(|check| check.result == verdict).count();
    let (failed, warnings) = (count(Verdict::Failed), count(Verdict::Warning));
    let summary = match options.format.json {
        true => json!({ "ok": failed == 0, "checks": checks }).to_string(),
        false => say!(
            language,
            "\nFailed: {failed}. Warnings: {warnings}.",
            "\n{failed} 项故障，{warnings} 项警告。"
        ),
    };
    writeln!(std::io::stdout(), "{summary}")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { FAILED.into() })
}

fn describe(check: &Check, language: Language) -> String {
    let (colour, mark) = match check.result {
        Verdict::Ok => (AnsiColor::Green, say!(language, "ok  ", "正常")),
        Verdict::Skipped => (AnsiColor::Cyan, say!(language, "skip", "未查")),
        Verdict::Warning => (AnsiColor::Yellow, say!(language, "warn", "警告")),
        Verdict::Failed => (AnsiColor::Red, say!(language, "FAIL", "故障")),
    };
    let title = title(check.check).into_string(language);
    let (style, title) = (colour.on_default(), format!("{title} {}", printable(&check.subject)));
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
