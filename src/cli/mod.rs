//! The command line: parse, call, print.

mod audit;
mod check;
mod commands;
mod decode;
mod demo;
mod doctor;
mod files;
mod import;
mod journal;
mod ledger;
mod manual;
mod order;
mod reload;
mod report;
mod results;
mod run;
mod scan;
mod simulate;
mod status;
mod status_load;
mod status_tables;
mod trace;
mod update;
mod values;
mod watch;

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use metergate_cli::{LanguageOption, language};
use metergate_core::settings::{ConfigError, Gateway};
use metergate_text::{Language, Text, say};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::config::Config;

const FAILED: u8 = 1;
/// Or a bad configuration.
const BAD_USAGE: u8 = 2;
const PARTLY_DONE: u8 = 3;

/// Reads meters and sensors, journals every reading, and delivers the journal to Kafka
/// zh: 采集表计和传感器的数据，先写入本地缓存，再上传到 Kafka
#[derive(Parser)]
#[command(name = "metergate", version)]
struct Arguments {
    /// The configuration file
    /// zh: 配置文件
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "METERGATE_CONFIG",
        default_value = "/etc/metergate/metergate.toml"
    )]
    config: PathBuf,
    /// How much to log: error, warn, info or debug
    /// zh: 日志级别：error、warn、info 或 debug
    #[arg(long, global = true, value_name = "LEVEL", env = "METERGATE_LOG", value_parser = values::level)]
    log: Option<Level>,
    #[command(flatten)]
    language: LanguageOption,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent until SIGTERM or Ctrl-C
    /// zh: 运行网关程序，直到收到 SIGTERM 或按下 Ctrl-C
    Run,
    /// Check the configuration, and show what it resolves to
    /// zh: 检查配置，并显示解析结果
    Check(check::Options),
    /// Show the journal, the uplink, and the devices that have a problem
    /// zh: 查看缓存、上行和设备的概况，并列出有问题的设备
    Status(status::Options),
    /// Check everything from the ports to Kafka, and say what to try for each fault
    /// zh: 从串口到 Kafka 逐项诊断，并给出每个故障的处理办法
    Doctor(doctor::Options),
    /// Apply the changed configuration to the running agent
    /// zh: 让运行中的网关程序加载修改后的配置
    Reload(Format),
    /// Apply a signed bundle, or take the configuration back to edit it here
    /// zh: 应用已签名的更新包，或取回配置文件在本机修改
    #[command(subcommand)]
    Update(update::Job),
    /// Show live values
    /// zh: 查看实时数据
    Watch(watch::Options),
    /// Find the devices on a link, and print their configuration. It only reads
    /// zh: 搜索链路上的设备，并输出对应的配置。只读不写
    Scan(scan::Options),
    /// Show the running agent's frames on a link, timed and decoded
    /// zh: 跟踪运行中的网关程序在某条链路上的报文，带时间和解析
    Trace(trace::Options),
    /// Turn a vendor's point table into a profile, or a ledger of meters into devices
    /// zh: 把厂家点表转换为设备模板，或把表计台账转换为设备配置
    Import(import::Options),
    /// Write the configured devices out as a ledger
    /// zh: 把已配置的设备导出为台账
    Ledger(ledger::Options),
    /// Work out what each device has used
    /// zh: 统计各设备的用量，生成报表
    Report(report::Options),
    /// List the built-in profiles, or print one
    /// zh: 列出内置的设备模板，或输出其中一个
    Profiles {
        /// The one to print
        /// zh: 要输出的模板名
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    #[command(flatten)]
    Order(order::Order),
    /// List, show, cancel or retry commands
    /// zh: 列出、查看、取消或重试任务
    Tasks(commands::Tasks),
    /// Look at, copy out, check or resend what the journal holds
    /// zh: 查看、导出、校验或重发缓存中的记录
    #[command(subcommand)]
    Journal(journal::Tool),
    /// Read the topics, and count for each gateway what is missing without a gap
    /// zh: 读取 Kafka 主题，按网关核对有无未声明的记录缺失
    Audit(audit::Options),
    /// Explain a frame, field by field
    /// zh: 逐字段解析一帧报文
    Decode(decode::Options),
    /// Take simulated devices through a broker outage and a restart, and count what arrives
    /// zh: 用模拟设备演示 Kafka 中断和程序重启，并核对送达的记录数
    Demo(demo::Options),
    /// Run simulated devices alone, and print a configuration that reads them
    /// zh: 只运行模拟设备，并输出采集它们所需的配置
    Simulate(crate::drivers::Setup),
    /// Print completions for a shell
    /// zh: 输出 shell 的命令补全脚本
    Completions {
        /// The shell
        /// zh: shell 的种类
        shell: clap_complete::Shell,
    },
    /// Print the man page
    /// zh: 输出 man 手册页
    Man,
}

