//! InfluxDB's two routes, which all three of its versions serve.

use std::collections::HashMap;

use anyhow::{Context, anyhow, bail, ensure};
use metergate_text::{Text, text};
use serde::Deserialize;
use serde_json::value::RawValue;
use ureq::typestate::{WithBody, WithoutBody};
use ureq::{Agent, RequestBuilder};

use super::lines::BACKSLASH;
use crate::config;
use crate::http_client::{agent, base_url, basic_login, excerpt};
use crate::store::WriteError;

const MAX_ANSWER_BYTES: u64 = 256 << 20;
/// A longer query goes as a form, which early versions of InfluxDB 3 do not take.
const MAX_URL_QUERY_BYTES: usize = 2000;
/// What each version says when the rows are at fault. A proxy's 400 must not fill the DLQ.
const ROW_FAULTS: [&str; 6] = [
    "partial write",
    "unable to parse",
    "field type conflict",
    "parsing failed",
    "invalid column type",
    "would exceed",
];
const AGE_FAULTS: [&str; 2] = ["retention policy", "retention period"];

pub(super) struct Client {
    agent: Agent,
    url: String,
    write_path: &'static str,
    write_query: Vec<(&'static str, String)>,
    database: String,
    authorization: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Series {
    #[serde(default)]
    tags: HashMap<String, Box<RawValue>>,
    columns: Vec<String>,
    #[serde(default)]
    values: Vec<Vec<Option<Box<RawValue>>>>,
}

/// One row's tags and columns as JSON, without those that are null.
pub(super) struct Cells<'a>(pub(super) HashMap<&'a str, &'a RawValue>);

impl Client {
    pub(super) fn new(config: &config::Influx) -> anyhow::Result<Self> {
        let config::Influx { url, database, username, password, org, bucket, token, timeout } =
            config;
        let url = base_url(url, "history.influxdb", 8086)?;
        let (write_path, database, write_query) = match (database, org, bucket) {
            (Some(database), None, None) => ("write", database, vec![("db", database)]),
            (None, Some(org), Some(bucket)) if token.is_some() => {
                ("api/v2/write", bucket, vec![("org", org), ("bucket", bucket)])
            }
            _ => bail!(text!(
                "[history.influxdb] needs `database` for 1.x and 3.x, or `org`, `bucket` and `token` for 2.x",
                "[history.influxdb]：1.x 和 3.x 须设置 `database`，2.x 须设置 `org`、`bucket` 和 `token`"
            )),
        };
        let authorization = match (token.as_deref(), username.as_deref(), password.as_deref()) {
            (None, None, None) => None,
            (Some(token), None, None) => Some(format!("Token {token}")),
            (None, Some(name), Some(password)) => Some(basic_login(name, password)),
            _ => bail!(text!(
                "[history.influxdb] takes `username` with `password`, or `token`",
                "[history.influxdb] 须同时设置 `username` 和 `password`，或只设置 `token`"
            )),
        };
        Ok(Self {
            agent: agent(config::timeout(*timeout)),
            url,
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

    pub(super) fn write(&self, lines: &str) -> Result<(), WriteError> {
        let request = self.logged_in(self.agent.post(format!("{}/{}", self.url, self.write_path)));
        let request =
            request.query_pairs(self.write_query.iter().map(|(key, value)| (*key, value.as_str())));
        let mut answer = request
            .query("precision", "ns")
            .send(lines)
            .context(text!("InfluxDB does not answer", "InfluxDB 无应答"))?;
        let text = excerpt(&answer.body_mut().read_to_string().unwrap_or_default());
        let says = |faults: &[&str]| faults.iter().any(|fault| text.contains(fault));
        match answer.status().as_u16() {
            // Whatever answers 200 is not InfluxDB, and has stored nothing.
            204 => Ok(()),
            413 => Err(WriteError::Refused("it is too large for InfluxDB".to_owned())),
            400 | 422 if says(&AGE_FAULTS) && !says(&["not found", "parse", "type"]) => {
                Err(WriteError::TooOld(text))
            }
            400 | 422 if says(&ROW_FAULTS) => Err(WriteError::Refused(text)),
            status => Err(failure(status, &text).into()),
        }
    }

    pub(super) fn query(&self, query: &str) -> anyhow::Result<Vec<Series>> {
        #[derive(Deserialize)]
        struct Answer {
            results: Vec<Outcome>,
        }
        #[derive(Deserialize)]
        struct Outcome {
            #[serde(default)]
            series: Vec<Series>,
            error: Option<String>,
            /// More follows.
            #[serde(default)]
            partial: bool,
        }

        // Only an answer in chunks is free of max-row-limit, which may be 10,000.
        let (url, parameters) = (
            format!("{}/query", self.url),
            [("db", &*self.database), ("epoch", "ns"), ("chunked", "true"), ("q", query)],
        );
        let answer = match query.len() > MAX_URL_QUERY_BYTES || query.starts_with("DELETE") {
            true => self.logged_in::<WithBody>(self.agent.post(url)).send_form(parameters),
            false => {
                self.logged_in::<WithoutBody>(self.agent.get(url)).query_pairs(parameters).call()
            }
        };
        let mut answer = answer.context(text!("InfluxDB does not answer", "InfluxDB 无应答"))?;
        let text = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?;
        let chunks = serde_json::Deserializer::from_str(&text)
            .into_iter()
            .collect::<Result<Vec<Answer>, _>>()
            .ok();
        let chunks = chunks
            .filter(|it| answer.status() == 200 && !it.is_empty())
            .ok_or_else(|| failure(answer.status().as_u16(), &excerpt(&text)))?;
        let (mut all, mut is_whole) = (Vec::new(), true);
        for Outcome { series, error, partial } in chunks.into_iter().flat_map(|it| it.results) {
            if let Some(error) = error {
                return Err(failure(
                    if error.contains("database not found") { 404 } else { 200 },
                    &excerpt(&error),
                ));
            }
            all.extend(series);
            is_whole = !partial;
        }
        ensure!(is_whole, text!("InfluxDB has cut its answer short", "InfluxDB 的应答不完整"));
        Ok(all)
    }
}

fn failure(status: u16, text: &str) -> anyhow::Error {
    let advice = match status {
        401 | 403 => text!(
            " (check the login, and its rights to read and to write)",
            "（请核对账号及其读写权限）"
        ),
        404 => text!(" (create the database or the bucket)", "（请先创建数据库或 bucket）"),
        _ => Text::EMPTY,
    };
    anyhow!(text!(
        "InfluxDB answers {status}{advice}: {text}",
        "InfluxDB 返回 {status}{advice}：{text}"
    ))
}

impl Series {
    pub(super) fn rows(&self) -> impl Iterator<Item = Cells<'_>> {
        self.values.iter().map(|row| {
            let cells =
                self.columns.iter().zip(row).filter_map(|(name, it)| Some((name, it.as_ref()?)));
            Cells(self.tags.iter().chain(cells).map(|(name, it)| (&**name, &**it)).collect())
        })
    }
}

impl Cells<'_> {
    pub(super) fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    pub(super) fn tag(&self, name: &str) -> Option<String> {
        Some(self.text(name)?.replace(BACKSLASH, "\\"))
    }

    /// In ms, and the slot.
    pub(super) fn time(&self) -> anyhow::Result<(i64, u64)> {
        let ns: i64 = self
            .0
            .get("time")
            .context(text!("InfluxDB gives a row with no time", "InfluxDB 返回的行没有时间"))?
            .get()
            .parse()?;
        Ok((ns / 1_000_000, (ns % 1_000_000) as u64))
    }
}
