//! `[fleet]`.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use metergate_bundle::PublicKey;
use metergate_text::text;
use serde::Deserialize;

use super::{Kafka, Parsed, Topic};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fleet {
    /// With these, this instance runs the rollouts.
    public_keys: Vec<Parsed<PublicKey>>,
    pub(crate) bundle_topic: Topic,
    path: Option<Parsed<PathBuf>>,
    pub(crate) heal: bool,
}

impl Default for Fleet {
    fn default() -> Self {
        Self {
            public_keys: Vec::new(),
            bundle_topic: Topic::named("telemetry.bundles"),
            path: None,
            heal: true,
        }
    }
}

impl Fleet {
    pub(crate) fn runs_rollouts(&self) -> bool {
        !self.public_keys.is_empty()
    }

    pub(crate) fn public_keys(&self) -> Vec<PublicKey> {
        self.public_keys.iter().map(|it| it.0.clone()).collect()
    }

    /// Where bundles and their progress are kept. `beside` is the configuration's folder.
    pub(crate) fn folder(&self, beside: &Path) -> PathBuf {
        let usual = || {
            std::env::var_os("STATE_DIRECTORY")
                .map_or(beside.into(), PathBuf::from)
                .join("rollouts")
        };
        self.path.as_ref().map_or_else(usual, |it| beside.join(&it.0))
    }

    pub(super) fn check(&self, kafka: &Kafka, has_http: bool) -> anyhow::Result<()> {
        ensure!(
            !self.runs_rollouts()
                || (has_http && kafka.command_topic.is_some() && kafka.status_topic.is_some()),
            text!(
                "rollouts need [http], and `command_topic`, `result_topic` and `status_topic` in [kafka]",
                "批量发布须配置 [http]，以及 [kafka] 中的 `command_topic`、`result_topic` 和 `status_topic`"
            )
        );
        let (topic, name) = (&self.bundle_topic, self.bundle_topic.to_string());
        ensure!(
            !self.runs_rollouts()
                || !(topic.is_pattern() || kafka.topics().values().any(|it| it.covers(&name))),
            text!(
                "`bundle_topic` must be one topic for all gateways, with a name that no other topic's covers",
                "`bundle_topic` 须为所有网关共用的一个主题，且不能与其他主题重名"
            )
        );
        Ok(())
    }
}
