//! The way to Kafka, a step at a time. Nothing is written to it.

use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout};

use super::{Report, Verdict};
use crate::config::Kafka;
use crate::kafka::{self, Troubles};
use crate::status::{Status, UplinkState};

const PATIENCE: Duration = Duration::from_secs(6);
const USUAL_PORT: u16 = 9092;
/// What the largest reading needs.
const LEAST_MESSAGE_BYTES: i64 = 256 << 10;
const DAY_MS: i64 = 86_400_000;

pub(super) async fn examine(report: &mut Report<'_>, config: &Kafka, status: Option<&Status>) {
    let mut is_reached = false;
    for broker in config.brokers.split(',').map(str::trim) {
        let address =
            if broker.contains(':') { broker.to_owned() } else { format!("{broker}:{USUAL_PORT}") };
        is_reached |= reach(report, &address).await;
    }
    let Some((client, cluster)) = is_reached.then(|| log_in(report, config)).flatten() else {
        return;
    };
    for broker in cluster.brokers() {
        advertised(report, broker.host(), broker.port() as u16).await;
    }
    let records = config.record_topics();
    let others = [&config.status_topic, &config.command_topic, &config.result_topic];
    for name in records.iter().chain(others.into_iter().flatten()) {
        if topic(report, &client, name) && records.contains(name) {
            settings(report, config, name).await;
        }
    }
    let uplink = status.map(|status| &status.uplink).filter(|it| it.state == UplinkState::Down);
    if let Some(cause) = uplink.and_then(|uplink| uplink.last_error.as_ref()) {
        let fix = [
            "The agent tries again by itself. If all above is well, the login may lack the right to write.",
            "网关程序会自动重试。若以上各项均正常，可能是该账号没有写入权限。",
        ];
        report.on("kafka.upload", "").blame(Verdict::Failed, cause, fix);
    }
}

async fn in_time<T>(work: impl Future<Output = std::io::Result<T>>) -> Result<T, String> {
    timeout(PATIENCE, work)
        .await
        .map_or_else(|_| Err("timed out".to_owned()), |it| it.map_err(|it| it.to_string()))
}

async fn reach(report: &mut Report<'_>, broker: &str) -> bool {
    let addresses = match in_time(lookup_host(broker)).await {
        Ok(addresses) => Vec::from_iter(addresses),
        Err(cause) => {
            let fix = [
                "Check the spelling and /etc/resolv.conf, or give an IP address.",
                "请核对拼写和 /etc/resolv.conf，或改用 IP 地址。",
            ];
            report.on("kafka.name", broker).blame(Verdict::Failed, &cause, fix);
            return false;
        }
    };
    let listed = Vec::from_iter(addresses.iter().map(|it| it.ip().to_string())).join(", ");
    report.on("kafka.name", broker).ok([&listed; 2]);
    let (check, connected) =
        (report.on("kafka.connection", broker), in_time(TcpStream::connect(&addresses[..])).await);
    match &connected {
        Ok(_) => check.ok(["connected", "已连通"]),
        Err(cause) if cause.contains("refused") => check.blame(
            Verdict::Failed,
            cause,
            ["The host is there, but nothing listens on that port. Check the port, and that Kafka runs.", "主机可达，但该端口无人监听。请核对端口，并确认 Kafka 已启动。"],
        ),
        Err(cause) => check.blame(
            Verdict::Failed,
            cause,
            ["Check the cable or SIM, the default route, the VPN and any firewall.", "请检查网线或 SIM 卡、默认路由、VPN 和防火墙。"],
        ),
    }
    connected.is_ok()
}

fn log_in(report: &mut Report<'_>, config: &Kafka) -> Option<(BaseConsumer<Troubles>, Metadata)> {
    let protocol = config.properties.iter().find(|(name, _)| name == "security.protocol");
    let uses = |layer| protocol.is_some_and(|(_, value)| value.to_lowercase().contains(layer));
    let client: BaseConsumer<Troubles> = match kafka::client(config, &[], Troubles::default()) {
        Ok(client) => client,
        Err(error) => {
            let fix = [
                "Check [kafka.properties], and the files that it names.",
                "请检查 [kafka.properties] 及其中引用的文件。",
            ];
            report.on("kafka.settings", "").blame(Verdict::Failed, &format!("{error:#}"), fix);
            return None;
        }
    };
    let (deadline, step) = (Instant::now() + 2 * PATIENCE, Duration::from_secs(2));
    let outcome = loop {
        let error = match client.fetch_metadata(Some(&config.raw_topic), step) {
            Ok(metadata) => break Ok(metadata),
            Err(error) => error,
        };
        while client.poll(Duration::from_millis(50)).is_some() && Instant::now() < deadline {}
        match client.context().first() {
            Some(trouble) => break Err(trouble),
            None if Instant::now() >= deadline => break Err((None, error.to_string())),
            None => {}
        }
    };
    let is_tls_fault =
        matches!(&outcome, Err((code, _)) if uses("ssl") && *code != Some(Code::Authentication));
    if uses("ssl") && !is_tls_fault {
        report.on("kafka.tls", "").ok(["the certificate is accepted", "证书验证通过"]);
    }
    let (check, fix) = match &outcome {
        Ok(_) if uses("sasl") => ("kafka.login", ["accepted", "登录成功"]),
        Ok(_) => ("kafka.login", ["none is needed", "无需登录"]),
        Err((Some(Code::Authentication), _)) => (
            "kafka.login",
            [
                "Check sasl.username, sasl.password and sasl.mechanism. The password may be in metergate.env.",
                "请核对 sasl.username、sasl.password 和 sasl.mechanism。密码可能写在 metergate.env 中。",
            ],
        ),
        Err(_) if is_tls_fault => (
            "kafka.tls",
            [
                "Check ssl.ca.location, that `brokers` has the certificate's name, the clock, and that this port speaks TLS.",
                "请核对 ssl.ca.location、`brokers` 是否与证书中的名称一致、本机时钟，以及该端口是否启用了 TLS。",
            ],
        ),
        Err(_) => (
            "kafka.login",
            [
                "The port does not answer as Kafka. If it needs TLS or a login, set security.protocol.",
                "该端口未按 Kafka 协议应答。若需要 TLS 或登录，请设置 security.protocol。",
            ],
        ),
    };
    match &outcome {
        Ok(_) => report.on(check, "").ok(fix),
        Err((_, cause)) => report.on(check, "").blame(Verdict::Failed, cause, fix),
    }
    Some((client, outcome.ok()?))
}

