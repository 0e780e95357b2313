//! `[kafka]`.

use std::time::Duration;

use bytesize::{ByteSize, GIB, KIB};
use metergate_core::settings::Result;
use metergate_core::settings::field::Field;
use metergate_kafka::{MAX_TOPIC_BYTES, is_topic_name};
use metergate_text::{Text, text};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

const KEYS: &[&str] = &[
    "brokers",
    "raw_topic",
    "event_topic",
    "status_topic",
    "status_interval",
    "command_topic",
    "result_topic",
    "batch_size",
    "batches_in_flight",
    "upload_interval",
    "max_bandwidth",
    "properties",
];

/// Properties that delivery depends on, with the only values that keep the promise.
const GUARDED: &[(&[&str], &[&str], Text)] = &[
    (
        &["acks", "request.required.acks"],
        &["all", "-1"],
        Text::fixed(
            "an ack must mean that every replica has the record",
            "确认必须表示所有副本都已收到记录",
        ),
    ),
    (
        &["enable.idempotence"],
        &["true"],
        Text::fixed("retries would reorder and duplicate records", "重试会使记录乱序和重复"),
    ),
    (
        &["partitioner"],
        &["murmur2_random"],
        Text::fixed(
            "keys must be partitioned as Java's client does",
            "分区方式必须与 Java 客户端一致",
        ),
    ),
    (
        &["delivery.report.only.error"],
        &["false"],
        Text::fixed("the checkpoint moves only on acks", "上传进度只在收到确认后推进"),
    ),
    (
        &["transactional.id"],
        &[],
        Text::fixed("the uploader does not use transactions", "上传不使用事务"),
    ),
    (
        &["enable.gapless.guarantee"],
        &["false"],
        Text::fixed("one bad record would block all the others", "一条坏记录会阻塞其余所有记录"),
    ),
    (
        &["retries", "message.send.max.retries"],
        &[],
        Text::fixed("the agent decides what must be retried", "是否重试由网关程序决定"),
    ),
    (
        &["max.in.flight", "max.in.flight.requests.per.connection"],
        &["1", "2", "3", "4", "5"],
        Text::fixed("idempotence allows 5 at most", "幂等发送最多允许 5"),
    ),
    (
        &["queue.buffering.max.messages", "queue.buffering.max.kbytes"],
        &[],
        Text::fixed(
            "a batch might never fit; use `batch_size` and `batches_in_flight`",
            "队列可能放不下一批记录，请改用 `batch_size` 和 `batches_in_flight`",
        ),
    ),
    (
        &["statistics.interval.ms"],
        &[],
        Text::fixed("`max_bandwidth` depends on it", "`max_bandwidth` 依赖此项"),
    ),
    (
        &["enable.auto.commit"],
        &["false"],
        Text::fixed(
            "the offsets of commands are kept in the journal",
            "命令的偏移量保存在本地缓存中",
        ),
    ),
    (&["auto.offset.reset"], &["earliest"], Text::fixed("commands would be skipped", "会漏掉命令")),
    (
        &["test.mock.num.brokers"],
        &[],
        Text::fixed(
            "records would be acked by a broker that is not real",
            "记录会被模拟的服务器确认",
        ),
    ),
    (
        &["bootstrap.servers", "metadata.broker.list"],
        &[],
        Text::fixed("use `brokers`", "请使用 `brokers`"),
    ),
];

/// Has no `Debug`, since its properties hold secrets.
#[derive(Clone)]
pub(crate) struct Kafka {
    pub(crate) brokers: String,
    pub(crate) raw_topic: String,
    pub(crate) event_topic: Option<String>,
    pub(crate) status_topic: Option<String>,
    pub(crate) status_interval: Duration,
    pub(crate) command_topic: Option<String>,
    pub(crate) result_topic: Option<String>,
    pub(crate) batch_size: usize,
    pub(crate) batches_in_flight: usize,
    pub(crate) upload_interval: Duration,
    /// In bytes per second.
    pub(crate) max_bandwidth: Option<u64>,
    pub(crate) properties: Vec<(String, String)>,
}