#[derive(clap::Args, Clone, Copy)]
struct Format {
    /// Print JSON
    /// zh: 输出 JSON
    #[arg(long)]
    json: bool,
}

/// A file that can be read and names no language means English.
fn configured_language(config: &Path) -> Option<Language> {
    Config::language(config).or_else(|| File::open(config).is_ok().then(Language::default))
}

pub fn main() -> ExitCode {
    let arguments: Arguments = metergate_cli::parse(configured_language);
    let default_level =
        if matches!(arguments.command, Command::Demo(_)) { Level::ERROR } else { Level::INFO };
    tracing_subscriber::fmt()
        .with_max_level(arguments.log.unwrap_or(default_level))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    match execute(arguments) {
        Ok(status) => status,
        Err(error) => {
            metergate_cli::print_failure(&error);
            ExitCode::from(if error.is::<ConfigError>() { BAD_USAGE } else { FAILED })
        }
    }
}

fn execute(Arguments { config, command, .. }: Arguments) -> anyhow::Result<ExitCode> {
    // One thread is enough for thousands of terminals, and cheapest on a small core.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;

    let outcome = runtime.block_on(async {
        match command {
            Command::Run => run::run(&config).await?,
            Command::Check(options) => check::run(&config, options)?,
            Command::Status(options) => status::run(&config, options).await?,
            Command::Reload(format) => reload::run(&config, format).await?,
            Command::Watch(options) => watch::run(&config, options).await?,
            Command::Trace(options) => trace::run(&config, options).await?,
            Command::Profiles { name, format } => import::profiles(name.as_deref(), format)?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                let mut command = metergate_cli::translated(Arguments::command(), language());
                clap_complete::generate(shell, &mut command, "metergate", &mut script);
                std::io::stdout().write_all(&script)?;
            }
            Command::Man => {
                manual::write(Arguments::command(), language(), &mut std::io::stdout())?
            }
            Command::Update(job) => return update::run(&config, job).await,
            Command::Doctor(options) => return doctor::run(&config, options).await,
            Command::Scan(options) => return scan::run(&config, options).await,
            Command::Import(options) => return import::run(&config, options).await,
            Command::Ledger(options) => ledger::write(&config, options)?,
            Command::Report(options) => return report::run(&config, options),
            Command::Demo(options) => demo::run(options).await?,
            Command::Simulate(options) => simulate::run(options).await?,
            Command::Order(order) => return commands::send(&config, order).await,
            Command::Journal(tool) => return journal::run(&config, tool),
            Command::Audit(options) => return audit::run(&config, options).await,
            Command::Decode(options) => return decode::run(options),
            Command::Tasks(tasks) => return commands::tasks(&config, tasks).await,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Signals are caught from this call on, and the future resolves at the first.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn local_time(unix_ms: Option<i64>, gateway: &Gateway) -> String {
    match unix_ms.and_then(|ts| jiff::Timestamp::from_millisecond(ts).ok()) {
        Some(time) => {
            time.to_zoned_datetime(gateway.timezone.clone()).strftime("%F %T %:z").to_string()
        }
        None => "-".to_owned(),
    }
}

/// `header` has a tab between its columns.
fn table(header: &str) -> comfy_table::Table {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.split('\t'));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table
}

/// On standard error, and only if that is a terminal.
fn progress(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg}{wide_bar} {percent:>3}% {eta}");
    let style = style.expect("the template is valid");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn warn(warnings: &[Text], language: Language) {
    for warning in warnings {
        eprintln!("{}", say!(language, "warning: {warning}", "警告：{warning}"));
    }
}

fn url_escaped(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

/// Text from a device or a topic must not steer the terminal.
fn printable(text: &str) -> String {
    let shown =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    text.chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_help_has_its_chinese() {
        assert_eq!(metergate_cli::untranslated(&Arguments::command()), [""; 0]);
    }
}
