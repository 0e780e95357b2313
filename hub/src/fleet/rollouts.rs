//! The rollouts in their folder: `N.zip` is a bundle, and `N.json` how far it has come.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use metergate_bundle::Archive;
use metergate_support::clock::unix_ms;
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::member::Member;
use super::rollout::{Order, Phase, Rollout};
use crate::commands::CommandRelay;
use crate::parts::Parts;
use crate::realtime::State;
use crate::refusal::Refusal;

/// Of those that have ended. An older one can no longer be rolled back from here.
const MAX_KEPT: usize = 20;
const UNFINISHED: &str = ".unfinished";

pub(super) type Bundle = Archive<BufReader<File>>;

pub(crate) struct Rollouts {
    pub(super) parts: Arc<Parts>,
    pub(super) relay: Arc<CommandRelay>,
    folder: PathBuf,

    pub(super) all: Mutex<BTreeMap<u64, Rollout>>,
    _lock: File,
}

impl Rollouts {
    /// `None` if this instance runs none.
    pub(crate) fn open(
        parts: &Arc<Parts>,
        relay: &Arc<CommandRelay>,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let config = &parts.config;
        if !config.fleet.runs_rollouts() {
            return Ok(None);
        }
        let (folder, mut all) = (config.fleet.folder(&config.history.folder), BTreeMap::new());
        let name = folder.display();
        let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        let lock = lock.with_context(|| {
            text!(
                "cannot write to {name}: name another `path` in [fleet]",
                "无法写入 {name}：请在 [fleet] 中另设 `path`"
            )
        })?;
        lock.try_lock().map_err(|_| {
            anyhow!(text!("another hub is using {name}", "另一个平台程序正在使用 {name}"))
        })?;
        for entry in fs::read_dir(&folder)? {
            let (path, name) =
                entry.map(|it| (it.path(), it.file_name().to_string_lossy().into_owned()))?;
            if name.starts_with(UNFINISHED) {
                fs::remove_file(path)?;
            } else if name.ends_with(".json") {
                let rollout: Rollout = serde_json::from_slice(&fs::read(&path)?)
                    .with_context(|| path.display().to_string())?;
                all.insert(rollout.number, rollout);
            }
        }
        Ok(Some(Arc::new(Self {
            parts: parts.clone(),
            relay: relay.clone(),
            folder,
            all: all.into(),
            _lock: lock,
        })))
    }

    pub(crate) fn list(&self) -> Vec<Value> {
        self.all.lock().values().rev().map(Rollout::summary).collect()
    }

    pub(crate) fn find(&self, number: u64) -> Result<Value, Refusal> {
        self.all.lock().get(&number).map(|it| it.details(|it| self.is_up(it))).ok_or_else(unknown)
    }

    pub(crate) fn order(
        &self,
        number: u64,
        order: Order,
        retries: bool,
        by: &str,
    ) -> Result<Value, Refusal> {
        let all = &mut *self.all.lock();
        let mut rollout = all.get(&number).ok_or_else(unknown)?.clone();
        rollout.obey(order, retries, by).map_err(|it| Refusal::Fleet("rollout_state", it))?;
        tracing::info!(number, ?order, by, "a rollout was given an order");
        let details = rollout.details(|it| self.is_up(it));
        self.save(all, rollout).map(|()| details).map_err(unwritable)
    }

    pub(crate) fn new_upload(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.folder)
    }

    pub(super) fn add(&self, rollout: Rollout, upload: NamedTempFile) -> Result<(), Refusal> {
        upload.as_file().sync_all().map_err(unwritable)?;
        let all = &mut *self.all.lock();
        Self::check_number(all, rollout.number)?;
        upload.persist(self.path(rollout.number, "zip")).map_err(unwritable)?;
        let keys = std::collections::HashSet::<_>::from_iter(
            rollout.members.iter().map(|it| it.key.clone()),
        );
        let is_overtaken = |it: &&Rollout| {
            it.phase == Phase::Paused
                && it.members.iter().filter(|it| it.is_pending()).all(|it| keys.contains(&it.key))
        };
        let overtaken = Vec::from_iter(
            all.values()
                .filter(is_overtaken)
                .map(|it| Rollout { phase: Phase::Superseded, ..it.clone() }),
        );
        [rollout]
            .into_iter()
            .chain(overtaken)
            .try_for_each(|it| self.save(all, it))
            .map_err(unwritable)?;
        for number in Vec::from_iter(
            all.values().rev().filter(|it| it.has_ended()).skip(MAX_KEPT).map(|it| it.number),
        ) {
            all.remove(&number);
            ["json", "zip"]
                .into_iter()
                .try_for_each(|it| fs::remove_file(self.path(number, it)))
                .map_err(unwritable)?;
        }
        Ok(())
    }

    pub(super) fn check_number(all: &BTreeMap<u64, Rollout>, number: u64) -> Result<(), Refusal> {
        match all.keys().next_back() {
            Some(last) if number <= *last => Err(Refusal::Fleet(
                "bundle_old",
                text!(
                    "Bundle {number} is not newer than {last}, which has been rolled out. Sign it with a higher --number.",
                    "更新包 {number} 不比已发布的 {last} 更新，请用更大的 --number 重新签名。"
                ),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn save(
        &self,
        all: &mut BTreeMap<u64, Rollout>,
        rollout: Rollout,
    ) -> io::Result<()> {
        let mut file = self.new_upload()?;
        file.write_all(&metergate_text::keeping_chinese(|| serde_json::to_vec(&rollout))?)?;
        file.as_file().sync_all()?;
        file.persist(self.path(rollout.number, "json"))?;
        File::open(&self.folder)?.sync_all()?;
        all.insert(rollout.number, rollout);
        Ok(())
    }

    pub(super) fn bundle(&self, number: u64) -> anyhow::Result<Bundle> {
        Ok(Archive::open(BufReader::new(File::open(self.path(number, "zip"))?))?)
    }

    pub(super) fn is_up(&self, member: &Member) -> bool {
        self.parts
            .statuses
            .heartbeat(&member.key)
            .is_some_and(|it| it.state(unix_ms()) == State::Up)
    }

    fn path(&self, number: u64, extension: &str) -> PathBuf {
        self.folder.join(format!("{number}.{extension}"))
    }
}

fn unknown() -> Refusal {
    Refusal::Fleet("unknown_rollout", text!("There is no such rollout.", "没有这次发布。"))
}

pub(crate) fn unwritable(cause: impl Display) -> Refusal {
    let cause = Text::of(cause);
    Refusal::Fleet(
        "folder_unavailable",
        text!(
            "The hub cannot use its folder of rollouts: {cause}.",
            "平台无法使用发布目录：{cause}。"
        ),
    )
}
