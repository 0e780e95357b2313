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
    /// zh: 立即抄读设备
    Read {
        /// The device's id, then any of energy, instant, demand, ratio, tariff, prepaid, clock, status, version, relay, valve, months, or point names
        /// zh: 先写设备 id，再写抄读项：energy 电能、instant 瞬时量、demand 需量、ratio 变比、tariff 时段、prepaid 预付费、clock 时钟、status 状态字、version 版本、relay 继电器、valve 阀门、months 历史月数据，或点位名
        #[arg(value_name = "DEVICE> <ITEM", required_unless_present_any = ["group", "all", "devices"])]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Write to a device's writable points, in the order given
    /// zh: 按给定顺序写设备的可写点位
    Write {
        /// The device's id, then each value in its point's own unit, after its scale
        /// zh: 先写设备 id，再写 点位=值；值按点位的单位填写，即换算后的工程值
        #[arg(value_name = "DEVICE> <POINT=VALUE", required = true)]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Set a device's clock to the gateway's
    /// zh: 按网关的时钟给设备校时
    SetClock(OneDevice),
    /// Cut or restore the power at a meter's relay, and read its state back
    /// zh: 对电表跳闸或合闸，并回读继电器状态
    Relay {
        /// The device's id, then trip, close, keep-power or release
        /// zh: 先写设备 id，再写 trip 跳闸、close 合闸、keep-power 保电或 release 解除保电
        #[arg(value_name = "DEVICE> <TO", required = true)]
        words: Vec<String>,
        /// Do not ask before a trip
        /// zh: 跳闸前不再询问
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Open or close a meter's valve, and read its state back
    /// zh: 对表计开阀或关阀，并回读阀门状态
    Valve {
        /// The device's id, then open or close
        /// zh: 先写设备 id，再写 open 开阀或 close 关阀
        #[arg(value_name = "DEVICE> <TO", required = true)]
        words: Vec<String>,
        /// Do not ask before closing
        /// zh: 关阀前不再询问
        #[arg(long)]
        yes: bool,
        #[command(flatten)]
        options: Options,
    },
    /// Write a meter's tariff periods, which must cover the day
    /// zh: 设置电表的费率时段，各时段须覆盖全天
    SetTariff {
        /// The device's id, then each tariff, such as t1=08:00-12:00,18:00-20:00
        /// zh: 先写设备 id，再写各费率的时段，如 t1=08:00-12:00,18:00-20:00
        #[arg(value_name = "DEVICE> <TARIFF=PERIODS", required = true)]
        words: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
    /// Have a meter freeze its readings now
    /// zh: 让电表立即冻结数据
    Freeze(OneDevice),
    /// Send a frame of your own to a meter, and show its reply
    /// zh: 向表计透传自定义报文，并显示应答
    Passthrough {
        #[command(flatten)]
        bytes: Bytes,
        /// Do not ask before a frame that is a trip
        /// zh: 报文是跳闸命令时不再询问
        #[arg(long)]
        yes: bool,
    },
    /// Show a concentrator's archive, compare it with the configuration, or add what it lacks
    /// zh: 查看集中器档案、与配置比对，或补发缺少的档案
    Archive {
        /// The terminal's id, then show, diff or apply
        /// zh: 先写终端 id，再写 show 查看、diff 比对或 apply 下发
        #[arg(value_name = "TERMINAL> <TO", required = true)]
        words: Vec<String>,
        /// With apply, also overwrite the measuring points that have another meter
        /// zh: 与 apply 同用：已被其他电表占用的测量点也一并覆盖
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
        /// zh: 不要求设备回执，因此无法得知是否送达
        #[arg(long)]
        unconfirmed: bool,
        /// It does no harm twice, so it may be sent again if its receipt fails to come
        /// zh: 这条命令重复执行也无害，收不到回执时允许重发
        #[arg(long)]
        repeatable: bool,
    },
    /// Fetch what a device has stored
    /// zh: 补抄设备中存储的数据
    #[command(subcommand)]
    History(History),
}

#[derive(clap::Subcommand)]
pub(super) enum History {
    /// Fetch a device's freezes and curves again, and publish them
    /// zh: 重新补抄设备的冻结和曲线数据，并上传
    Refetch {
        #[command(flatten)]
        device: OneDevice,
        /// From 00:00 of this date, such as 2026-11-01
        /// zh: 从这一天的 00:00 起，如 2026-11-01
        #[arg(long, value_name = "DATE", value_parser = super::values::date)]
        since: jiff::civil::Date,
    },
}

#[derive(clap::Args)]
pub(super) struct OneDevice {
    /// The device's id
    /// zh: 设备 id
    #[arg(required_unless_present_any = ["group", "all", "devices"], conflicts_with_all = ["group", "all", "devices"])]
    device: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Bytes {
    /// The device's id, then the bytes, with or without spaces
    /// zh: 先写设备 id，再写十六进制字节，有无空格均可
    #[arg(value_name = "DEVICE> <HEX", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(super) struct Options {
    /// In place of a device's id: every device of this group
    /// zh: 代替设备 id：这个分组的所有设备
    #[arg(long, conflicts_with_all = ["all", "devices"])]
    group: Option<String>,
    /// In place of a device's id: every device
    /// zh: 代替设备 id：所有设备
    #[arg(long, conflicts_with = "devices")]
    all: bool,
    /// In place of a device's id: these devices
    /// zh: 代替设备 id：列出的这些设备
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    devices: Option<Vec<String>>,
    /// Send nothing unless that comes to so many devices. Tripping many relays or closing many valves needs it
    /// zh: 预期的设备台数，与实际不符则一台也不下发。批量跳闸或关阀时必填
    #[arg(long, value_name = "COUNT")]
    expect: Option<usize>,
    /// Show what a change would send, and send nothing
    /// zh: 只显示将要下发的内容，不实际下发
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the result. The command goes on after that [default: 30s, or 10m for an archive or many devices]
    /// zh: 等待结果的时长，超时后任务仍继续执行 [默认：30s；档案或批量操作为 10m]
    #[arg(long, value_name = "DURATION", value_parser = super::values::duration)]
    wait: Option<humantime::Duration>,
    /// How long it may wait for its turn [default: 30s for each device, or 24h with --when-online or for a sleeper]
    /// zh: 任务排队的有效期 [默认：每台设备 30s；带 --when-online 或休眠设备为 24h]
    #[arg(long, value_name = "DURATION", value_parser = super::values::duration)]
    ttl: Option<humantime::Duration>,
    /// If the device is offline, hold the command until it returns
    /// zh: 设备离线时保留任务，等它上线后执行
    #[arg(long)]
    when_online: bool,
    /// An id of your own. Repeating it gives the first outcome, and runs nothing
    /// zh: 自定义任务 id。重复提交只返回第一次的结果，不会再次执行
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
