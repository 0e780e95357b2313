//! The way to Kafka, a step at a time. Nothing is written to it.

use std::time::Duration;

use metergate_core::status::{Status, UplinkState};
use metergate_kafka::{ClientError, Events};
use metergate_text::{Text, text};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout};

use super::{Report, topics};
use crate::kafka::{self, Kafka, TlsFault};

pub(super) const PATIENCE: Duration = Duration::from_secs(6);
const USUAL_PORT: u16 = 9092;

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
    topics::examine(report, config, client.client()).await;
    let Some(uplink) = status.map(|status| &status.uplink) else { return };
    let fix = text!(
        "The agent tries again by itself. If all above is well, wait half a minute.",
        "网关程序会自动重试。若以上各项均正常，请等待半分钟。"
    );
    if let Some(cause) = uplink.last_error.as_ref().filter(|_| uplink.state == UplinkState::Down) {
        report.on("kafka.upload", "").fail(cause.clone(), fix.clone());
    }
    for (topic, cause) in &uplink.topic_errors {
        report.on("kafka.upload", topic).fail(cause.clone(), fix.clone());
    }
}

async fn in_time<T>(work: impl Future<Output = std::io::Result<T>>) -> Result<T, Text> {
    timeout(PATIENCE, work)
        .await
        .map_or_else(|_| Err(text!("timed out", "超时")), |it| it.map_err(Text::of))
}

async fn reach(report: &mut Report<'_>, broker: &str) -> bool {
    let addresses = match in_time(lookup_host(broker)).await {
        Ok(addresses) => Vec::from_iter(addresses),
        Err(cause) => {
            let fix = text!(
                "Check the spelling and /etc/resolv.conf, or give an IP address.",
                "请核对拼写和 /etc/resolv.conf，或改用 IP 地址。"
            );
            report.on("kafka.name", broker).fail(cause, fix);
            return false;
        }
    };
    let listed = Vec::from_iter(addresses.iter().map(|it| it.ip().to_string())).join(", ");
    report.on("kafka.name", broker).ok(Text::of(listed));
    let (check, connected) =
        (report.on("kafka.connection", broker), in_time(TcpStream::connect(&addresses[..])).await);
    match &connected {
        Ok(_) => check.ok(text!("connected", "已连通")),
        Err(cause) if cause.to_string().contains("refused") => check.fail(cause.clone(),
            text!("The host is there, but nothing listens on that port. Check the port, and that Kafka runs.", "主机可达，但该端口无人监听。请核对端口，并确认 Kafka 已启动。"),
        ),
        Err(cause) => check.fail(cause.clone(),
            text!("Check the cable or SIM, the default route, the VPN and any firewall.", "请检查网线或 SIM 卡、默认路由、VPN 和防火墙。"),
        ),
    }
    connected.is_ok()
}

fn log_in(report: &mut Report<'_>, config: &Kafka) -> Option<(BaseConsumer<Events>, Metadata)> {
    let protocol = config.property("security.protocol").unwrap_or_default().to_lowercase();
    let client = match kafka::settings(config, &[]).create(Events::default()) {
        Ok(client) => client,
        Err(error) => {
            let fix = text!(
                "Check [kafka.properties], and the files that it names.",
                "请检查 [kafka.properties] 及其中引用的文件。"
            );
            report.on("kafka.settings", "").fail(Text::of(&error), fix);
            return None;
        }
    };
    let outcome = first_answer(&client, &config.raw_topic);
    match &outcome {
        Err(error) if protocol.contains("ssl") && error.code != Some(Code::Authentication) => {
            let fault = TlsFault::find(config, error);
            let cause = fault.as_ref().map_or(Text::of(error), |it| Text::of(it).because(error));
            report.on("kafka.tls", "").fail(cause, tls_fix(fault.as_ref()));
            return None;
        }
        _ if protocol.contains("ssl") => certificate(report, config),
        _ => {}
    }
    let check = report.on("kafka.login", "");
    match &outcome {
        Ok(_) if protocol.contains("sasl") => check.ok(text!("accepted", "登录成功")),
        Ok(_) => check.ok(text!("none is needed", "无需登录")),
        Err(error) if error.code == Some(Code::Authentication) => check.fail(
            kafka::explain(config, error),
            text!("Check sasl.username, sasl.password and sasl.mechanism. The password may be in metergate.env.", "请核对 sasl.username、sasl.password 和 sasl.mechanism。密码可能写在 metergate.env 中。"),
        ),
        Err(error) => check.fail(
            Text::of(error),
            text!("The port does not answer as Kafka. If it needs TLS or a login, set security.protocol.", "该端口未按 Kafka 协议应答。若需要 TLS 或登录，请设置 security.protocol。"),
        ),
    }
    Some((client, outcome.ok()?))
}

