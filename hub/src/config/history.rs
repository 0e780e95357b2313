//! `[history]`, and which store it names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::tz::TimeZone;
use metergate_text::text;
use serde::Deserialize;

use super::{ConfigString, Span, read_toml};

const MAX_LINES_PER_WRITE: usize = 1000;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Less would be a slip, such as `6m` for six months.
const LEAST_RETENTION: Duration = Duration::from_hours(24);

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct History {
    sqlite: Option<Sqlite>,
    postgres: Option<Postgres>,
    influxdb: Option<Influx>,
    iotdb: Option<Server>,
    tdengine: Option<Server>,
    pub(crate) late_window: Span,
    pub(crate) retention: Option<Span>,
    timezone: ConfigString,
    /// It has no effect: every resend is known.
    #[serde(rename = "resend_window")]
    _resend_window: usize,
    pub(crate) max_points_per_write: usize,
    pub(crate) replay_enabled: bool,
    /// That of the file.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

impl Default for History {
    fn default() -> Self {
        Self {
            sqlite: None,
            postgres: None,
            influxdb: None,
            iotdb: None,
            tdengine: None,
            late_window: Span(Duration::from_hours(30 * 24)),
            retention: None,
            timezone: "Asia/Shanghai".into(),
            _resend_window: 0,
            max_points_per_write: MAX_LINES_PER_WRITE,
            replay_enabled: false,
            folder: PathBuf::new(),
        }
    }
}

pub(crate) enum StoreChoice<'a> {
    Sqlite(PathBuf),
    Postgres(&'a Postgres),
    Influx(&'a Influx),
    Iotdb(&'a Server),
    Tdengine(&'a Server),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sqlite {
    path: Option<ConfigString>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Postgres {
    pub(crate) url: ConfigString,
    pub(crate) timeout: Option<Span>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Influx {
    pub(crate) url: ConfigString,
    pub(crate) database: Option<ConfigString>,
    pub(crate) username: Option<ConfigString>,
    pub(crate) password: Option<ConfigString>,
    pub(crate) org: Option<ConfigString>,
    pub(crate) bucket: Option<ConfigString>,
    pub(crate) token: Option<ConfigString>,
    pub(crate) timeout: Option<Span>,
}

/// IoTDB or TDengine.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Server {
    pub(crate) url: ConfigString,
    pub(crate) user: ConfigString,
    pub(crate) password: ConfigString,
    database: Option<ConfigString>,
    pub(crate) timeout: Option<Span>,
}

impl History {
    /// From a file whose other sections do not matter.
    pub(crate) fn load(path: &Path) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            history: History,
        }
        let history = Self {
            folder: path.parent().unwrap_or(path).to_owned(),
            ..read_toml::<File>(path)?.history
        };
        history.check().with_context(|| path.display().to_string())?;
        Ok(history)
    }

    pub(crate) fn store(&self) -> anyhow::Result<StoreChoice<'_>> {
        let file = |name: Option<&str>| {
            // systemd puts a colon between several.
            let state = std::env::var_os("STATE_DIRECTORY")
                .filter(|it| !it.is_empty())
                .and_then(|it| std::env::split_paths(&it).next());
            StoreChoice::Sqlite(
                state.as_ref().unwrap_or(&self.folder).join(name.unwrap_or("history.db")),
            )
        };
        let named = [
            self.sqlite.as_ref().map(|it| file(it.path.as_deref())),
            self.postgres.as_ref().map(StoreChoice::Postgres),
            self.influxdb.as_ref().map(StoreChoice::Influx),
            self.iotdb.as_ref().map(StoreChoice::Iotdb),
            self.tdengine.as_ref().map(StoreChoice::Tdengine),
        ];
        let mut named = named.into_iter().flatten();
        match (named.next(), named.next()) {
            (_, Some(_)) => bail!(text!(
                "[history] names two stores: keep one",
                "[history] 配置了两个历史库，请只保留一个"
            )),
            (only, None) => Ok(only.unwrap_or_else(|| file(None))),
        }
    }

    pub(crate) fn sqlite_file(&self) -> Option<PathBuf> {
        if let Ok(StoreChoice::Sqlite(path)) = self.store() { Some(path) } else { None }
    }

    pub(crate) fn timezone(&self) -> anyhow::Result<TimeZone> {
        TimeZone::get(&self.timezone).ok().context(text!(
            "`timezone` must be a name such as Asia/Shanghai",
            "`timezone` 须为时区名，如 Asia/Shanghai"
        ))
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        self.store()?;
        self.timezone()?;
        ensure!(
            self.retention.is_none_or(|it| it.0 >= LEAST_RETENTION),
            text!("`retention` must be at least 1d", "`retention` 不能小于 1d")
        );
        let most = MAX_LINES_PER_WRITE;
        ensure!(
            (1..=most).contains(&self.max_points_per_write),
            text!(
                "`max_points_per_write` must be from 1 to {most}",
                "`max_points_per_write` 须在 1 到 {most} 之间"
            )
        );
        Ok(())
    }
}

impl StoreChoice<'_> {
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Sqlite(path) => format!("SQLite, {}", path.display()),
            Self::Postgres(_) => "PostgreSQL".to_owned(),
            Self::Influx(_) => "InfluxDB".to_owned(),
            Self::Iotdb(_) => "IoTDB".to_owned(),
            Self::Tdengine(_) => "TDengine".to_owned(),
        }
    }
}

impl Server {
    /// It is safe in a statement.
    pub(crate) fn database(&self) -> anyhow::Result<String> {
        let name = self.database.as_deref().unwrap_or("metergate");
        let is_plain = name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        ensure!(
            is_plain && name.len() <= 64,
            text!(
                "`database` must have up to 64 small letters, digits or `_`",
                "`database` 须为不超过 64 个小写字母、数字或 `_`"
            )
        );
        Ok(name.to_owned())
    }
}

pub(crate) fn timeout(given: Option<Span>) -> Duration {
    given.map_or(DEFAULT_TIMEOUT, |span| span.0)
}
