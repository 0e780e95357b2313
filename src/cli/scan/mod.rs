//! `scan`: progress and findings on standard error, and configuration on standard output.

use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use metergate_core::protocol::scan::{Find, Request, ScanEvent};
use metergate_core::protocol::serial_settings::Setting;
use metergate_text::{Language, Text, say, text};
use serde_json::json;

use super::{FAILED, Format, printable};
use crate::config::Config;
use crate::drivers::help;
use crate::scan::{Addresses, Paste, Session, addresses};

const MAX_NAMED_SETTINGS: usize = 6;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The NAME of a [links.NAME]
    /// zh: 链路名，即 [links.NAME] 中的 NAME
    link: String,
    /// Try only these, such as 1-20,100 or a meter's number. Also --addresses
    /// zh: 只尝试这些地址，如 1-20,100 或表号。也可写作 --addresses
    #[arg(long, alias = "addresses", value_name = "LIST", value_parser = addresses)]
    address: Option<Addresses>,
    #[arg(help = help::REGISTER, long, value_name = "REGISTER")]
    register: Option<String>,
    #[arg(help = help::SCAN_TIMEOUT, long, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Go on through every speed and framing, even after devices have answered at one
    /// zh: 即使已有设备应答，也继续尝试其余波特率和校验方式
    #[arg(long)]
    all_speeds: bool,
    #[command(flatten)]
    format: Format,
}

fn timeout(text: &str) -> Result<Duration, Text> {
    let range = Duration::from_millis(10)..=Duration::from_mins(1);
    let timeout = humantime::parse_duration(text).ok().filter(|it| range.contains(it));
    timeout.ok_or(text!("expected a duration from 10ms to 1m", "时长须在 10ms 到 1m 之间"))
}

pub(super) async fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let (config, mut stop) = (Config::load(path)?, pin!(super::stop_signal()?));
    let (language, mut out) = (super::language(), std::io::stdout());
    let paste = Paste::new(&config, &options.link)?;
    let request = Request {
        link: options.link,
        addresses: options.address.map(|it| it.0).unwrap_or_default(),
        timeout: options.timeout,
        is_thorough: options.all_speeds,
        register: options.register,
        ..Request::default()
    };
    let (mut session, bar) = (Session::start(config, request).await?, super::progress(1));
    let (mut finds, mut garbled, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    let outcome = loop {
        // What was found so far is printed however it ends.
        let news = tokio::select! { news = session.next() => news, () = &mut stop => Ok(None) };
        match news {
            Ok(Some(ScanEvent::Progress { done, total, setting })) => {
                bar.set_length(total);
                bar.set_position(done);
                bar.set_message(setting.map(|it| format!("{it} ")).unwrap_or_default());
            }
            Ok(Some(ScanEvent::Found(find))) => {
                bar.suspend(|| eprintln!("{}", describe(&find, language)));
                finds.push(find);
            }
            Ok(Some(ScanEvent::Garbled(setting))) if !garbled.contains(&setting) => {
                garbled.push(setting)
            }
            Ok(Some(ScanEvent::Advice(advice))) if !keys.contains(&advice) => {
                bar.suspend(|| eprintln!("{}", advice.get(language)));
                keys.push(advice);
            }
            Ok(Some(ScanEvent::Registers(it))) => {
                bar.finish_and_clear();
                let table = super::table(it.header.get(language)).add_rows(it.rows).trim_fmt();
                match options.format.json {
                    true => writeln!(out, "{}", it.json)?,
                    false => writeln!(out, "{}\n\n{table}", it.caption)?,
                }
                return Ok(ExitCode::SUCCESS);
            }
            Ok(Some(_)) => {}
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    bar.finish_and_clear();
    let toml = paste.toml(&finds, &keys, language);
    match options.format.json {
        true => writeln!(out, "{}", json!({ "found": finds, "advice": keys, "toml": toml }))?,
        false => write!(out, "{toml}")?,
    }
    outcome?;
    if finds.is_empty() {
        eprintln!("{}", advice(&garbled, paste.is_polled, language));
    }
    Ok(if finds.is_empty() { FAILED.into() } else { ExitCode::SUCCESS })
}

fn describe(find: &Find, language: Language) -> String {
    let mut parts = vec![printable(&find.address)];
    parts.extend(find.pn.map(|pn| say!(language, "pn {pn}", "测量点 {pn}")));
    parts.extend(find.meter_id.as_deref().map(printable));
    parts.extend(find.setting.as_ref().map(Setting::to_string));
    parts.extend(find.model.as_deref().map(printable));
    if !find.profiles.is_empty() {
        parts.push(say!(
            language,
            "fits {names}",
            "符合 {names}",
            names = find.profiles.join(" / ")
        ));
    }
    parts.extend(
        find.device_id.as_ref().map(|id| say!(language, "configured as {id}", "已配置为 {id}")),
    );
    format!("{}{}", say!(language, "found ", "发现 "), language.list(&parts))
}

fn advice(garbled: &[Option<Setting>], is_polled: bool, language: Language) -> String {
    let settings = language.list(&Vec::from_iter(garbled.iter().flatten().map(Setting::to_string)));
    let at = if settings.is_empty() || garbled.len() > MAX_NAMED_SETTINGS {
        String::new()
    } else {
        format!(" ({settings})")
    };
    match garbled {
        _ if !is_polled => say!(
            language,
            "Nothing new has been heard on this link since the last start or reload. Check that the devices are set to this box's address and port, and wait until they report.",
            "自上次启动或重新加载以来，此链路未收到新设备的报文。请确认设备已指向本机的地址和端口，并等待其上报。"
        ),
        [] => say!(
            language,
            "Nothing answered. Check the devices' power, swap A and B, or give a slow device more time with --timeout 1s.",
            "没有设备应答。请检查设备供电，对调 A、B 线，或用 --timeout 1s 给慢速设备更多时间。"
        ),
        _ => say!(
            language,
            "Bytes came back{at}, but no valid reply. Check the protocol, swap A and B, and look for two devices with one address.",
            "收到了数据{at}，但没有有效应答。请核对协议，对调 A、B 线，并检查是否有两台设备地址相同。"
        ),
    }
}
