//! Each topic that the gateway uses: whether it is there, may be used, and keeps what it is sent.

use std::collections::HashMap;

use metergate_kafka::{Description, Right, describe};
use metergate_text::{Text, text};
use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::MetadataTopic;

use super::kafka::PATIENCE;
use super::{Report, Verdict};
use crate::kafka::Kafka;

/// What the largest reading needs.
const LEAST_MESSAGE_BYTES: i64 = 256 << 10;
const DAY_MS: i64 = 86_400_000;
const ASK: Text = Text::fixed(
    "Ask the platform whether the topic is well, and whether this login may use it.",
    "请向平台方确认主题状态，以及该账号是否有权使用。",
);

pub(super) async fn examine<C: ClientContext>(
    report: &mut Report<'_>,
    config: &Kafka,
    client: &Client<C>,
) {
    let records = config.record_topics();
    let written = records.iter().chain(&config.status_topic).chain(&config.result_topic);
    let read = config.command_topic.iter().map(|name| (name, Right::Read));
    for (name, right) in written.map(|name| (name, Right::Write)).chain(read) {
        let Some(description) = find(report, client, name, right) else { continue };
        rights(report, name, &description, right);
        let settings = match records.contains(name) {
            true => settings(report, config, name, &description).await,
            false => None,
        };
        let least = settings.and_then(|it| it.get("min.insync.replicas")?.parse().ok());
        match client.fetch_metadata(Some(name), PATIENCE) {
            Ok(cluster) => {
                let brokers = cluster.brokers().len();
                cluster.topics().iter().for_each(|it| replicas(report, it, least, brokers));
            }
            Err(error) => {
                report.on("kafka.replicas", name).fail(Text::of(&error), ASK);
            }
        }
    }
}

fn find<C: ClientContext>(
    report: &mut Report<'_>,
    client: &Client<C>,
    name: &String,
    right: Right,
) -> Option<Description> {
    let described = describe(client, std::slice::from_ref(name), PATIENCE);
    let check = report.on("kafka.topic", name);
    match described.map(|mut all| all.remove(0).map_err(|error| error.code)) {
        Ok(Ok(description @ Description { partitions: count @ 1.., .. })) => {
            check.ok(text!("partitions: {count}", "{count} 个分区"));
            return Some(description);
        }
        Ok(Ok(_) | Err(Code::UnknownTopicOrPartition)) => check.fail(
            text!("it does not exist", "主题不存在"),
            text!(
                "Have the platform create it, or correct its name in [kafka].",
                "请让平台方创建该主题，或改正 [kafka] 中的主题名。"
            ),
        ),
        Ok(Err(Code::TopicAuthorizationFailed)) => lacks(report, name, right),
        Ok(Err(code)) => check.fail(Text::of(code), ASK),
        Err(error) => check.fail(Text::of(&error), ASK),
    }
    None
}

fn rights(report: &mut Report<'_>, name: &str, description: &Description, right: Right) {
    let check = report.on("kafka.rights", name);
    match description.allows(right) {
        Some(true) => check.ok(text!("{right:?} is granted", "有 {right:?} 权限")),
        Some(false) => lacks(report, name, right),
        None => check.skip(
            text!("the broker does not tell them", "broker 未提供权限信息"),
            text!(
                "Start the agent: `metergate status` names a right that it lacks.",
                "请启动网关程序：若缺少权限，`metergate status` 会指出。"
            ),
        ),
    }
}

fn lacks(report: &mut Report<'_>, name: &str, right: Right) {
    report.on("kafka.rights", name).fail(
        text!("this login lacks {right:?} on it", "此账号缺少该主题的 {right:?} 权限"),
        text!(
            "Check its name in [kafka], and have the platform grant the right.",
            "请核对 [kafka] 中的主题名，并让平台方授予该权限。"
        ),
    );
}

