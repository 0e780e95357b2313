//! Checks a site from the file to the broker. Each failure comes with what to try.

mod bundle;
mod devices;
mod in_agent;
mod kafka;
mod machine;
mod notices;
mod topics;

use std::path::Path;

use metergate_core::status::Status;
use metergate_text::{Language, Text, text};
use serde::Serialize;

pub(crate) use self::bundle::bundle;
pub(crate) use self::in_agent::examine_in_agent;
use crate::config::Config;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Ok,
    /// It could not be checked, through nobody's fault.
    Skipped,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub(crate) struct Check {
    /// A stable code, such as `kafka.login`.
    pub(crate) check: &'static str,
    /// The link, device, broker or topic, where there are several.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) subject: String,
    pub(crate) result: Verdict,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fix: Option<String>,
}

pub(crate) struct Report<'a> {
    pub(crate) checks: Vec<Check>,
    language: Language,
    /// Called with each check as it is made, since some take seconds.
    show: &'a dyn Fn(&Check),
}

/// One check, before its outcome is known.
struct Pending<'r, 'a> {
    report: &'r mut Report<'a>,
    check: &'static str,
    subject: String,
}

impl<'a> Report<'a> {
    fn on(&mut self, check: &'static str, subject: impl ToString) -> Pending<'_, 'a> {
        Pending { report: self, check, subject: subject.to_string() }
    }
}

impl Pending<'_, '_> {
    fn ok(self, message: Text) {
        self.add(Verdict::Ok, message, None);
    }

    fn skip(self, message: Text, fix: Text) {
        self.add(Verdict::Skipped, message, Some(fix));
    }

    fn warn(self, message: Text, fix: Text) {
        self.add(Verdict::Warning, message, Some(fix));
    }

    fn fail(self, message: Text, fix: Text) {
        self.add(Verdict::Failed, message, Some(fix));
    }

    fn add(self, result: Verdict, message: Text, fix: Option<Text>) {
        let Self { report, check, subject } = self;
        let say = |text: Text| text.into_string(report.language);
        let check = Check { check, subject, result, message: say(message), fix: fix.map(say) };
        (report.show)(&check);
        report.checks.push(check);
    }
}

/// `status` is as the agent gives it, or as its files do.
pub(crate) async fn examine<'a>(
    path: &Path,
    status: Option<&anyhow::Result<Status>>,
    language: Language,
    show: &'a dyn Fn(&Check),
) -> Report<'a> {
    let mut report = Report { checks: Vec::new(), language, show };
    let fix = text!(
        "Correct the file, and run `metergate check`.",
        "请改正配置文件，再运行 `metergate check`。"
    );
    let config = match Config::load(path) {
        Ok(config) => config,
        Err(error) => {
            report.on("config", "").fail(Text::of(&error), fix);
            return report;
        }
    };
    report.on("config", "").ok(text!("valid", "有效"));
    for warning in &config.warnings {
        let fix = text!("If that is not meant, correct the file.", "如非本意，请修改配置文件。");
        report.on("config", "").warn(warning.clone(), fix);
    }
    agent(&mut report, &config, status);
    let status = status.and_then(|status| status.as_ref().ok());
    if let Some(status) = status {
        notices::examine(&mut report, status);
    }
    machine::examine(&mut report, &config, status);
    devices::examine(&mut report, &config, status.filter(|it| it.running)).await;
    if let Some(kafka) = &config.kafka {
        kafka::examine(&mut report, kafka, status.filter(|it| it.running)).await;
    }
    report
}

fn agent(report: &mut Report<'_>, config: &Config, status: Option<&anyhow::Result<Status>>) {
    let check = report.on("agent", "");
    let is_stale =
        |status: &Status| status.running && status.config_hash.as_ref() != Some(&config.hash);
    // The devices are tried by the file, so they could pass while the agent reads none.
    let misses_some = |status: &Status| status.devices.iter().any(|it| it.last_error.is_some());
    match status {
        Some(Ok(status)) if is_stale(status) => check.add(
            if misses_some(status) { Verdict::Failed } else { Verdict::Warning },
            text!(
                "it runs with another configuration than the file has",
                "正在运行的配置与文件内容不一致"
            ),
            Some(text!("Run `metergate reload`.", "请运行 `metergate reload`。")),
        ),
        Some(Ok(status)) if status.running => check.ok(text!("running", "运行中")),
        Some(Err(error)) => check.fail(
            Text::of(error),
            text!("See `journalctl -u metergate`.", "请查看 `journalctl -u metergate`。"),
        ),
        _ => check.warn(
            text!("not running", "未运行"),
            text!(
                "Start it with systemctl start metergate, or with `metergate run`.",
                "请用 systemctl start metergate 或 `metergate run` 启动。"
            ),
        ),
    }
}
