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
mod trace;
mod watch;

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use metergate_core::settings::{ConfigError, Gateway};
use metergate_text::{Language, Text, say};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;

use crate::config::Config;

const FAILED: u8 = 1;
/// Or a bad configuration.
const BAD_USAGE: u8 = 2;
const PARTLY_DONE: u8 = 3;

/// Reads meters and sensors, journals every reading, and delivers the journal to Kafka.
#[derive(Parser)]
#[command(name = "metergate", version)]
struct Arguments {
    /// The configuration file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "METERGATE_CONFIG",
        default_value = "/etc/metergate/metergate.toml"
    )]
    config: PathBuf,
    /// How much to log: error, warn, info or debug
    #[arg(long, global = true, value_name = "LEVEL", env = "METERGATE_LOG")]
    log: Option<Level>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent until SIGTERM or Ctrl-C
    Run,
    /// Check the configuration, and show what it resolves to
    Check(Format),
    /// Show the journal, the uplink and the devices
    Status(Format),
    /// Check everything from the ports to Kafka, and say what to try for each fault
    Doctor(doctor::Options),
    /// Apply the changed configuration to the running agent
    Reload(Format),
    /// Show live values
    Watch(watch::Options),
    /// Find the devices on a link, and print their configuration. It only reads
    Scan(scan::Options),
    /// Show the running agent's frames on a link, timed and decoded
    Trace(trace::Options),
    /// Turn a vendor's point table into a profile, or a ledger of meters into devices
    Import(import::Options),
    /// Write the configured devices out as a ledger
    Ledger(ledger::Options),
    /// Work out what each device has used
    Report(report::Options),
    /// List the built-in profiles, or print one
    Profiles {
        /// The one to print
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    #[command(flatten)]
    Order(order::Order),
    /// List, show, cancel or retry commands
    Tasks(commands::Tasks),
    /// Look at, copy out, check or resend what the journal holds
    #[command(subcommand)]
    Journal(journal::Tool),
    /// Read the topics, and count for each gateway what is missing without a gap
    Audit(audit::Options),
    /// Explain a frame, field by field
    Decode(decode::Options),
    /// Take simulated devices through a broker outage and a restart, and count what arrives
    Demo(demo::Options),
    /// Run simulated devices alone, and print a configuration that reads them
    Simulate(crate::drivers::Setup),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(clap::Args, Clone, Copy)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// For commands that need no configuration.
#[derive(clap::Args, Clone, Copy)]
struct LanguageOption {
    /// [default: that of the configuration, if there is one]
    #[arg(long, value_parser = PossibleValuesParser::new(["en", "zh"])
        .map(|code| if code == "zh" { Language::Chinese } else { Language::English }))]
    language: Option<Language>,
}

impl LanguageOption {
    fn or_configured(self, config: &Path) -> Language {
        self.language.unwrap_or_else(|| configured_language(config))
    }
}

fn configured_language(config: &Path) -> Language {
    Config::language(config).unwrap_or_default()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let default_level =
        if matches!(arguments.command, Command::Demo(_)) { Level::ERROR } else { Level::INFO };
    tracing_subscriber::fmt()
        .with_max_level(arguments.log.unwrap_or(default_level))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    let config = arguments.config.clone();
    match execute(arguments) {
        Ok(status) => status,
        // Whoever reads the output, such as `head`, has had enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::from(FAILED)
        }
        Err(error) => {
            let language = configured_language(&config);
            let message = Text::of(&error);
            eprintln!("{}", say!(language, "error: {message}", "错误：{message}"));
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
            Command::Check(format) => check::run(&config, format)?,
            Command::Status(format) => status::run(&config, format).await?,
            Command::Reload(format) => reload::run(&config, format).await?,
            Command::Watch(options) => watch::run(&config, options).await?,
            Command::Trace(options) => trace::run(&config, options).await?,
            Command::Profiles { name, format } => {
                import::profiles(&config, name.as_deref(), format)?
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "metergate", &mut script);
                std::io::stdout().write_all(&script)?;
            }
            Command::Man => manual::write(Arguments::command(), &mut std::io::stdout())?,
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
            Command::Decode(options) => return decode::run(&config, options),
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