fn first_answer(client: &BaseConsumer<Events>, topic: &str) -> Result<Metadata, ClientError> {
    let (deadline, step) = (Instant::now() + 2 * PATIENCE, Duration::from_secs(2));
    loop {
        let silence = match client.fetch_metadata(Some(topic), step) {
            Ok(metadata) => return Ok(metadata),
            Err(error) => ClientError { code: None, reason: error.to_string() },
        };
        while client.poll(Duration::from_millis(50)).is_some() && Instant::now() < deadline {}
        let overdue = (Instant::now() >= deadline).then_some(silence);
        client.context().take_error().or(overdue).map_or(Ok(()), Err)?;
    }
}

/// After a handshake that went well.
fn certificate(report: &mut Report<'_>, config: &Kafka) {
    let is_off = |name, values: &[&str]| {
        config.property(name).is_some_and(|it| values.contains(&it.to_lowercase().as_str()))
    };
    let unchecked = [
        ("enable.ssl.certificate.verification", &["false", "f", "0"][..]),
        ("ssl.endpoint.identification.algorithm", &["none"]),
    ];
    let check = report.on("kafka.tls", "");
    match unchecked.into_iter().find(|(name, values)| is_off(name, values)) {
        None => check.ok(text!("the certificate is accepted", "证书验证通过")),
        Some((name, _)) => check.warn(
            text!("{name} turns the certificate's check off", "{name} 关闭了证书验证"),
            text!(
                "Anybody on the way could pose as the broker. Remove that property.",
                "链路上的任何人都可冒充 broker。请删除该属性。"
            ),
        ),
    }
}

fn tls_fix(fault: Option<&TlsFault>) -> Text {
    match fault {
        Some(TlsFault::ClockNotSet) => text!("Set the clock, as above.", "请按上文校准时钟。"),
        Some(TlsFault::Expired | TlsFault::NotYetValid) => text!(
            "If the clock is right, have the platform renew the broker's certificate.",
            "若本机时钟正确，请让平台方更新 broker 的证书。"
        ),
        Some(TlsFault::WrongHostName(_)) => text!(
            "Give `brokers` a name that the certificate has, or have the platform add this one to it.",
            "请在 `brokers` 中使用证书上的名称，或让平台方将此名称加入证书。"
        ),
        Some(TlsFault::OwnExpired | TlsFault::OwnRefused | TlsFault::OwnMissing) => text!(
            "Get a certificate for this gateway from the platform, and name it in ssl.certificate.location and ssl.key.location.",
            "请向平台方索取本网关的证书，并写入 ssl.certificate.location 和 ssl.key.location。"
        ),
        Some(TlsFault::Untrusted) | None => text!(
            "Check ssl.ca.location, that `brokers` has the certificate's name, the clock, and that this port speaks TLS.",
            "请核对 ssl.ca.location、`brokers` 是否与证书中的名称一致、本机时钟，以及该端口是否启用了 TLS。"
        ),
    }
}

/// Records go to the addresses that the cluster gives out, not to those in `brokers`.
async fn advertised(report: &mut Report<'_>, host: &str, port: u16) {
    if let Err(cause) = in_time(TcpStream::connect((host, port))).await {
        let fix = text!(
            "The cluster gives out an address that this box cannot reach. Correct the broker's advertised.listeners, or add the name to /etc/hosts.",
            "集群对外公布的地址本机无法访问。请改正 broker 的 advertised.listeners，或将该名称加入 /etc/hosts。"
        );
        report.on("kafka.advertised", format!("{host}:{port}")).fail(cause, fix);
    }
}
