//! InfluxDB 1.x and 2.x, over HTTP.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, RequestBuilder};

use super::{DeclaredGap, GAPS_PER_GATEWAY, Row, Store, WriteError, lines};
use crate::config;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A caller of the HTTP route is waiting.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// What InfluxDB says when the rows are at fault. A proxy's 400 must not fill the DLQ.
const ROW_FAULTS: [&str; 4] =
    ["partial write", "unable to parse", "field type conflict", "retention policy dropped"];

pub(crate) struct Influx {
    agent: Agent,
    url: String,
    write_path: &'static str,
    write_query: Vec<(&'static str, String)>,
    database: String,
    authorization: Option<String>,
}

impl Influx {
    pub(crate) fn new(config: &config::Influx) -> anyhow::Result<Self> {
        let config::Influx { url, database, username, password, org, bucket, token, .. } = config;
        let scheme = url.parse::<Uri>().ok().and_then(|uri| uri.scheme_str().map(str::to_owned));
        ensure!(
            matches!(scheme.as_deref(), Some("http" | "https")) && !url.contains(['@', '?']),
            "[history.influxdb] needs a `url` like http://127.0.0.1:8086, with no login in it"
        );
        let (write_path, database, write_query) = match (database, org, bucket) {
            (Some(database), None, None) => ("write", database, vec![("db", database)]),
            (None, Some(org), Some(bucket)) if token.is_some() => {
                ("api/v2/write", bucket, vec![("org", org), ("bucket", bucket)])
            }
            _ => bail!(
                "[history.influxdb] needs `database` for 1.x, or `org`, `bucket` and `token` for 2.x"
            ),
        };
        let authorization = match (token.as_deref(), username.as_deref(), password.as_deref()) {
            (None, None, None) => None,
            (Some(token), None, None) => Some(format!("Token {token}")),
            (None, Some(name), Some(password)) => {
                Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))))
            }
            _ => bail!("[history.influxdb] takes `username` with `password`, or `token`"),
        };
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .timeout_global(Some(config.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0)))
            .tls_config(tls.build());
        Ok(Self {
            agent: agent.build().into(),
            url: url.trim_end_matches('/').to_owned(),
            write_path,
            write_query: write_query.into_iter().map(|(key, it)| (key, it.to_string())).collect(),
            database: database.to_string(),
            authorization,
        })
    }

    fn logged_in<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.authorization {
            Some(login) => request.header("Authorization", login),
            None => request,
        }
    }

    /// Gives the status, and the start of what came with it.
    fn post(&self, lines: &str) -> anyhow::Result<(u16, String)> {
        let request = self.logged_in(self.agent.post(format!("{}/{}", self.url, self.write_path)));
        let query = self.write_query.iter().map(|(key, value)| (*key, value.as_str()));
        let request = request.query_pairs(query).query("precision", "ns");
        let mut answer = request.send(lines).context("InfluxDB does not answer")?;
        let text = answer.body_mut().read_to_string().unwrap_or_default();
        Ok((answer.status().as_u16(), text.trim().chars().take(300).collect()))
    }
}

impl Store for Influx {
    fn write(&self, rows: &[Row<'_>]) -> Result<(), WriteError> {
        let lines = lines::render(rows).map_err(WriteError::Refused)?;
        match self.post(&lines).map_err(WriteError::Unavailable)? {
            // Whatever answers 200 is not InfluxDB, and has stored nothing.
            (204, _) => Ok(()),
            (413, _) => Err(WriteError::Refused("it is too large for InfluxDB".to_owned())),
            (400 | 422, text) if ROW_FAULTS.iter().any(|fault| text.contains(fault)) => {
                Err(WriteError::Refused(text))
            }
            (status, text) => Err(WriteError::Unavailable(failure(status, &text))),
        }
    }

    fn gaps(&self) -> anyhow::Result<Vec<DeclaredGap>> {
        let query =
            format!("SELECT * FROM gaps GROUP BY * ORDER BY time DESC LIMIT {GAPS_PER_GATEWAY}");
        let request = self.logged_in(self.agent.get(format!("{}/query", self.url)));
        let request =
            request.query_pairs([("db", &*self.database), ("epoch", "ms"), ("q", &query)]);
        let mut answer = request.config().timeout_global(Some(QUERY_TIMEOUT)).build().call()?;
        let text = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?;
        ensure!(answer.status() == 200, "InfluxDB answers {}", answer.status());
        let Answer { results: [outcome] } = serde_json::from_str(&text)?;
        outcome.error.map_or(Ok(()), |error| Err(anyhow!("InfluxDB says: {error}")))?;
        let rows = outcome.series.iter().flat_map(|series| {
            series.values.iter().map(|row| {
                let name = |it: &String| if it == "time" { "sourceTs".into() } else { it.clone() };
                let mut fields = series.tags.clone();
                fields.extend(series.columns.iter().map(name).zip(row.iter().cloned()));
                let row = Value::Object(fields);
                Ok(DeclaredGap::new(
                    Deserialize::deserialize(&row)?,
                    Deserialize::deserialize(&row)?,
                ))
            })
        });
        rows.collect()
    }

    fn check(&self) -> anyhow::Result<()> {
        match self.post("")? {
            (204, _) => Ok(()),
            (400, text) if text.contains("requires points") => Ok(()),
            (status, text) => Err(failure(status, &text)),
        }
    }
}

fn failure(status: u16, text: &str) -> anyhow::Error {
    let advice = match status {
        401 | 403 => " (check the login, and its right to write)",
        404 => " (create the database or the bucket)",
        _ => "",
    };
    anyhow!("InfluxDB answers {status}{advice}: {}", text.replace(char::is_control, " "))
}

#[derive(Deserialize)]
struct Answer {
    results: [Outcome; 1],
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    series: Vec<Series>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Series {
    tags: serde_json::Map<String, Value>,
    columns: Vec<String>,
    values: Vec<Vec<Value>>,
}
