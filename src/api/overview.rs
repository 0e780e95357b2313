//! `GET /v1/overview`: the status in a size that does not grow with the devices.

use std::collections::BTreeMap;
use std::sync::Arc;

use metergate_core::status::{Presence, Status};
use metergate_telemetry::Rights;
use serde::Serialize;

use super::devices::Listed;
use super::reader::Reader;
use super::routes::Outcome;

const MAX_PROBLEMS: usize = 30;
const MAX_BUSES: usize = 30;
const MAX_STRANGERS: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Overview<'a> {
    /// Its `devices` are empty.
    #[serde(flatten)]
    status: Status,
    version: &'static str,
    timezone: &'a str,
    billing_day: i8,
    now_ts: i64,
    clock_synced: bool,
    rights: Vec<&'static str>,
    link_ids: &'a [String],
    groups: BTreeMap<&'a str, usize>,
    counts: Counts,
    /// By link: how many of its devices are online, and how many it has.
    lines: BTreeMap<&'a str, [usize; 2]>,
    /// The offline ones first.
    problems: Vec<Listed<'a>>,
}

#[derive(Default, Serialize)]
struct Counts {
    online: usize,
    /// Online, but with an error.
    troubled: usize,
    offline: usize,
    unknown: usize,
}

pub(super) async fn get(reader: Reader) -> Outcome {
    let agent = &reader.agent;
    agent.confirm_uplink().await;
    let (terminals, link_ids): (_, Arc<[String]>) = (agent.terminals(), agent.links());
    let (mut counts, mut groups) = (Counts::default(), BTreeMap::new());
    let (mut offline, mut others, mut lines) = (Vec::new(), Vec::new(), BTreeMap::new());
    for terminal in terminals.iter() {
        for (index, device) in terminal.shadow.devices().iter().enumerate() {
            let status = terminal.status(index);
            *match (status.state, &status.last_error) {
                (Presence::Online, None) => &mut counts.online,
                (Presence::Online, Some(_)) => &mut counts.troubled,
                (Presence::Offline, _) => &mut counts.offline,
                (Presence::Unknown, _) => &mut counts.unknown,
            } += 1;
            let [online, all] = lines.entry(device.link.as_str()).or_insert([0; 2]);
            (*online, *all) = (*online + usize::from(status.state == Presence::Online), *all + 1);
            device.point.groups.iter().for_each(|it| *groups.entry(it.as_str()).or_default() += 1);
            let list = if status.state == Presence::Offline { &mut offline } else { &mut others };
            if status.last_error.is_some() && list.len() < MAX_PROBLEMS {
                list.push(Listed::new(device, status));
            }
        }
    }
    let (gateway, now) = (agent.command_service.gateway(), agent.context.clock.now());
    let rights = [
        ("write", reader.caller.rights >= Rights::Write),
        ("control", reader.caller.rights >= Rights::Control),
        ("config", reader.may_configure),
    ];
    let mut status = agent.status_of(&[]);
    status.unknown_terminals.truncate(MAX_STRANGERS);
    status.buses.truncate(MAX_BUSES);
    Ok(reader.voice.json(&Overview {
        status,
        version: env!("CARGO_PKG_VERSION"),
        timezone: gateway.timezone.iana_name().unwrap_or("UTC"),
        billing_day: gateway.billing_day,
        now_ts: now.unix_ms,
        clock_synced: now.synced,
        rights: rights.into_iter().filter(|it| it.1).map(|it| it.0).collect(),
        link_ids: &link_ids,
        groups,
        counts,
        lines,
        problems: offline.into_iter().chain(others).take(MAX_PROBLEMS).collect(),
    }))
}
