//! `trace`: the running agent's frames on one link, timed and decoded.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::pin::pin;

use hyper::Method;
use metergate_core::link::{Sighting, Traced};
use metergate_core::protocol::FrameFields;
use metergate_core::protocol::decode::{Failure, Hints};
use metergate_core::settings::Gateway;
use metergate_text::say;
use serde_json::json;

use super::{Format, printable};
use crate::api::TraceLine;
use crate::config::Config;
use crate::drivers::explain;
use crate::socket::Client;
use crate::trace::{Framer, PATIENCE};

const MAX_PEERS: usize = 10_000;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The NAME of a [links.NAME]
    /// zh: 链路名，即 [links.NAME] 中的 NAME
    link: String,
    /// Stop after this many frames
    /// zh: 显示这么多帧后停止
    #[arg(long, value_name = "COUNT")]
    count: Option<usize>,
    /// One line to a frame, not decoded
    /// zh: 每帧一行，不解析
    #[arg(long)]
    brief: bool,
    #[command(flatten)]
    format: Format,
}

struct Printer {
    options: Options,
    gateway: Gateway,
    /// By peer, when it was last sent something.
    asked: HashMap<String, i64>,
    framer: Framer,
}

pub(super) async fn run(path: &Path, options: Options) -> anyhow::Result<()> {
    let (gateway, mut stop) = (Config::load_gateway(path)?, pin!(super::stop_signal()?));
    let route = format!("/cli/trace/{}", super::url_escaped(&options.link));
    let mut feed =
        Client::running(&gateway.data_dir).await?.follow(Method::GET, &route, Vec::new()).await?;
    eprintln!(
        "{}",
        say!(super::language(), "Tracing. Ctrl-C ends it.", "正在跟踪报文，按 Ctrl-C 结束。")
    );
    let mut printer =
        Printer { options, gateway, asked: HashMap::new(), framer: Framer::default() };
    while printer.options.count != Some(0) {
        tokio::select! {
            () = &mut stop => return printer.flush(),
            () = tokio::time::sleep(PATIENCE), if printer.framer.is_waiting() => printer.flush()?,
            line = feed.next() => match line? {
                TraceLine::Bytes(traced) => printer.take(traced)?,
                TraceLine::Missed { missed } => eprintln!("{}", say!(super::language(), "({missed} frames were too quick to show)", "（{missed} 帧来不及显示）")),
            },
        }
    }
    Ok(())
}

impl Printer {
    fn take(&mut self, traced: Traced) -> anyhow::Result<()> {
        self.framer.take(traced).iter().try_for_each(|frame| self.print(frame))
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        self.framer.flush().map_or(Ok(()), |traced| self.print(&traced))
    }

    fn print(&mut self, traced: &Traced) -> anyhow::Result<()> {
        match &mut self.options.count {
            Some(0) => return Ok(()),
            Some(count) => *count -= 1,
            None => {}
        }
        let after_ms = self.asked.remove(&traced.peer).filter(|_| traced.kind != Sighting::Sent);
        let after_ms = after_ms.map(|asked| traced.ts - asked);
        if traced.kind == Sighting::Sent && self.asked.len() < MAX_PEERS {
            self.asked.insert(traced.peer.clone(), traced.ts);
        }
        let text =
            str::from_utf8(&traced.bytes).ok().filter(|it| it.trim_start().starts_with(['{', '[']));
        let decoded = (text.is_none() && !traced.bytes.is_empty())
            .then(|| explain(&traced.bytes, Hints::default()));
        let line = if self.options.format.json {
            let mut line = json!(traced);
            (line["afterMs"], line["text"]) = (after_ms.into(), text.into());
            match &decoded {
                Some(Ok(sheet)) => line["frame"] = json!(sheet),
                Some(Err(failure)) => {
                    line["error"] = failure.describe().get(super::language()).into()
                }
                None => {}
            }
            line.to_string()
        } else {
            self.describe(traced, after_ms, text, decoded.filter(|_| !self.options.brief))
        };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }

    fn describe(
        &self,
        traced: &Traced,
        after_ms: Option<i64>,
        text: Option<&str>,
        decoded: Option<Result<FrameFields, Failure>>,
    ) -> String {
        let Traced { ts, kind, peer, bytes } = traced;
        let (language, timezone) = (super::language(), &self.gateway.timezone);
        let time = jiff::Timestamp::from_millisecond(*ts).unwrap_or_default();
        let mut parts = vec![timezone.to_datetime(time).strftime("%T%.3f").to_string()];
        parts.push(match kind {
            Sighting::Sent => say!(language, "TX", "发送"),
            Sighting::Received => say!(language, "RX", "接收"),
            Sighting::Timeout => say!(language, "-- no valid reply", "-- 无有效应答"),
        });
        parts.extend(Some(printable(peer)).filter(|peer| !peer.is_empty()));
        let line = str::from_utf8(bytes).ok().and_then(|it| it.strip_suffix("\r\n"));
        match text.or(line.filter(|it| it.starts_with(':'))) {
            Some(text) => parts.push(printable(text)),
            None => parts.extend(bytes.iter().map(|byte| format!("{byte:02X}"))),
        }
        parts.extend(after_ms.map(|ms| format!("(+{ms} ms)")));
        let details = decoded.map(|it| {
            it.map_or_else(|it| it.describe().into_string(language), |it| it.render(language))
        });
        let details =
            details.iter().flat_map(|it| it.lines()).map(|it| format!("\n    {}", printable(it)));
        parts.join(" ") + &String::from_iter(details)
    }
}
