//! The hub's file, read and checked once.

mod fleet;
mod history;
mod topic;
mod values;

use crate::http_client::is_url;
use crate::record::digest;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use metergate_text::{Language, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub(crate) use self::fleet::Fleet;
pub(crate) use self::history::{History, Influx, Postgres, Server, StoreChoice, timeout};
pub(crate) use self::topic::Topic;
pub(crate) use self::values::{ConfigString, Parsed, Properties, Span};

const MAX_FILE_MIB: u64 = 64;
const MAX_THREADS: usize = 64;
const LEAST_SECRET_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    /// The command line needs it sooner, and asks [`Config::language`].
    #[serde(rename = "language")]
    _language: Option<Language>,
    pub(crate) kafka: Kafka,
    pub(crate) http: Option<Http>,
    pub(crate) catalog: Catalog,
    pub(crate) redis: Option<Redis>,
    #[serde(default)]
    pub(crate) history: History,
    pub(crate) webhook: Option<Webhook>,
    #[serde(default)]
    pub(crate) fleet: Fleet,
    #[serde(default)]
    pub(crate) limits: Limits,
    #[serde(default)]
    pub(crate) log: Log,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Kafka {
    pub(crate) brokers: ConfigString,
    pub(crate) raw_topic: Topic,
    pub(crate) dlq_topic: Topic,
    pub(crate) event_topic: Option<Topic>,
    pub(crate) status_topic: Option<Topic>,
    pub(crate) command_topic: Option<Topic>,
    pub(crate) result_topic: Option<Topic>,
    pub(crate) realtime_group: ConfigString,
    pub(crate) persistence_group: ConfigString,
    pub(crate) webhook_group: ConfigString,
    pub(crate) realtime_threads: usize,
    pub(crate) persistence_threads: usize,
    pub(crate) properties: Properties,
    /// For a hub that must be alone in its persistence group.
    #[serde(skip)]
    pub(crate) sole_client_id: Option<String>,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: "".into(),
            raw_topic: Topic::named("telemetry.raw"),
            dlq_topic: Topic::named("telemetry.dlq"),
            event_topic: None,
            status_topic: None,
            command_topic: None,
            result_topic: None,
            realtime_group: "metergate-hub-realtime".into(),
            persistence_group: "metergate-hub-persistence".into(),
            webhook_group: "metergate-hub-webhook".into(),
            realtime_threads: 1,
            persistence_threads: 1,
            properties: Properties::default(),
            sole_client_id: None,
        }
    }
}

