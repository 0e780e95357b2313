//! The commands that read or change devices, as they are typed.

use std::path::Path;

use metergate_consumption::midnight;
use metergate_core::command::{DEFAULT_WAIT, MAX_WAIT};
use metergate_telemetry::{Command, Value, Values, Verb};
use metergate_text::{Text, text};

use super::Format;
use crate::config::Config;
use crate::drivers::{self, help};

#[derive(clap::Subcommand)]
pub(super) enum Order {
    /// Read a device now
    Read {
        /// The device's id, then any of energy, instant, demand, ratio, tariff, prepaid, clock, status, version, relay, valve, months, or point names
        #[arg(value_name = "DEVICE> <ITEM", required_unless_present_any = ["group", "all", "devices"])]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Write to a device's writable points, in the order given
    Write {
        /// The device's id, then each value in its point's own unit, after its scale
        #[arg(value_name = "DEVICE> <POINT=VALUE", required = true)]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Set a device's clock to the gateway's
    SetClock(OneDevice),
    /// Cut or restore the power at a meter's relay, and read its state back
    Relay {
        /// The device's id, then trip, close, keep-power or release
        #[arg(value_name = "DEVICE> <TO", required = true)]
        words: Vec<String>,
        /// Do not ask before a trip
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Open or close a meter's valve, and read its state back
    Valve {
        /// The device's id, then open or close
        #[arg(value_name = "DEVICE> <TO", required = true)]
        words: Vec<String>,
        /// Do not ask before closing
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Write a meter's tariff periods, which must cover the day
    SetTariff {
        /// The device's id, then each tariff, such as t1=08:00-12:00,18:00-20:00
        #[arg(value_name = "DEVICE> <TARIFF=PERIODS", required = true)]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Have a meter freeze its readings now
    Freeze(OneDevice),
    /// Send a frame of your own to a meter, and show its reply
    Passthrough {
        #[command(flatten)]
        bytes: Bytes,
        /// Do not ask before a frame that is a trip
        #[arg(long)]
        yes: bool,
    },
    /// Show a concentrator's archive, compare it with the configuration, or add what it lacks
    Archive {
        /// The terminal's id, then show, diff or apply
        #[arg(value_name = "TERMINAL> <TO", required = true)]
        words: Vec<String>,
        /// With apply, also overwrite the measuring points that have another meter
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        options: Options,
    },
    #[command(about = help::DOWNLINK)]
    Downlink {
        #[command(flatten)]
        bytes: Bytes,
        #[arg(help = help::DOWNLINK_PORT, long)]
        port: Option<u8>,
        /// Ask for no receipt. The outcome is then unknown
        #[arg(long)]
        unconfirmed: bool,
        /// It does no harm twice, so it may be sent again if its receipt fails to come
        #[arg(long)]
        repeatable: bool,
    },
    /// Fetch what a device has stored
    #[command(subcommand)]
    History(History),
}

#[derive(clap::Subcommand)]
pub(super) enum History {
    /// Fetch a device's freezes and curves again, and publish them
    Refetch {
        #[command(flatten)]
        device: OneDevice,
        /// From 00:00 of this date, such as 2026-11-01
        #[arg(long, value_name = "DATE")]
        since: jiff::civil::Date,
    },
}

#[derive(clap::Args)]
pub(super) struct OneDevice {
    /// The device's id
    #[arg(required_unless_present_any = ["group", "all", "devices"], conflicts_with_all = ["group", "all", "devices"])]
    device: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Bytes {
    /// The device's id, then the bytes, with or without spaces
    #[arg(value_name = "DEVICE> <HEX", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Options {
    /// In place of a device's id: every device of this group
    #[arg(long, conflicts_with_all = ["all", "devices"])]
    group: Option<String>,
    /// In place of a device's id: every device
    #[arg(long, conflicts_with = "devices")]
    all: bool,
    /// In place of a device's id: these devices
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    devices: Option<Vec<String>>,
    /// Send nothing unless that comes to so many devices. Tripping many relays or closing many valves needs it
    #[arg(long, value_name = "COUNT")]
    expect: Option<usize>,
    /// Show what a change would send, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the result. The command goes on after that [default: 30s, or 10m for an archive or many devices]
    #[arg(long, value_name = "DURATION")]
    wait: Option<humantime::Duration>,
    /// How long it may wait for its turn [default: 30s for each device, or 24h with --when-online or for a sleeper]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<humantime::Duration>,
    /// If the device is offline, hold the command until it returns
    #[arg(long)]
    when_online: bool,
    /// An id of your own. Repeating it gives the first outcome, and runs nothing
    #[arg(long, value_name = "ID")]
    cmd_id: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(super) struct Typed {
    pub(super) command: Command,
    pub(super) format: Format,
    /// A person at a terminal is asked first.
    pub(super) needs_consent: bool,
}

impl Order {
    /// The inner error is in what was typed.
    pub(super) fn typed(self, config: &Path) -> anyhow::Result<Result<Typed, Text>> {
        let to = |action| Command { action, ..Command::default() };
        let hex = |words: Vec<String>| Some(words.join(" "));
        Ok(match self {
            Self::Read { words, options } => options.typed(words, |items| {
                let items = items.iter().flat_map(|it| it.split(',')).map(String::from);
                Ok(Command { items: Some(items.collect()), ..to(Verb::Read) })
            }),
            Self::Write { words, options } => options
                .typed(words, |it| Ok(Command { values: values(&it, "")?, ..to(Verb::Write) })),
            Self::SetClock(device) => device.typed(to(Verb::SetClock)),
            Self::Relay { words, yes, options } => options.switch(Verb::Relay, words, yes),
            Self::Valve { words, yes, options } => options.switch(Verb::Valve, words, yes),
            Self::SetTariff { words, options } => options.typed(words, |it| {
                Ok(Command { values: values(&it, "tariff_")?, ..to(Verb::SetTariff) })
            }),
            Self::Freeze(device) => device.typed(to(Verb::Freeze)),
            Self::Passthrough { bytes: Bytes { words, options }, yes } => {
                let frame = hex::decode(
                    words.iter().skip(1).flat_map(|it| it.split_whitespace()).collect::<String>(),
                );
                let needs_consent =
                    !yes && !options.dry_run && frame.is_ok_and(|it| drivers::is_trip(&it));
                let typed = options
                    .typed(words, |it| Ok(Command { hex: hex(it), ..to(Verb::Passthrough) }));
                typed.map(|it| Typed { needs_consent, ..it })
            }
            Self::Archive { words, replace, options } => options.typed(words, |it| {
                Ok(Command { to: Some(it.join(" ")), replace, ..to(Verb::Archive) })
            }),
            Self::Downlink { bytes: Bytes { words, options }, port, unconfirmed, repeatable } => {
                options.typed(words, |it| {
                    Ok(Command {
                        hex: hex(it),
                        port,
                        confirmed: Some(!unconfirmed),
                        repeatable: Some(repeatable),
                        ..to(Verb::Downlink)
                    })
                })
            }
            Self::History(History::Refetch { device, since }) => device.typed(Command {
                from_ts: Some(midnight(since, &Config::load_gateway(config)?.timezone)),
                ..to(Verb::Refetch)
            }),
        })
    }
}

impl OneDevice {
    fn typed(self, what: Command) -> Result<Typed, Text> {
        self.options.typed(Vec::from_iter(self.device), |_| Ok(what))
    }
}

impl Options {
    fn switch(self, action: Verb, words: Vec<String>, yes: bool) -> Result<Typed, Text> {
        let what =
            |to: Vec<_>| Ok(Command { action, to: Some(to.join(" ")), ..Command::default() });
        let typed = self.typed(words, what)?;
        let cuts = action.cuts_supply(typed.command.to.as_deref()) && !typed.command.dry_run;
        Ok(Typed { needs_consent: cuts && !yes, ..typed })
    }

    /// The first word is the device, unless an option stands in its place. `what` gets the others.
    fn typed(
        self,
        words: Vec<String>,
        what: impl FnOnce(Vec<String>) -> Result<Command, Text>,
    ) -> Result<Typed, Text> {
        let (is_bulk, mut words) =
            (self.all || self.group.is_some() || self.devices.is_some(), words.into_iter());
        let device_id = if is_bulk { None } else { words.next() };
        let what = what(words.collect())?;
        let milliseconds =
            |duration: humantime::Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
        let usual_wait =
            if is_bulk || what.action == Verb::Archive { MAX_WAIT } else { DEFAULT_WAIT };
        let command = Command {
            cmd_id: self.cmd_id,
            device_id: device_id.unwrap_or_default(),
            device_ids: self.devices,
            group: self.group,
            all: self.all,
            expect: self.expect,
            dry_run: self.dry_run,
            by: user(),
            wait_ms: Some(milliseconds(self.wait.unwrap_or(usual_wait.into()))),
            ttl_ms: self.ttl.map(milliseconds),
            when_online: Some(self.when_online),
            ..what
        };
        Ok(Typed { command, format: self.format, needs_consent: false })
    }
}

/// The person behind any sudo.
pub(super) fn user() -> Option<String> {
    ["SUDO_USER", "USER"]
        .into_iter()
        .filter_map(|it| std::env::var(it).ok())
        .find(|it| metergate_telemetry::is_id(it))
}

/// Each is `NAME=VALUE`. What would not read back the same as a number, such as `007`, stays text.
fn values(words: &[String], prefix: &str) -> Result<Option<Values>, Text> {
    let assignment = |word: &String| {
        let (name, text) =
            word.split_once('=').ok_or(text!("expected POINT=VALUE", "应写成“点位=值”"))?;
        let typed =
            serde_json::from_str::<Value>(text).ok().filter(|value| value.to_string() == text);
        Ok((
            format!("{prefix}{}", name.trim_start_matches(prefix)),
            typed.unwrap_or_else(|| Value::Text(text.to_owned())),
        ))
    };
    words.iter().map(assignment).collect::<Result<_, _>>().map(|it| Some(Values(it)))
}
