//! `check`: whether everything that the hub needs is there.

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
use metergate_kafka::Right;
use metergate_text::{Text, text};
use serde::Serialize;
use tokio::runtime::Handle;

use super::{mark, tell};
use crate::config::{Config, Topic};
use crate::kafka::{Offsets, Role};
use crate::redis::Redis;
use crate::store::Store;

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) subject: Text,
    pub(super) ok: bool,
    pub(super) text: Text,
}

impl Finding {
    fn new(subject: Text, outcome: anyhow::Result<Text>) -> Self {
        let ok = outcome.is_ok();
        Self { subject, ok, text: outcome.unwrap_or_else(Text::of) }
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
        ensure!(
            !gateways.all.is_empty(),
            text!(
                "it has no devices: run `metergate-hub catalog load`",
                "其中没有设备，请运行 `metergate-hub catalog load`"
            )
        );
        Ok(text!("gateways: {count}", "{count} 个网关", count = gateways.all.len()))
    });
    let mut findings = vec![Finding::new(text!("catalog", "设备目录"), catalog)];
    findings.extend(topics(config));
    findings.push(self::store(config, store));
    findings.extend(config.redis.iter().map(|redis| {
        Finding::new(
            Text::of("redis"),
            Redis::new(redis)
                .and_then(|it| it.check())
                .map(|()| text!("it takes keys and channels", "键和频道均可用")),
        )
    }));

    let ok = findings.iter().all(|finding| finding.ok);
    if json {
        writeln!(std::io::stdout(), "{}", serde_json::json!({ "ok": ok, "findings": findings }))?;
    } else {
        for Finding { subject, ok, text } in findings {
            tell(text!("{mark} {subject}: {text}", "{mark}  {subject}：{text}", mark = mark(ok)))?;
        }
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub(super) fn store(config: &Config, store: &Store) -> Finding {
    Finding::new(
        text!("store", "历史库"),
        store.check().and_then(|()| {
            Ok(text!(
                "{store} takes writes and gives them back",
                "{store} 读写正常",
                store = config.history.store()?.name()
            ))
        }),
    )
}

pub(super) fn topics(config: &Config) -> Vec<Finding> {
    let bundles =
        config.fleet.runs_rollouts().then_some(("bundle_topic", &config.fleet.bundle_topic));
    let (mut findings, webhook, config) =
        (Vec::new(), config.webhook.as_ref().map(|_| Role::Webhook), &config.kafka);
    for role in [Role::Realtime, Role::Persistence].into_iter().chain(webhook) {
        let measured = Offsets::new(config, role)
            .and_then(|it| Ok((it.reaches()?.values().map(|it| it.lag()).sum::<i64>(), it)));
        let (lag, offsets) = match measured {
            Ok(measured) => measured,
            Err(error) => return vec![Finding::new(Text::of("kafka"), Err(error))],
        };
        if findings.is_empty() {
            let topics = config.topics().into_iter();
            findings.extend(
                topics
                    .chain(bundles)
                    .map(|(key, it)| Finding::new(Text::of(key), topic(&offsets, key, it))),
            );
        }
        let subject = match role {
            Role::Realtime => text!("realtime group", "实时消费组"),
            Role::Persistence => text!("persistence group", "入库消费组"),
            Role::Webhook => text!("webhook group", "Webhook 消费组"),
        };
        findings.push(Finding::new(
            subject,
            Ok(text!("messages after its offsets: {lag}", "待消费 {lag} 条")),
        ));
    }
    findings
}

fn topic(offsets: &Offsets, key: &str, topic: &Topic) -> anyhow::Result<Text> {
    let count = offsets.partitions_of(topic)?;
    let rights = match key {
        "dlq_topic" | "command_topic" => &[Right::Read, Right::Write][..],
        "bundle_topic" => &[Right::Write],
        _ => &[Right::Read],
    };
    let names = if rights.len() > 1 {
        text!("Read and Write", "Read 和 Write")
    } else {
        Text::of(format!("{:?}", rights[0]))
    };
    ensure!(
        count > 0,
        text!(
            "there is no topic {topic} that this login may see: create it, and grant {names} on it",
            "主题 {topic} 不存在，或此账号无权查看：请创建该主题，并授予 {names} 权限"
        )
    );
    for right in rights {
        let lacking = offsets.lacking(topic, *right)?;
        ensure!(
            lacking.is_empty(),
            text!(
                "this login lacks {right:?} on {topics}",
                "此账号缺少 {topics} 的 {right:?} 权限",
                topics = lacking.join(", ")
            )
        );
    }
    Ok(text!("{topic}, partitions: {count}", "{topic}，{count} 个分区"))
}
