//! Brings a verified bundle as far as its trial. Until its last step, nothing in force has changed.

use std::collections::BTreeMap;
use std::io::{BufReader, Seek};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use metergate_bundle::{Architecture, Binary, Manifest, Refusal, digest, digest_of};
use metergate_core::settings::Snapshot;
use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::{Place, UpdateState, UpdateStatus};
use metergate_text::{Text, text};
use tokio_util::sync::CancellationToken;

use super::launcher::Launcher;
use super::probe::{Facts, Question};
use super::updater::{Offered, Site};
use super::{download, fitness, refusal_of, trial};
use crate::updates::{Layout, Program, Setup, Trial};

/// What the disk must still have for the journal.
const SPARE_BYTES: u64 = 8 << 20;
pub(crate) const BINARY_WANTED: &str = "binary_wanted";
const MAX_NAMED: usize = 5;

pub(super) struct Staging {
    site: Site,
    offered: Offered,
    layout: Layout,
    binary: Option<Binary>,
    before: Setup,
    setup: Setup,
}

impl Staging {
    /// It refuses what can be told without the binary.
    pub(super) fn plan(site: Site, offered: Offered) -> anyhow::Result<Self> {
        let manifest = &offered.manifest;
        let (state, own, layout) =
            (site.state(), Architecture::own(), Layout::of(&site.agent.config_path));
        let binary = manifest.binaries.get(own).cloned();
        if binary.is_none() && !manifest.binaries.is_empty() {
            let theirs =
                Vec::from_iter(manifest.binaries.keys().map(|it| it.escape_debug().to_string()))
                    .join(", ");
            bail!(Refusal::new(
                "wrong_architecture",
                text!(
                    "its binary is for {theirs}, and this box is {own}",
                    "其中的程序适用于 {theirs}，而本机是 {own}"
                )
            ));
        }
        if binary.is_some() {
            Launcher::check_owner(&site.store)?;
        }
        // Only the whole configuration can be put on a state that is lost.
        if !manifest.is_whole() {
            site.store.state()?;
        }
        let texts = manifest.files.values().map(|it| 2 * it.len() as u64).sum::<u64>();
        let held = binary
            .as_ref()
            .map(|it| anyhow::Ok(site.store.incoming(&it.sha256)?.metadata()?.len()))
            .transpose()?;
        let needed = binary
            .as_ref()
            .map_or(0, |it| it.bytes + it.packed_bytes)
            .saturating_sub(held.unwrap_or(0));
        site.store
            .check_room(texts + needed, SPARE_BYTES)
            .map_err(|it| refusal_of("no_room", it))?;
        let setup = match manifest.undo {
            true => state
                .previous
                .context(text!(
                    "the gateway no longer has what it ran before",
                    "网关已不再保留之前的版本"
                ))
                .map_err(|it| refusal_of("cannot_go_back", it))?,
            false => Setup { number: Some(manifest.number), ..state.current.clone() },
        };
        let mut staging = Self { site, offered, layout, binary, before: state.current, setup };
        if !staging.offered.manifest.files.is_empty()
            || staging.setup.overlay != staging.before.overlay
        {
            staging.lay_files(&staging.site.agent.config()?.snapshot)?;
        }
        Ok(staging)
    }

    fn lay_files(&mut self, running: &Snapshot) -> anyhow::Result<()> {
        let Self { offered: Offered { manifest, .. }, layout, before, setup, .. } = self;
        let mut edited = before.overlay.drift(running);
        edited.extend(before.overlay.edited_on_disk(layout));
        edited.retain(|it| manifest.undo || manifest.is_whole() || manifest.files.contains_key(it));
        edited.extend(before.overlay.edited_beneath(layout));
        if manifest.undo && !edited.is_empty() && !manifest.allowed.replace_local_edits {
            bail!(Refusal::new(
                "local_edits",
                text!(
                    "going back would undo what was edited on the box, in {files}; sign the earlier files as a new bundle, with --replace-local-edits",
                    "回退会撤销在本机对 {files} 的修改；请把之前的文件作为新的更新包签名，并加上 --replace-local-edits",
                    files = some_of(edited.iter())
                )
            ));
        } else if !edited.is_empty() && !manifest.allowed.replace_local_edits {
            bail!(Refusal::new(
                "local_edits",
                text!(
                    "it would replace what was edited on the box, in {files}; sign a bundle with --replace-local-edits if that is meant",
                    "将覆盖在本机修改过的 {files}；如确要覆盖，请在签名时加上 --replace-local-edits",
                    files = some_of(edited.iter())
                )
            ));
        }
        setup.overlay.accept_edits_beneath(layout);
        if manifest.is_whole() {
            let earlier = running.included.iter().map(|it| layout.name(it));
            let earlier = Vec::from_iter(
                earlier.chain(
                    setup
                        .overlay
                        .replaced
                        .iter()
                        .filter(|it| it.1.with.is_none())
                        .map(|it| it.0.clone()),
                ),
            );
            earlier.iter().for_each(|name| setup.overlay.replace(layout, name, None));
            setup.overlay.delivered.clear();
        }
        for (name, text) in &manifest.files {
            setup.overlay.replace(layout, name, Some(text));
            setup.overlay.delivered.insert(name.clone(), digest(text.as_bytes()));
            setup.config = Some(manifest.number);
        }
        Ok(())
    }