/// `least` is its `min.insync.replicas`, if that is known.
fn replicas(report: &mut Report<'_>, topic: &MetadataTopic, least: Option<usize>, brokers: usize) {
    let (check, partitions) = (report.on("kafka.replicas", topic.name()), topic.partitions());
    let in_sync = partitions.iter().map(|it| if it.leader() < 0 { 0 } else { it.isr().len() });
    let in_sync = in_sync.min().unwrap_or(0);
    let all = partitions.iter().map(|it| it.replicas().len()).min().unwrap_or(0);
    // Kafka asks for no more than there are.
    let least = least.unwrap_or(1).min(all).max(1);
    let counts = text!("{in_sync} of {all} in sync", "{all} 个副本中 {in_sync} 个同步");
    let restore = text!(
        "Have the platform bring its brokers back. Records wait in the journal if need be.",
        "请让平台方恢复 broker。必要时记录会留在本地缓存中。"
    );
    if in_sync < least {
        let message = text!(
            "{counts}, and min.insync.replicas asks for {least}",
            "{counts}，而 min.insync.replicas 要求 {least} 个"
        );
        check.fail(message, restore);
    } else if in_sync < all {
        check.warn(counts, restore);
    } else if all == 1 && brokers > 1 {
        check.warn(
            text!("it has no second copy", "主题只有一个副本"),
            text!(
                "A broker's power cut can lose acked records. Have the platform add replicas.",
                "broker 断电可能丢失已确认的记录。请让平台方增加副本。"
            ),
        );
    } else {
        check.ok(counts);
    }
}

async fn settings(
    report: &mut Report<'_>,
    config: &Kafka,
    name: &str,
    description: &Description,
) -> Option<HashMap<String, String>> {
    let (check, ask) = (
        report.on("kafka.topic_settings", name),
        text!(
            "Ask the platform for DescribeConfigs on the topic, or whether it is compacted and how long it keeps records.",
            "请让平台方授予该主题的 DescribeConfigs 权限，或确认主题是否启用了压缩策略、记录保留多久。"
        ),
    );
    if description.allows(Right::DescribeConfigs) == Some(false) {
        let message = text!(
            "not checked: this login lacks DescribeConfigs on it",
            "未检查：此账号缺少该主题的 DescribeConfigs 权限"
        );
        check.warn(message, ask);
        return None;
    }
    let Some(settings) = crate::kafka::topic_settings(config, name).await else {
        check.skip(text!("the broker does not tell them", "broker 未提供主题配置"), ask);
        return None;
    };
    let mut faults = Vec::from_iter(settings.iter().filter_map(|(key, value)| {
        fault(key, value).map(|(verdict, why)| (verdict, format!("{key}={value}"), why))
    }));
    if faults.is_empty() {
        check.ok(text!("suitable", "配置合适"));
    }
    faults.sort_by_key(|(verdict, setting, _)| (*verdict, setting.clone()));
    for (verdict, setting, why) in faults {
        let fix = text!("{why} Have the platform change it.", "{why}请让平台方修改。");
        report.on("kafka.topic_settings", name).add(verdict, Text::of(setting), Some(fix));
    }
    Some(settings)
}

fn fault(key: &str, value: &str) -> Option<(Verdict, Text)> {
    let is_below = |least| value.parse().is_ok_and(|it: i64| (0..least).contains(&it));
    Some(match key {
        "cleanup.policy" if value.contains("compact") => (
            Verdict::Failed,
            text!(
                "Compaction keeps one record of each device, and deletes the others.",
                "压缩策略只保留每台设备的最后一条记录，其余会被删除。"
            ),
        ),
        "max.message.bytes" if is_below(LEAST_MESSAGE_BYTES) => {
            (Verdict::Warning, text!("A large reading may be rejected.", "较大的记录可能被拒收。"))
        }
        "retention.ms" if is_below(DAY_MS) => (
            Verdict::Warning,
            text!("Records are deleted within a day.", "记录不到一天就会被删除。"),
        ),
        _ => return None,
    })
}