impl Kafka {
    /// Every configured topic, by its key.
    pub(crate) fn topics(&self) -> BTreeMap<&'static str, &Topic> {
        let topics = [
            ("raw_topic", Some(&self.raw_topic)),
            ("dlq_topic", Some(&self.dlq_topic)),
            ("event_topic", self.event_topic.as_ref()),
            ("status_topic", self.status_topic.as_ref()),
            ("command_topic", self.command_topic.as_ref()),
            ("result_topic", self.result_topic.as_ref()),
        ];
        topics.into_iter().filter_map(|(key, topic)| Some((key, topic?))).collect()
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(
            !self.brokers.is_empty(),
            text!("[kafka] needs `brokers`", "[kafka] 须设置 `brokers`")
        );
        ensure!(
            self.realtime_group != self.persistence_group
                && ![&self.realtime_group, &self.persistence_group].contains(&&self.webhook_group),
            text!(
                "`realtime_group`, `persistence_group` and `webhook_group` must differ, or each would miss records",
                "`realtime_group`、`persistence_group` 和 `webhook_group` 不能相同，否则各自都会漏掉记录"
            )
        );
        ensure!(
            self.command_topic.is_some() == self.result_topic.is_some(),
            text!(
                "commands need both `command_topic` and `result_topic`",
                "下发命令须同时设置 `command_topic` 和 `result_topic`"
            )
        );
        ensure!(
            !self.dlq_topic.is_pattern(),
            text!("`dlq_topic` cannot contain {{gatewayId}}", "`dlq_topic` 不能含有 {{gatewayId}}")
        );
        let topics = self.topics();
        for (key, topic) in &topics {
            if let Some((other, _)) =
                topics.iter().find(|(other, it)| *other != key && topic.covers(&it.of("gateway")))
            {
                bail!(text!(
                    "`{key}` also covers `{other}`: give each a name of its own",
                    "`{key}` 与 `{other}` 的主题重叠，请各用一个名称"
                ));
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Http {
    pub(crate) listen: Parsed<SocketAddr>,
    token: ConfigString,
    read_token: Option<ConfigString>,
    control_token: Option<ConfigString>,
    fleet_token: Option<ConfigString>,
    #[serde(default)]
    tokens: Vec<Grant>,
    /// The demo's console is given this token, and asks for none.
    #[serde(skip)]
    pub(crate) demo_token: Option<&'static str>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    pub(crate) token: ConfigString,
    pub(crate) tenant: Option<ConfigString>,
    #[serde(default)]
    pub(crate) read_only: bool,
    #[serde(default)]
    pub(crate) control: bool,
    /// Commands to gateways themselves, and rollouts if it has no tenant.
    #[serde(default)]
    pub(crate) fleet: bool,
    /// For the records of what it has changed.
    pub(crate) name: Option<ConfigString>,
}

impl Http {
    pub(crate) fn grants(&self) -> Vec<Grant> {
        let own = [
            ("token", Some(&self.token)),
            ("read_token", self.read_token.as_ref()),
            ("control_token", self.control_token.as_ref()),
            ("fleet_token", self.fleet_token.as_ref()),
        ];
        let grant = |(key, token): (&str, Option<&ConfigString>)| {
            Some(Grant {
                token: token?.clone(),
                tenant: None,
                read_only: matches!(key, "read_token" | "fleet_token"),
                fleet: key == "fleet_token",
                control: key == "control_token",
                name: Some(key.into()),
            })
        };
        let mut grants = Vec::from_iter(own.into_iter().filter_map(grant));
        let named = |(it, number): (&Grant, usize)| Grant {
            name: it.name.clone().or(Some(format!("tokens[{number}]").as_str().into())),
            ..it.clone()
        };
        grants.extend(self.tokens.iter().zip(1..).map(named));
        grants
    }

    fn check(&self) -> anyhow::Result<()> {
        let grants = self.grants();
        for (at, Grant { token, read_only, control, name, .. }) in grants.iter().enumerate() {
            ensure!(
                !(*read_only && *control),
                text!(
                    "a token in [http] cannot have both `read_only` and `control`",
                    "[http] 中的令牌不能同时设置 `read_only` 和 `control`"
                )
            );
            ensure!(
                name.as_deref().is_none_or(|it| it.len() <= 64 && metergate_telemetry::is_id(it)),
                text!(
                    "a token's `name` must be one line of 1 to 64 bytes",
                    "令牌的 `name` 须为 1 到 64 字节的单行文本"
                )
            );
            ensure!(
                token.bytes().all(|byte| byte.is_ascii_graphic()),
                text!(
                    "a token in [http] has a space or a character that a header cannot carry",
                    "[http] 中的令牌含有空格、中文等不能放入 HTTP 头的字符"
                )
            );
            ensure!(
                grants[..at].iter().all(|earlier| earlier.token != *token),
                text!("two tokens in [http] are the same", "[http] 中有两个令牌相同")
            );
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Catalog {
    pub(crate) file: Option<Parsed<PathBuf>>,
    pub(crate) postgres: Option<ConfigString>,
    pub(crate) refresh: Span,
    pub(crate) cache_ttl: Span,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            file: None,
            postgres: None,
            refresh: Span(Duration::from_secs(1)),
            cache_ttl: Span(Duration::from_mins(30)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Redis {
    pub(crate) url: ConfigString,
    pub(crate) prefix: Option<ConfigString>,
    pub(crate) cooldown: Option<Span>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    pub(crate) url: ConfigString,
    pub(crate) secret: ConfigString,
    pub(crate) timeout: Option<Span>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) max_future: Span,
    pub(crate) max_points: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_future: Span(Duration::from_mins(10)), max_points: 10_000 }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    pub(crate) batches: bool,
}

impl Default for Log {
    fn default() -> Self {
        Self { batches: true }
    }
}

impl Config {
    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        let mut config: Self = read_toml(path)?;
        config.check().with_context(|| path.display().to_string())?;
        config.history.folder = path.parent().unwrap_or(path).to_owned();
        if let Some(Parsed(file)) = &mut config.catalog.file {
            *file = config.history.folder.join(&*file);
        }
        if let Some(file) = config.history.sqlite_file() {
            // It tells a second hub from this one's last run, which may still be in the group.
            let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
            config.kafka.sole_client_id = Some(format!(
                "metergate-hub-{:x}",
                digest(&format!("{host}{:?}", std::path::absolute(file)?))
            ));
        }
        Ok(config)
    }

    /// Also of a file that is otherwise wrong, since its errors are to be in that language.
    pub(crate) fn language(path: &Path) -> Option<Language> {
        let bytes = metergate_support::config_file::read_bytes(path, MAX_FILE_MIB).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut pairs = text.lines().filter_map(|it| it.split('#').next()?.split_once('='));
        let is = |it: &str, word| it.trim_matches(|it: char| !it.is_alphanumeric()) == word;
        let is_chinese = pairs.any(|(key, value)| is(key, "language") && is(value, "zh"));
        Some(if is_chinese { Language::Chinese } else { Language::English })
    }

    fn check(&self) -> anyhow::Result<()> {
        self.kafka.check()?;
        self.http.as_ref().map(Http::check).transpose()?;
        let Self { kafka, catalog, history, limits, .. } = self;
        history.check()?;
        self.fleet.check(kafka, self.http.is_some())?;
        ensure!(
            kafka.persistence_threads == 1 || history.sqlite_file().is_none(),
            text!(
                "SQLite has one writer, so `persistence_threads` must be 1",
                "SQLite 只允许一个写入者，`persistence_threads` 须为 1"
            )
        );
        if let Some(Webhook { url, secret, .. }) = &self.webhook {
            ensure!(
                is_url(url),
                text!(
                    "[webhook] needs a `url` like https://example.com/metergate",
                    "[webhook] 的 `url` 应形如 https://example.com/metergate"
                )
            );
            ensure!(
                secret.len() >= LEAST_SECRET_BYTES,
                text!(
                    "[webhook] needs a `secret` of at least {LEAST_SECRET_BYTES} characters",
                    "[webhook] 的 `secret` 至少要 {LEAST_SECRET_BYTES} 个字符"
                )
            );
        }
        ensure!(
            catalog.file.is_some() || catalog.postgres.is_some(),
            text!("[catalog] needs `file` or `postgres`", "[catalog] 须设置 `file` 或 `postgres`")
        );
        for (key, span) in [("refresh", catalog.refresh), ("cache_ttl", catalog.cache_ttl)] {
            ensure!(
                span.millis() >= 100,
                text!("`{key}` must be at least 100ms", "`{key}` 不能小于 100ms")
            );
        }
        for (key, value, most) in [
            ("realtime_threads", kafka.realtime_threads, MAX_THREADS),
            ("persistence_threads", kafka.persistence_threads, MAX_THREADS),
            ("max_points", limits.max_points, 100_000),
        ] {
            ensure!(
                (1..=most).contains(&value),
                text!("`{key}` must be from 1 to {most}", "`{key}` 须在 1 到 {most} 之间")
            );
        }
        Ok(())
    }
}

pub(crate) fn read_toml<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let name = path.display();
    let bytes = metergate_support::config_file::read_bytes(path, MAX_FILE_MIB);
    let text = bytes
        .and_then(|it| std::io::read_to_string(&it[..]))
        .with_context(|| text!("cannot read {name}", "无法读取 {name}"))?;
    // The error's own text quotes the line, which may hold a secret.
    toml::from_str(&text).map_err(|error| {
        let at = error.span().unwrap_or_default().start;
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        let hint = metergate_support::config_file::lookalike(&text, at);
        let hint = hint.map(|it| text!("; {it}", "；{it}")).unwrap_or_default();
        let cause = values::cause_of(&error);
        anyhow!(text!("{name}:{line}: {cause}{hint}", "{name}:{line}: {cause}{hint}"))
    })
}
