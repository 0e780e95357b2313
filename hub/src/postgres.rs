//! Connects to PostgreSQL as `psql` would with the same URL, and migrates its tables.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use metergate_text::text;
use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::Client;
use tokio_postgres::config::SslMode;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// tokio-postgres knows only some values of the first, and not the second.
const TLS_KEYS: [&str; 2] = ["sslmode", "sslrootcert"];

pub(crate) struct Connector {
    settings: tokio_postgres::Config,
    tls: MakeTlsConnector,
}

impl Connector {
    /// `key` names the setting in an error, which never repeats the URL.
    pub(crate) fn new(url: &str, key: &str) -> anyhow::Result<Self> {
        let (rest, [mode, root]) = split_tls_keys(url);
        let mut settings: tokio_postgres::Config = rest.parse().map_err(|_| {
            anyhow!(text!(
                "{key} must be like postgres://user:password@host/database",
                "{key} 应形如 postgres://user:password@host/database"
            ))
        })?;
        let usual_mode = if root.as_deref() == Some("system") { "verify-full" } else { "prefer" };
        let (ssl_mode, checks_issuer, checks_name) = match mode.as_deref().unwrap_or(usual_mode) {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, root.is_some(), false),
            "require" => (SslMode::Require, root.is_some(), false),
            "verify-ca" => (SslMode::Require, true, false),
            "verify-full" => (SslMode::Require, true, true),
            _ => {
                bail!(text!(
                    "{key}: `sslmode` must be disable, prefer, require, verify-ca or verify-full",
                    "{key}：`sslmode` 须为 disable、prefer、require、verify-ca 或 verify-full"
                ))
            }
        };
        settings
            .ssl_mode(ssl_mode)
            .application_name("metergate-hub")
            .connect_timeout(CONNECT_TIMEOUT);
        let mut tls = TlsConnector::builder();
        tls.danger_accept_invalid_certs(!checks_issuer)
            .danger_accept_invalid_hostnames(!checks_name);
        if let Some(file) = root.filter(|it| it != "system") {
            let pem = std::fs::read(&file)
                .with_context(|| text!("{key}: cannot read {file}", "{key}：无法读取 {file}"))?;
            for certificate in Certificate::stack_from_pem(&pem)? {
                tls.disable_built_in_roots(true).add_root_certificate(certificate);
            }
        }
        Ok(Self { settings, tls: MakeTlsConnector::new(tls.build()?) })
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        let connected = self.settings.connect(self.tls.clone()).await;
        let (client, connection) =
            connected.context(text!("cannot connect to PostgreSQL", "无法连接 PostgreSQL"))?;
        tokio::spawn(connection);
        Ok(client)
    }
}

/// For a URL, and for the form `host=… user=…`.
fn split_tls_keys(text: &str) -> (String, [Option<String>; 2]) {
    let mut found = [None, None];
    let mut is_other = |pair: &&str| {
        let decoded = url::form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
        let at = TLS_KEYS.iter().position(|key| *key == decoded.0);
        at.map(|at| found[at] = Some(decoded.1.trim_matches('\'').to_owned())).is_none()
    };
    let rest = match text.rsplit_once('?').filter(|_| text.contains("://")) {
        Some((base, query)) => {
            format!("{base}?{}", Vec::from_iter(query.split('&').filter(&mut is_other)).join("&"))
        }
        None => Vec::from_iter(text.split(' ').filter(&mut is_other)).join(" "),
    };
    (rest, found)
}

/// Applies those that `table` does not list yet, and gives how many. They are only ever added to.
pub(crate) async fn migrate(
    client: &mut Client,
    table: &str,
    migrations: &[&str],
) -> anyhow::Result<usize> {
    // In any other, one message with a foreign id would fail for ever.
    let encoding: String = client.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
    ensure!(
        ["UTF8", "SQL_ASCII"].contains(&&*encoding),
        text!(
            "the database's encoding is {encoding}, and must be UTF8",
            "数据库的编码是 {encoding}，须为 UTF8"
        )
    );
    let transaction = client.transaction().await?;
    let prepare =
        format!("{LOCK}; CREATE TABLE IF NOT EXISTS {table} (version integer PRIMARY KEY)");
    transaction.batch_execute(&prepare).await?;
    let applied = transaction.query(&format!("SELECT FROM {table}"), &[]).await?.len();
    let pending = migrations
        .get(applied..)
        .context(text!("a newer hub has migrated it", "表结构已被更新版本的 hub 升级"))?;
    for (migration, version) in pending.iter().zip(applied + 1..) {
        transaction
            .batch_execute(&format!("{migration}; INSERT INTO {table} VALUES ({version})"))
            .await?;
    }
    transaction.commit().await?;
    Ok(pending.len())
}

/// Held until the transaction ends, by whoever creates tables.
pub(crate) const LOCK: &str = "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(hashtext('metergate-hub'))";