impl Kafka {
    pub(crate) fn read(field: Field<'_>, gateway_id: &str) -> Result<Self> {
        let table = field.table(KEYS)?;
        let topic = |key| table.read(key, |field| topic(field, gateway_id));
        let mut properties = Vec::new();
        if let Some(field) = table.get("properties") {
            for field in field.open_table()?.fields() {
                read_property(field, field.key, &mut properties)?;
            }
        }
        let kafka = Self {
            brokers: brokers(table.require("brokers")?)?,
            raw_topic: topic("raw_topic")?.unwrap_or_else(|| "telemetry.raw".to_owned()),
            event_topic: topic("event_topic")?,
            status_topic: topic("status_topic")?,
            status_interval: table
                .read("status_interval", |field| {
                    field.duration(Duration::from_secs(1)..=Duration::from_hours(24))
                })?
                .unwrap_or(Duration::from_mins(1)),
            command_topic: topic("command_topic")?,
            result_topic: topic("result_topic")?,
            batch_size: table.read("batch_size", |field| field.integer(1..=10_000))?.unwrap_or(200),
            batches_in_flight: table
                .read("batches_in_flight", |field| field.integer(1..=100))?
                .unwrap_or(10),
            upload_interval: table
                .read("upload_interval", |field| {
                    field.duration(Duration::ZERO..=Duration::from_hours(24))
                })?
                .unwrap_or_default(),
            max_bandwidth: table.read("max_bandwidth", bandwidth)?,
            properties,
        };
        let mut written = kafka.record_topics();
        if kafka.status_topic.as_ref().is_some_and(|topic| written.contains(topic)) {
            return Err(table.require("status_topic")?.refuse(text!(
                "is a topic that holds the records",
                "是存放记录的主题，请另选一个"
            )));
        }
        written.extend(kafka.status_topic.iter().chain(&kafka.result_topic).cloned());
        if kafka.command_topic.as_ref().is_some_and(|topic| written.contains(topic)) {
            return Err(table.require("command_topic")?.refuse(text!(
                "is a topic that the gateway writes to",
                "是网关写入的主题，请另选一个"
            )));
        }
        Ok(kafka)
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// The way by which a hub offers it bundles, and learns what became of them.
    pub(crate) fn fleet_route(&self) -> Option<[String; 4]> {
        let [commands, results, status] =
            [&self.command_topic, &self.result_topic, &self.status_topic].map(Clone::clone);
        Some([self.brokers.clone(), commands?, results?, status?])
    }

    pub(crate) fn topic_for(&self, is_reading: bool) -> &str {
        self.event_topic.as_ref().filter(|_| !is_reading).unwrap_or(&self.raw_topic)
    }

    pub(crate) fn record_topics(&self) -> Vec<String> {
        let mut topics = [true, false].map(|it| self.topic_for(it).to_owned()).to_vec();
        topics.dedup();
        topics
    }

    pub(crate) fn warning(&self) -> Option<Text> {
        if !self.brokers.is_ascii() {
            return Some(text!(
                "`brokers` has a character that is not ASCII, such as a full-width colon",
                "`brokers` 中有非 ASCII 字符，如全角冒号"
            ));
        }
        (self.command_topic.is_some() && self.result_topic.is_none()).then(|| {
            text!(
                "there is no result_topic: commands from Kafka run unanswered",
                "未配置 result_topic，来自 Kafka 的命令会执行，但不返回结果"
            )
        })
    }
}

fn brokers(field: Field<'_>) -> Result<String> {
    let text = field.text()?;
    let valid = |broker: &str| {
        !broker.contains(':') || metergate_core::settings::transport::is_host_and_port(broker)
    };
    if text.contains('@') {
        return Err(field.error(text!(
            "takes a host and port alone, with no login",
            "只能写主机和端口，不能带用户名或密码"
        )));
    } else if text.split(',').map(str::trim).any(|broker| broker.is_empty() || !valid(broker)) {
        return Err(field.refuse(text!(
            "is not a list such as \"kafka-1:9092,kafka-2:9092\"",
            "不是服务器列表，应形如 \"kafka-1:9092,kafka-2:9092\""
        )));
    }
    Ok(text)
}

/// The unit must be bytes, since `kb/s` is as often meant as bits.
fn bandwidth(field: Field<'_>) -> Result<u64> {
    let text = field.text()?;
    let size = text.trim().trim_end_matches("/s");
    let bytes = size.parse::<ByteSize>().ok().filter(|_| size.ends_with('B'));
    bytes.map(|it| it.as_u64()).filter(|it| (KIB / 2..=GIB).contains(it)).ok_or_else(|| {
        field.refuse(text!(
            "is not in bytes per second, from \"512B/s\" to \"1GiB/s\", as in \"16KiB/s\"",
            "须为 \"512B/s\" 到 \"1GiB/s\" 之间的每秒字节数，如 \"16KiB/s\""
        ))
    })
}

fn topic(field: Field<'_>, gateway_id: &str) -> Result<String> {
    let name = field.text()?;
    if gateway_id.is_empty() && name.contains("{gatewayId}") {
        return Err(field.refuse(text!(
            "needs a gateway's id: give --gateway",
            "需要网关编号，请指定 --gateway"
        )));
    }
    let name = name.replace("{gatewayId}", gateway_id);
    if !is_topic_name(&name) {
        return Err(field.refuse(text!(
            "is not a topic name: Kafka takes 1 to {MAX_TOPIC_BYTES} of a-z A-Z 0-9 . _ -",
            "不是主题名：须为 1 到 {MAX_TOPIC_BYTES} 个字符，只能含 a-z A-Z 0-9 . _ -"
        )));
    }
    Ok(name)
}

/// TOML reads an unquoted `sasl.username` as nested tables, so those are flattened.
fn read_property(
    field: Field<'_>,
    name: &str,
    properties: &mut Vec<(String, String)>,
) -> Result<()> {
    if let Ok(table) = field.open_table() {
        return table.fields().try_for_each(|inner| {
            read_property(inner, &format!("{name}.{}", inner.key), properties)
        });
    }
    let field = Field { key: name, ..field };
    let value = field.text()?;
    let bare_name = name.trim_start_matches("topic.");
    for (names, allowed, why) in GUARDED {
        if names.contains(&bare_name) && !allowed.contains(&value.as_str()) {
            return Err(field.error(text!("cannot be changed: {why}", "不可更改：{why}")));
        }
    }
    // librdkafka's own message would repeat the value.
    match ClientConfig::new().set(name, &value).create_native_config() {
        Ok(_) => properties.push((name.to_owned(), value)),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            return Err(
                field.error(text!("librdkafka has no such property", "librdkafka 没有此属性"))
            );
        }
        Err(_) => {
            return Err(field.error(text!(
                "this build of librdkafka does not accept the value",
                "内置的 librdkafka 不接受此值"
            )));
        }
    }
    Ok(())
}
