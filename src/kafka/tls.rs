//! Says what is wrong with a certificate. librdkafka has the same words for an expired one, a wrong
//! host name and an unknown authority.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use metergate_kafka::ClientError;
use metergate_support::clock::{self, FIRST_PLAUSIBLE_MS};
use metergate_text::text;
use openssl::asn1::Asn1Time;
use openssl::ssl::{HandshakeError, SslConnector, SslMethod};
use openssl::x509::X509;

use crate::kafka::Kafka;

const TIMEOUT: Duration = Duration::from_secs(3);
// OpenSSL's X509_V_ERR_ codes.
const NOT_YET_VALID: i32 = 9;
const EXPIRED: i32 = 10;
const HOST_NAME_MISMATCH: i32 = 62;
const IP_ADDRESS_MISMATCH: i32 = 64;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsFault {
    #[error("{}", text!("no certificate is valid until the gateway's clock is set", "网关时钟校准前，任何证书都无法通过验证"))]
    ClockNotSet,
    #[error("{}", text!("the broker's certificate has expired, by the gateway's clock", "按网关时钟，Kafka 的证书已过期"))]
    Expired,
    #[error("{}", text!("the broker's certificate is not valid yet, by the gateway's clock", "按网关时钟，Kafka 的证书尚未生效"))]
    NotYetValid,
    #[error("{}", text!("the broker's certificate is not for the host name {_0}", "Kafka 的证书不适用于主机名 {_0}"))]
    WrongHostName(String),
    #[error("{}", text!("the broker's certificate is not trusted", "Kafka 的证书不受信任"))]
    Untrusted,
    #[error("{}", text!("the broker refuses the gateway's client certificate, which has expired", "网关的客户端证书已过期，被 Kafka 拒绝"))]
    OwnExpired,
    #[error("{}", text!("the broker refuses the gateway's client certificate", "Kafka 拒绝网关的客户端证书"))]
    OwnRefused,
    #[error("{}", text!("the broker asks for a client certificate, and the gateway has none", "Kafka 要求客户端证书，而网关未配置"))]
    OwnMissing,
}

impl TlsFault {
    /// If the broker's certificate has failed, this shakes hands with it once more to learn why.
    pub(crate) fn find(config: &Kafka, error: &ClientError) -> Option<Self> {
        let reason = error.reason.as_str();
        if reason.contains("certificate verify failed") {
            if clock::unix_ms() < FIRST_PLAUSIBLE_MS {
                return Some(Self::ClockNotSet);
            }
            return Some(of_broker(config, reason).unwrap_or(Self::Untrusted));
        }
        let alert = reason.split_once(" alert ")?.1;
        (alert.contains("certificate") || alert.contains("unknown ca")).then(|| of_own(config))
    }
}

/// `reason` begins with the broker, as in `sasl_ssl://kafka-1:9093/bootstrap: `.
fn of_broker(config: &Kafka, reason: &str) -> Option<TlsFault> {
    let address = reason.split_once("://")?.1.split_once('/')?.0;
    let host = address.rsplit_once(':')?.0.trim_matches(['[', ']']);
    let mut places = address.to_socket_addrs().ok()?;
    let socket = places.find_map(|it| TcpStream::connect_timeout(&it, TIMEOUT).ok())?;
    socket.set_read_timeout(Some(TIMEOUT)).ok()?;
    let Err(HandshakeError::Failure(failed)) = connector(config)?.connect(host, socket) else {
        return None;
    };
    match failed.ssl().verify_result().as_raw() {
        EXPIRED => Some(TlsFault::Expired),
        NOT_YET_VALID => Some(TlsFault::NotYetValid),
        HOST_NAME_MISMATCH | IP_ADDRESS_MISMATCH => Some(TlsFault::WrongHostName(host.to_owned())),
        _ => None,
    }
}

/// It trusts what librdkafka does.
fn connector(config: &Kafka) -> Option<SslConnector> {
    let mut connector = SslConnector::builder(SslMethod::tls()).ok()?;
    let location = config.property("ssl.ca.location").filter(|it| *it != "probe");
    let text = config.property("ssl.ca.pem");
    for authority in X509::stack_from_pem(text.unwrap_or_default().as_bytes()).ok()? {
        connector.cert_store_mut().add_cert(authority).ok()?;
    }
    let system = || openssl_probe::probe().cert_file.filter(|_| text.is_none());
    if let Some(path) = location.map(|it| Path::new(it).to_owned()).or_else(system) {
        let (file, folder) =
            if path.is_dir() { (None, Some(&*path)) } else { (Some(&*path), None) };
        connector.load_verify_locations(file, folder).ok()?;
    }
    Some(connector.build())
}

fn of_own(config: &Kafka) -> TlsFault {
    let file = config.property("ssl.certificate.location");
    let text = config.property("ssl.certificate.pem");
    let has_expired = || {
        let pem = text.map(Vec::from).or_else(|| std::fs::read(file?).ok())?;
        Some(X509::from_pem(&pem).ok()?.not_after() < Asn1Time::days_from_now(0).ok()?)
    };
    match file.or(text).or(config.property("ssl.keystore.location")) {
        None => TlsFault::OwnMissing,
        Some(_) if has_expired() == Some(true) => TlsFault::OwnExpired,
        Some(_) => TlsFault::OwnRefused,
    }
}
