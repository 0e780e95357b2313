//! Asks the binary that would run what it is, and what it makes of the files. Only it knows its keys.
//!
//! One version asks another, so the question and the answer may only gain fields.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use metergate_core::settings::Files;
use metergate_core::settings::document::Document;
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::uploader::try_producer;

const MAX_ANSWER_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) main: PathBuf,
    pub(super) replaced: BTreeMap<PathBuf, Option<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    pub(super) version: String,
    pub(super) journal_formats: Vec<i64>,
    pub(super) config: Result<Facts, Text>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Facts {
    pub(super) identity: (String, String, PathBuf),
    pub(super) devices: BTreeSet<String>,
    pub(super) links: BTreeSet<String>,
    pub(super) public_keys: BTreeSet<String>,
    pub(super) fleet_route: Option<[String; 4]>,
    pub(super) files: BTreeSet<PathBuf>,
}

impl Question {
    pub(super) fn answer(self) -> Answer {
        let facts = || {
            let config =
                Config::read(Document::load(&self.main, Files::replacing(self.replaced))?)?;
            config.kafka.as_ref().map(try_producer).transpose().context("[kafka]")?;
            anyhow::Ok(Facts {
                links: config.links.iter().map(|it| it.name.clone()).collect(),
                devices: config.devices().map(|it| it.id().to_owned()).collect(),
                public_keys: config
                    .fleet
                    .public_keys
                    .iter()
                    .map(|it| it.line().to_owned())
                    .collect(),
                fleet_route: config.kafka.and_then(|it| it.fleet_route()),
                identity: (config.gateway.id, config.gateway.tenant, config.gateway.data_dir),
                files: config.snapshot.texts.into_keys().collect(),
            })
        };
        Answer {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            journal_formats: metergate_journal::WRITABLE_FORMATS.to_vec(),
            config: facts().map_err(|it| Text::of(&it)),
        }
    }

    /// Through files in `folder`, since a program that hangs would block a pipe.
    pub(super) fn put_to(
        &self,
        program: &Path,
        folder: &Path,
        patience: Duration,
    ) -> anyhow::Result<Answer> {
        let (mut input, mut output) =
            (tempfile::tempfile_in(folder)?, tempfile::tempfile_in(folder)?);
        input.write_all(&serde_json::to_vec(self)?)?;
        input.rewind()?;
        let mut command = Command::new(program);
        command.arg("--config").arg(&self.main).args(["update", "probe"]);
        let mut child =
            command.stdin(input).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
        let end = Instant::now() + patience;
        while child.try_wait()?.is_none() && Instant::now() < end {
            std::thread::sleep(Duration::from_millis(20));
        }
        let has_ended = child.try_wait()?.is_some();
        let status = child.kill().and_then(|()| child.wait())?;
        ensure!(has_ended, text!("it gives no answer", "程序无应答"));
        ensure!(status.success(), super::launcher::ending(status));
        let mut json = Vec::new();
        output.rewind()?;
        output.take(MAX_ANSWER_BYTES).read_to_end(&mut json)?;
        serde_json::from_slice(&json).context(text!(
            "it is not a metergate that takes bundles",
            "不是支持更新包的 metergate"
        ))
    }
}

/// `update probe`.
pub(crate) fn answer_probe() -> anyhow::Result<()> {
    let answer = serde_json::from_reader::<_, Question>(std::io::stdin().lock())?.answer();
    Ok(std::io::stdout()
        .write_all(&metergate_text::keeping_chinese(|| serde_json::to_vec(&answer))?)?)
}
