//! What is in force, what was before it, and what is on trial. This is a stored format.
//!
//! It is one file that is replaced whole, so a power cut finds one whole version. The installed binary
//! and a later one both read it: add only fields that the older one may drop.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::{UpdateState, UpdateStatus};
use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

use super::Overlay;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct State {
    /// The main file that the overlays belong to.
    pub(crate) main: PathBuf,
    /// No bundle up to this number is taken again.
    pub(crate) highest: u64,
    pub(crate) current: Setup,
    pub(crate) previous: Option<Setup>,
    pub(crate) trial: Option<Trial>,
    pub(crate) last: Option<UpdateStatus>,
    /// The journal has yet to get the event for `last`.
    pub(crate) owes_event: bool,
    /// Of a kept binary, since it last ran for long or stopped in good order, and in which boot.
    pub(crate) unsteady_starts: (u32, Option<String>),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Setup {
    /// The latest bundle in it, and the latest with files.
    pub(crate) number: Option<u64>,
    pub(crate) config: Option<u64>,
    pub(crate) overlay: Overlay,
    /// `None` for the installed one.
    pub(crate) binary: Option<Program>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Program {
    pub(crate) number: u64,
    pub(crate) sha256: String,
    /// Tells the installed binary that it stands in for from one that is installed later.
    pub(crate) over: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Trial {
    pub(crate) number: u64,
    pub(crate) is_undo: bool,
    pub(crate) setup: Setup,
    pub(crate) seconds: u64,
    pub(crate) starts: u32,
    pub(crate) ts: i64,
    /// What must work as well as it did.
    pub(crate) devices: BTreeMap<String, Level>,
    pub(crate) links: BTreeSet<String>,
    pub(crate) awaits_hub: bool,
}

/// How well a device works, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Level {
    Listed,
    Online,
    Read,
    ReadWhole,
}

impl State {
    pub(crate) fn in_force(&self) -> &Setup {
        self.trial.as_ref().map_or(&self.current, |it| &it.setup)
    }

    pub(crate) fn keep(&mut self) {
        let Some(Trial { number, is_undo, setup, .. }) = self.trial.take() else { return };
        self.previous = Some(std::mem::replace(&mut self.current, setup)).filter(|_| !is_undo);
        match is_undo {
            true => self.conclude(number, UpdateState::RolledBack, &Self::AS_ORDERED),
            false => self.conclude(number, UpdateState::Kept, &Text::EMPTY),
        }
    }

    pub(crate) fn give_up(&mut self, cause: &Text) {
        match self.trial.take() {
            Some(Trial { number, is_undo: true, .. }) => {
                let detail = text!("the way back has failed", "回退未成功").because(cause);
                self.conclude(number, UpdateState::Kept, &detail);
            }
            Some(trial) => self.conclude(trial.number, UpdateState::RolledBack, cause),
            None => {}
        }
    }

    /// From a binary that was kept, and then has failed.
    pub(crate) fn fall_back(&mut self, cause: &Text) {
        let Some(program) = self.current.binary.take() else { return };
        if self.current.number == Some(program.number)
            && let Some(previous) = self.previous.take()
        {
            self.current = previous;
        }
        (self.previous, self.unsteady_starts) = Default::default();
        self.conclude(program.number, UpdateState::RolledBack, cause);
    }

    pub(crate) const AS_ORDERED: Text = Text::fixed("as ordered", "按指令回退");

    pub(crate) fn conclude(&mut self, number: u64, state: UpdateState, detail: &Text) {
        tracing::info!(number, ?state, %detail, "an update has ended");
        (self.last, self.owes_event) =
            (Some(UpdateStatus::new(number, state, detail, unix_ms())), true);
    }

    /// `pending` is about a bundle that has not come as far as a trial.
    pub(crate) fn status(&self, pending: Option<UpdateStatus>) -> Option<UpdateStatus> {
        let trying =
            |it: &Trial| UpdateStatus::new(it.number, UpdateState::Trying, &Text::EMPTY, it.ts);
        let status = self.trial.as_ref().map(trying).or(pending).or(self.last.clone())?;
        let Setup { config, binary, .. } = &self.current;
        Some(UpdateStatus {
            awaits_hub: self.trial.as_ref().is_some_and(|it| it.awaits_hub),
            config: *config,
            binary: binary.as_ref().map(|it| it.number),
            ..status
        })
    }

    pub(crate) fn setups(&mut self) -> impl Iterator<Item = &mut Setup> {
        [
            Some(&mut self.current),
            self.previous.as_mut(),
            self.trial.as_mut().map(|it| &mut it.setup),
        ]
        .into_iter()
        .flatten()
    }
}
