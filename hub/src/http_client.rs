//! The client for the stores that speak HTTP, and for the webhook.

use std::time::Duration;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use metergate_text::text;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

/// It follows no redirect and uses no proxy, and gives an answer of any status.
pub(crate) fn agent(timeout: Duration) -> Agent {
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier);
    let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    config.timeout_global(Some(timeout)).tls_config(tls.build()).build().into()
}

/// A server's address without its last slash. `section` and `port` are for the error.
pub(crate) fn base_url(url: &str, section: &str, port: u16) -> anyhow::Result<String> {
    ensure!(
        is_url(url) && !url.contains(['@', '?']),
        text!(
            "[{section}] needs a `url` like http://127.0.0.1:{port}, with no login in it",
            "[{section}] 的 `url` 应形如 http://127.0.0.1:{port}，且不含账号密码"
        )
    );
    Ok(url.trim_end_matches('/').to_owned())
}

pub(crate) fn is_url(url: &str) -> bool {
    url.parse::<ureq::http::Uri>().is_ok_and(|it| matches!(it.scheme_str(), Some("http" | "https")))
}

pub(crate) fn basic_login(name: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")))
}

/// Of what a server has said, as much as suits a log.
pub(crate) fn excerpt(text: &str) -> String {
    text.trim().chars().take(300).map(|it| if it.is_control() { ' ' } else { it }).collect()
}
