//! Reads and checks the configuration once. Everything else gets valid, typed values.

pub(crate) mod devices;
mod fleet;
mod http;
pub(crate) mod links;
pub(crate) mod sources;

use std::path::{Path, PathBuf};

use metergate_core::protocol::{Link, overload_warnings};
use metergate_core::settings::document::{self, Document};
use metergate_core::settings::{
    ConfigError, Device, Fingerprint, Gateway, Result, Snapshot, gateway,
};
use metergate_text::{Language, Text, text};

pub(crate) use self::fleet::Fleet;
pub(crate) use self::http::Http;
use crate::kafka::Kafka;

const SECTIONS: &[&str] =
    &["include", "gateway", "journal", "kafka", "http", "fleet", "links", "devices", "terminals"];

pub(crate) struct Config {
    pub(crate) path: PathBuf,
    pub(crate) gateway: Gateway,
    pub(crate) journal: metergate_journal::Options,
    pub(crate) kafka: Option<Kafka>,
    pub(crate) http: Option<Http>,
    pub(crate) fleet: Fleet,
    pub(crate) links: Vec<Link>,
    /// Valid, but probably not meant.
    pub(crate) warnings: Vec<Text>,
    /// Tells one configuration from another, and nothing of its secrets.
    pub(crate) hash: String,
    pub(crate) sections: Sections,
    pub(crate) snapshot: Snapshot,
}

#[derive(Clone, Copy)]
pub(crate) struct Sections {
    gateway: Option<Fingerprint>,
    journal: Option<Fingerprint>,
    pub(crate) kafka: Option<Fingerprint>,
    pub(crate) http: Option<Fingerprint>,
}

impl Sections {
    pub(crate) fn allow_reload_from(&self, running: &Self) -> Result<()> {
        let changed = match self {
            _ if self.gateway != running.gateway => "gateway",
            _ if self.journal != running.journal => "journal",
            _ => return Ok(()),
        };
        Err(ConfigError(text!(
            "a change in [{changed}] needs a restart: systemctl restart metergate",
            "[{changed}] 的改动须重启后生效：systemctl restart metergate"
        )))
    }
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Self::read(sources::document(path)?)
    }

    pub(crate) fn load_last_good(path: &Path) -> Option<Self> {
        Self::read(sources::last_good_document(path)?).ok()
    }

    pub(crate) fn read(document: Document) -> Result<Self> {
        let root = document.root().table(SECTIONS)?;
        let gateway = Gateway::read(root.require("gateway")?)?;
        let journal = gateway::read_journal(root.get("journal"))?;
        let kafka = root.read("kafka", |field| Kafka::read(field, &gateway.id))?;
        let http = root.read("http", Http::read)?.flatten();
        let fleet = Fleet::read(root.get("fleet"))?;
        let mut links = links::read(root.get("links"))?;
        devices::read(&root, &gateway.id, &mut links)?;
        let mut warnings: Vec<Text> = links.iter().filter_map(Link::warning).collect();
        warnings.extend(overload_warnings(&links));
        for device in links.iter().flat_map(Link::devices) {
            warnings.extend(device.left_out.iter().map(|why| why.clone().about(device.id())));
        }
        warnings.extend(http.as_ref().and_then(Http::warning));
        warnings.extend(match &kafka {
            Some(kafka) => kafka.warning(),
            None => Some(text!(
                "there is no [kafka]: records stay in the journal",
                "未配置 [kafka]，记录只保存在本地缓存中"
            )),
        });
        let of = |key| root.get(key).map(Fingerprint::of);
        let sections = Sections {
            gateway: of("gateway"),
            journal: of("journal"),
            kafka: of("kafka"),
            http: of("http"),
        };
        let (hash, snapshot) = (document.hash(), document.into_snapshot());
        let path = snapshot.main.clone();
        Ok(Self {
            path,
            gateway,
            journal,
            kafka,
            http,
            fleet,
            links,
            warnings,
            hash,
            sections,
            snapshot,
        })
    }

    /// Also of a file that is otherwise wrong, since its errors are to be in that language.
    pub(crate) fn language(path: &Path) -> Option<Language> {
        let Ok(document) = sources::settings(path) else {
            let text = String::from_utf8_lossy(&document::read_bytes(path).ok()?).into_owned();
            // The error may be in this very line, such as in its quotes.
            let mut pairs = text.lines().filter_map(|it| it.split('#').next()?.split_once('='));
            let (_, value) = pairs.find(|(key, _)| key.trim() == "language")?;
            let value = value.trim_matches(|it: char| !it.is_alphanumeric());
            return (value == "zh").then_some(Language::Chinese);
        };
        let gateway = document.root().open_table().ok()?.get("gateway")?.open_table().ok()?;
        gateway.get("language")?.choice(&gateway::LANGUAGES).ok()
    }

    /// As it is written, with its includes, and without comments or secrets. The file must be valid,
    /// or a secret could stand under a misspelt key.
    pub(crate) fn without_secrets(&self) -> Result<serde_json::Value> {
        Ok(Document::load(&self.path, self.snapshot.clone().into())?.without_secrets())
    }

    /// `[gateway]` alone, for commands that must work without the variables that the rest uses, and
    /// must find the agent while the file is wrong.
    pub(crate) fn load_gateway(path: &Path) -> Result<Gateway> {
        // The agent may have found `data_dir` unusable.
        let running = |named: Gateway| {
            let last_good = || sources::gateway(&sources::last_good_document(path)?).ok();
            (!named.data_dir.is_dir()).then(last_good).flatten().unwrap_or(named)
        };
        sources::settings(path).and_then(|it| sources::gateway(&it)).map(running).or_else(|error| {
            let others =
                [sources::last_good_document(path), Document::load(path, Default::default()).ok()];
            others.iter().flatten().find_map(|it| sources::gateway(it).ok()).ok_or(error)
        })
    }

    /// `[kafka]` alone, for tools that also run where there is no gateway.
    pub(crate) fn load_kafka(path: &Path, gateway_id: &str) -> Result<Kafka> {
        Kafka::read(sources::settings(path)?.root().open_table()?.require("kafka")?, gateway_id)
    }

    /// `None` if the file has no `[gateway]`.
    pub(crate) fn load_any_gateway(path: &Path) -> Result<Option<Gateway>> {
        sources::settings(path)?.root().open_table()?.read("gateway", Gateway::read)
    }

    pub(crate) fn link(&self, name: &str) -> Result<&Link> {
        self.links.iter().find(|link| link.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.links.iter().map(|link| link.name.as_str())).join(", ");
            let (name, names) = (name.escape_debug(), if names.is_empty() { "-" } else { &names });
            ConfigError(text!(
                "the configuration has no [links.{name}]; its links are: {names}",
                "配置中没有 [links.{name}]，现有链路：{names}"
            ))
        })
    }

    /// With those that are not enabled.
    pub(crate) fn all_devices(&self) -> impl Iterator<Item = &Device> {
        self.devices().chain(self.links.iter().flat_map(|link| &link.disabled))
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.links.iter().flat_map(Link::devices)
    }
}
