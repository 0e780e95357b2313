//! What the polls ask of each serial port, by the configuration alone.

use std::collections::BTreeMap;
use std::time::Duration;

use metergate_text::{Text, text};

use super::Link;
use crate::settings::Endpoint;

/// What a quick meter takes to answer. Some standards allow no less.
pub const USUAL_TURNAROUND: Duration = Duration::from_millis(20);

/// One poll that nothing goes wrong with.
pub struct PollCost {
    pub interval: Duration,
    pub time: Duration,
}

/// Of a request and its reply, which have `bytes` together.
pub fn exchange_time(endpoint: &Endpoint, silence: Duration, bytes: usize) -> Duration {
    silence + USUAL_TURNAROUND + endpoint.character_time() * bytes as u32
}

/// One for each port that its polls do not fit on. The speed behind a socket is not known.
pub fn overload_warnings(links: &[Link]) -> Vec<Text> {
    let mut ports = BTreeMap::<String, (Vec<&str>, f64)>::new();
    for link in links {
        let Some(endpoint @ Endpoint::Serial(_)) = link.endpoint() else { continue };
        let (names, load) = ports.entry(endpoint.identity()).or_default();
        let polls = link.config.poll_costs();
        *load += polls.iter().map(|it| it.time.div_duration_f64(it.interval)).sum::<f64>();
        names.push(&link.name);
    }
    let overloaded = ports.into_iter().filter(|(_, (_, load))| *load > 1.0);
    Vec::from_iter(overloaded.map(|(port, (names, load))| {
        text!(
            "the bus on {port} ({names}) cannot carry its polls: they need {percent}% of its time if each device answers in {millis} ms, so some will be skipped. Make each `interval` at least {factor} times as long, read less, raise `baud`, or move devices to another bus",
            "串口 {port}（{names}）的总线来不及完成采集：按每台设备 {millis} ms 应答计算，需要占用 {percent}% 的时间，部分采集将被跳过。请把各 `interval` 至少调大到 {factor} 倍，或减少采集内容、提高 `baud`、把部分设备移到其他总线",
            names = names.join(", "),
            percent = (load * 100.0).ceil(),
            factor = (load * 10.0).ceil() / 10.0,
            millis = USUAL_TURNAROUND.as_millis()
        )
    }))
}
