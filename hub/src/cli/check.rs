//! `check`: whether everything that the hub needs is there.

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
use metergate_kafka::Right;
use serde::Serialize;
use tokio::runtime::Handle;

use crate::config::{Config, Topic};
use crate::kafka::{Offsets, Role};
use crate::redis::Redis;
use crate::store::Store;

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) subject: String,
    pub(super) ok: bool,
    pub(super) text: String,
}

impl Finding {
    fn new(subject: impl ToString, outcome: anyhow::Result<String>) -> Self {
        let ok = outcome.is_ok();
        Self {
            subject: subject.to_string(),
            ok,
            text: outcome.unwrap_or_else(|it| format!("{it:#}")),
        }
    }
}

pub(super) fn run(
    config: &Config,
    store: &Store,
    runtime: &Handle,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let gateways =
        crate::catalog::open(&config.catalog, None, runtime).and_then(|it| it.gateways());
    let catalog = gateways.and_then(|gateways| {
        ensure!(!gateways.all.is_empty(), "it has no devices: run `metergate-hub catalog load`");
        Ok(format!("gateways: {}", gateways.all.len()))
    });
    let mut findings = vec![Finding::new("catalog", catalog)];
    findings.extend(topics(config));
    findings.push(self::store(config, store));
    findings.extend(config.redis.iter().map(|redis| {
        Finding::new(
            "redis",
            Redis::new(redis)
                .and_then(|it| it.check())
                .map(|()| "it takes keys and channels".to_owned()),
        )
    }));

    let (ok, mut out) = (findings.iter().all(|finding| finding.ok), std::io::stdout().lock());
    if json {
        writeln!(out, "{}", serde_json::json!({ "ok": ok, "findings": findings }))?;
    } else {
        for Finding { subject, ok, text } in findings {
            writeln!(out, "{:6} {subject}: {text}", if ok { "ok" } else { "FAILED" })?;
        }
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(super) fn store(config: &Config, store: &Store) -> Finding {
    Finding::new(
        "store",
        store.check().and_then(|()| {
            Ok(format!("{} takes writes and gives them back", config.history.store()?.name()))
        }),
    )
}

pub(super) fn topics(config: &Config) -> Vec<Finding> {
    let (mut findings, webhook, config) =
        (Vec::new(), config.webhook.as_ref().map(|_| Role::Webhook), &config.kafka);
    for role in [Role::Realtime, Role::Persistence].into_iter().chain(webhook) {
        let measured = Offsets::new(config, role)
            .and_then(|it| Ok((it.reaches()?.values().map(|it| it.lag()).sum::<i64>(), it)));
        let (lag, offsets) = match measured {
            Ok(measured) => measured,
            Err(error) => return vec![Finding::new("kafka", Err(error))],
        };
        if findings.is_empty() {
            let topics = config.topics().into_iter();
            findings.extend(topics.map(|(key, it)| Finding::new(key, topic(&offsets, key, it))));
        }
        let subject = format!("{} group", role.name());
        findings.push(Finding::new(subject, Ok(format!("messages after its offsets: {lag}"))));
    }
    findings
}

fn topic(offsets: &Offsets, key: &str, topic: &Topic) -> anyhow::Result<String> {
    let count = offsets.partitions_of(topic)?;
    let rights = match key {
        "dlq_topic" | "command_topic" => &[Right::Read, Right::Write][..],
        _ => &[Right::Read],
    };
    let names = Vec::from_iter(rights.iter().map(|right| format!("{right:?}"))).join(" and ");
    ensure!(
        count > 0,
        "there is no topic {topic} that this login may see: create it, and grant {names} on it"
    );
    for right in rights {
        let lacking = offsets.lacking(topic, *right)?;
        ensure!(lacking.is_empty(), "this login lacks {right:?} on {}", lacking.join(", "));
    }
    Ok(format!("{topic}, partitions: {count}"))
}