    /// It must be on the topic, or have been copied in whole.
    pub(super) fn check_binary_is_near(
        &self,
        places: &BTreeMap<String, Place>,
    ) -> Result<(), Refusal> {
        let held =
            |it: &Binary| Some(self.site.store.incoming(&it.sha256).ok()?.metadata().ok()?.len());
        match &self.binary {
            Some(it) if !places.contains_key(&it.sha256) && held(it) < Some(it.packed_bytes) => {
                Err(Refusal::new(
                    BINARY_WANTED,
                    text!("its binary has not come with it", "更新包中的程序文件未送达"),
                ))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn run(mut self, places: &BTreeMap<String, Place>, cancelled: &CancellationToken) {
        match self.stage(places, cancelled) {
            Ok(true) => {
                self.site.store.drop_incoming();
                self.site.show(None);
                self.site.agent.fleet.restart.cancel();
            }
            Ok(false) => {}
            Err(error) => {
                let status = UpdateStatus::new(
                    self.offered.manifest.number,
                    UpdateState::Refused,
                    &Text::of(&error),
                    unix_ms(),
                );
                tracing::warn!(number = status.number, "refused a bundle: {error:#}");
                // What has come of an unfinished transfer is kept for the next offer.
                if self.setup.binary != self.before.binary {
                    self.site.store.drop_incoming();
                }
                let _ = self.site.store.tidy();
                self.site.record(&status);
                self.site.show(Some(status));
            }
        }
    }

    /// False if it is cancelled.
    fn stage(
        &mut self,
        places: &BTreeMap<String, Place>,
        cancelled: &CancellationToken,
    ) -> anyhow::Result<bool> {
        if let Some(binary) = self.binary.clone()
            && !self.receive(&binary, places.get(&binary.sha256), cancelled)?
        {
            return Ok(false);
        }
        let facts = self.probe()?;
        let Some((mut devices, mut links)) =
            trial::expectations(&self.site, self.offered.manifest.trial_seconds, cancelled)
        else {
            return Ok(false);
        };
        links.retain(|it| facts.links.contains(it));
        let awaits_hub = fitness::needs_the_hub(&self.site.agent, &self.offered, &facts);
        let removed = Vec::from_iter(
            devices.extract_if(.., |id, _| !facts.devices.contains(id)).map(|it| it.0),
        );
        ensure!(
            removed.is_empty()
                || self.offered.manifest.allowed.remove_devices
                || self.offered.manifest.undo,
            text!(
                "it lacks devices that are being read: {devices}; sign a bundle with --remove-devices if that is meant",
                "其中缺少正在采集的设备：{devices}；如确要删除，请在签名时加上 --remove-devices",
                devices = some_of(removed.iter())
            )
        );
        self.setup
            .overlay
            .delivered
            .retain(|name, _| facts.files.contains(&self.layout.path(name)));
        let (store, Manifest { number, undo, trial_seconds, files, .. }) =
            (&self.site.store, &self.offered.manifest);
        store.edit(|state| {
            ensure!(
                state.current == self.before,
                text!("the configuration has changed meanwhile", "配置在此期间已被修改")
            );
            files.values().try_for_each(|text| store.put_text(text))?;
            let setup = self.setup.clone();
            state.trial = Some(Trial {
                number: *number,
                is_undo: *undo,
                setup,
                seconds: *trial_seconds,
                starts: 0,
                ts: unix_ms(),
                devices,
                links,
                awaits_hub,
            });
            (state.main, state.highest) =
                (Layout::identity(&self.layout.main), state.highest.max(*number));
            Ok(true)
        })
    }

    fn receive(
        &mut self,
        binary: &Binary,
        place: Option<&Place>,
        cancelled: &CancellationToken,
    ) -> anyhow::Result<bool> {
        let store = &self.site.store;
        let mut file = store.incoming(&binary.sha256)?;
        if let Some(place) = place
            && file.metadata()?.len() < binary.packed_bytes
        {
            download::fetch(&self.site.agent, binary, place, &mut file, cancelled)?;
        }
        if cancelled.is_cancelled() {
            return Ok(false);
        }
        file.rewind()?;
        if digest_of(&file)? != binary.sha256 {
            store.drop_incoming();
            bail!(Binary::mismatch());
        }
        file.rewind()?;
        let sha256 = store.put_program(|out| binary.unpack(BufReader::new(file), out))?;
        self.setup.binary = Some(Program {
            number: self.offered.manifest.number,
            sha256,
            over: Launcher::installed_identity()?,
        });
        Ok(true)
    }

    fn probe(&self) -> anyhow::Result<Facts> {
        let store = &self.site.store;
        let brought = BTreeMap::from_iter(
            self.offered.manifest.files.values().map(|it| (digest(it.as_bytes()), it)),
        );
        let text_of = |sha256: &str| {
            brought.get(sha256).map_or_else(|| store.text(sha256), |it| Ok((*it).clone()))
        };
        let question = Question {
            main: self.layout.main.clone(),
            replaced: self.setup.overlay.texts(&self.layout, text_of)?,
        };
        let answer = match &self.setup.binary {
            same if *same == self.before.binary => question.answer(),
            other => {
                let program = other
                    .as_ref()
                    .map_or_else(|| Launcher::installed().to_owned(), |it| store.file(&it.sha256));
                let patience =
                    trial::patience(Duration::from_secs(self.offered.manifest.trial_seconds));
                question
                    .put_to(&program, &store.data_dir, patience)
                    .context(text!("its binary does not start", "其中的程序无法启动"))?
            }
        };
        fitness::check(&self.site.agent, &self.offered, answer)
    }
}

pub(super) fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let named = Vec::from_iter(names.take(MAX_NAMED).map(String::as_str)).join(", ");
    if more == 0 { named } else { format!("{named} (+{more})") }
}