/// Records go to the addresses that the cluster gives out, not to those in `brokers`.
async fn advertised(report: &mut Report<'_>, host: &str, port: u16) {
    if let Err(cause) = in_time(TcpStream::connect((host, port))).await {
        let fix = [
            "The cluster gives out an address that this box cannot reach. Correct the broker's advertised.listeners, or add the name to /etc/hosts.",
            "集群对外公布的地址本机无法访问。请改正 broker 的 advertised.listeners，或将该名称加入 /etc/hosts。",
        ];
        report.on("kafka.advertised", format!("{host}:{port}")).blame(Verdict::Failed, &cause, fix);
    }
}

fn topic(report: &mut Report<'_>, client: &BaseConsumer<Troubles>, name: &str) -> bool {
    let (check, metadata) =
        (report.on("kafka.topic", name), client.fetch_metadata(Some(name), PATIENCE));
    let described = metadata.as_ref().ok().and_then(|it| it.topics().first());
    let found = described.map(|it| (it.error().map(Code::from), it.partitions().len()));
    match found {
        Some((None, count @ 1..)) => {
            check.ok([&format!("partitions: {count}"), &format!("{count} 个分区")]);
            return true;
        }
        Some((None | Some(Code::UnknownTopicOrPartition), _)) => check.fail(
            ["it does not exist", "主题不存在"],
            [
                "Have the platform create it, or correct its name in [kafka].",
                "请让平台方创建该主题，或改正 [kafka] 中的主题名。",
            ],
        ),
        other => check.blame(
            Verdict::Failed,
            &other
                .and_then(|(code, _)| code)
                .map_or("timed out".to_owned(), |code| code.to_string()),
            [
                "Ask the platform whether the topic is well, and whether this login may use it.",
                "请向平台方确认主题状态，以及该账号是否有权使用。",
            ],
        ),
    }
    false
}

async fn settings(report: &mut Report<'_>, config: &Kafka, name: &str) {
    let described = async {
        let admin: AdminClient<Troubles> = kafka::client(config, &[], Troubles::default()).ok()?;
        let options = AdminOptions::new().request_timeout(Some(PATIENCE / 2));
        admin.describe_configs(&[ResourceSpecifier::Topic(name)], &options).await.ok()?.pop()?.ok()
    };
    let Some(described) = described.await.filter(|it| !it.entries.is_empty()) else {
        return report
            .on("kafka.topic_settings", name)
            .ok(["the broker does not tell them", "broker 未提供主题配置"]);
    };
    let faults = faults(&described);
    for (key, value, verdict, why) in &faults {
        let fix = [
            format!("{} Have the platform change it.", why[0]),
            format!("{}请让平台方修改。", why[1]),
        ];
        report.on("kafka.topic_settings", name).blame(
            *verdict,
            &format!("{key}={value}"),
            [&fix[0], &fix[1]],
        );
    }
    if faults.is_empty() {
        report.on("kafka.topic_settings", name).ok(["suitable", "配置合适"]);
    }
}

fn faults(topic: &ConfigResource) -> Vec<(&str, &str, Verdict, [&'static str; 2])> {
    let judged = topic.entries.iter().filter_map(|entry| {
        let value = entry.value.as_deref()?;
        let is_below = |least| value.parse().is_ok_and(|it: i64| (0..least).contains(&it));
        let (verdict, why) = match entry.name.as_str() {
            "cleanup.policy" if value.contains("compact") => (
                Verdict::Failed,
                [
                    "Compaction keeps one record of each device, and deletes the others.",
                    "压缩策略只保留每台设备的最后一条记录，其余会被删除。",
                ],
            ),
            "max.message.bytes" if is_below(LEAST_MESSAGE_BYTES) => {
                (Verdict::Warning, ["A large reading may be rejected.", "较大的记录可能被拒收。"])
            }
            "retention.ms" if is_below(DAY_MS) => (
                Verdict::Warning,
                ["Records are deleted within a day.", "记录不到一天就会被删除。"],
            ),
            _ => return None,
        };
        Some((entry.name.as_str(), value, verdict, why))
    });
    judged.collect()
}
