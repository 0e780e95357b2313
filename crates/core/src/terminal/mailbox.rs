//! The one downlink that a sleeper has under way. A command posts it, and the link carries it.
//!
//! Each move is queued for the journal as it is made. A link commits `Leaving` before it sends, so
//! whatever may have left is known after a restart, and is repeated only where that is safe.

use std::collections::VecDeque;

use metergate_journal::{Journal, NoteChange, Space};
use metergate_telemetry::Downlink;
use metergate_text::Text;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

const SPACE: Space = "sleeper.post";
const MAX_ATTEMPTS: u8 = 3;
const MAX_EARLY_NEWS: usize = 8;

/// News can come out of order, so a downlink only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    Waiting,
    /// It may have left the gateway.
    Leaving,
    /// The network has it.
    Sent,
    OnAir,
    /// It has left, and the network's receipts cannot be tied to it.
    Untraceable,
    /// The network refused it, or dropped it.
    Refused,
    /// No receipt will come any more.
    Unconfirmed,
    Received,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DownlinkState {
    id: String,
    attempt: u8,
    is_repeatable: bool,
    pub stage: Stage,
    /// This attempt was on the air, or an earlier one left.
    pub may_have_arrived: bool,
    pub detail: Text,
    /// What the network calls this attempt.
    reference: Option<String>,
}

/// One attempt, for a link to send.
#[derive(Clone)]
pub struct DownlinkAttempt {
    pub id: String,
    pub letter: Downlink,
    pub expiry: Instant,
}

#[derive(Default)]
struct Contents {
    slot: Option<DownlinkState>,
    /// For as long as its command wants it sent.
    letter: Option<(Downlink, Instant)>,
    /// The latest attempt that the network has told of.
    told_of: Option<String>,
    /// A cloud's push can overtake the answer that tells its reference.
    early_news: VecDeque<(Vec<String>, Stage, Text)>,
}

pub struct Mailbox {
    device_id: String,
    journal: Journal,
    contents: watch::Sender<Contents>,
}

/// Lets a command follow its downlink. Dropping it takes back what has not left.
pub struct Posted<'a> {
    mailbox: &'a Mailbox,
    contents: watch::Receiver<Contents>,
}

impl DownlinkState {
    fn attempt_id(&self) -> String {
        format!("{}.{}", self.id, self.attempt)
    }

    pub fn has_left(&self) -> bool {
        self.stage > Stage::Waiting || self.may_have_arrived
    }

    fn move_to(&mut self, stage: Stage, detail: Text) {
        if self.stage > Stage::Waiting && stage > self.stage {
            (self.stage, self.detail) = (stage, detail);
            self.may_have_arrived |= stage == Stage::OnAir;
            if stage == Stage::Unconfirmed {
                self.try_again();
            }
        }
    }

    /// With no reference, no receipt could be tied to it.
    fn lose_track(&mut self) {
        self.try_again();
        if self.stage == Stage::Leaving && self.reference.is_none() {
            self.stage = Stage::Unconfirmed;
        }
    }

    fn try_again(&mut self) {
        if self.is_repeatable && self.attempt + 1 < MAX_ATTEMPTS {
            (self.stage, self.reference, self.may_have_arrived) = (Stage::Waiting, None, true);
            self.attempt += 1;
        }
    }
}

impl Mailbox {
    pub fn open(device_id: &str, journal: &Journal) -> Self {
        let mut slot: Option<DownlinkState> = journal.note(SPACE, device_id);
        slot.iter_mut()
            .filter(|slot| slot.stage == Stage::Leaving)
            .for_each(DownlinkState::lose_track);
        let contents = watch::Sender::new(Contents { slot, ..Contents::default() });
        Self { device_id: device_id.to_owned(), journal: journal.clone(), contents }
    }

    /// Whether an earlier run of the agent has posted this one.
    pub fn holds(&self, id: &str) -> bool {
        self.contents.borrow().slot.as_ref().is_some_and(|slot| slot.id == id)
    }

    /// Nothing of it is sent after `expiry`. The same `id` takes up where an earlier run left off.
    pub fn post(&self, id: &str, letter: Downlink, expiry: Instant) -> Posted<'_> {
        self.contents.send_modify(|contents| {
            let new = || DownlinkState {
                id: id.to_owned(),
                attempt: 0,
                is_repeatable: letter.is_repeatable,
                stage: Stage::Waiting,
                may_have_arrived: false,
                detail: Text::default(),
                reference: None,
            };
            contents.slot = Some(contents.slot.take().filter(|it| it.id == id).unwrap_or_else(new));
            contents.letter = Some((letter, expiry));
        });
        Posted { mailbox: self, contents: self.contents.subscribe() }
    }

    /// What is waiting to be sent.
    pub fn peek(&self) -> Option<DownlinkAttempt> {
        let contents = self.contents.borrow();
        let slot = contents.slot.as_ref().filter(|slot| slot.stage == Stage::Waiting)?;
        let (letter, expiry) = contents.letter.clone().filter(|it| Instant::now() < it.1)?;
        Some(DownlinkAttempt { id: slot.attempt_id(), letter, expiry })
    }

    /// The id and the reference of what the network has, while a command waits for its receipt.
    pub fn outstanding(&self) -> Option<(String, String)> {
        let contents = self.contents.borrow();
        let slot = contents.slot.as_ref().filter(|_| contents.letter.is_some())?;
        let reference = slot.reference.clone().filter(|_| slot.stage <= Stage::OnAir)?;
        Some((slot.attempt_id(), reference))
    }

    pub fn awaits_first_news(&self, id: &str) -> bool {
        self.outstanding().is_some_and(|it| it.0 == id)
            && self.contents.borrow().told_of.as_deref() != Some(id)
    }

    /// Resolves once `find` has found something.
    pub async fn until<T>(&self, find: impl Fn(&Self) -> Option<T>) -> T {
        let mut changes = self.contents.subscribe();
        loop {
            if let Some(found) = find(self) {
                return found;
            }
            // It cannot fail while `self` holds the sender.
            let _ = changes.changed().await;
        }
    }

    /// Has [`Mailbox::until`] look again.
    pub fn stir(&self) {
        self.contents.send_modify(|_| {});
    }

    /// Commit this before the downlink is sent.
    pub fn leave(&self, id: &str, reference: Option<String>) {
        self.change(id, |slot| (slot.stage, slot.reference) = (Stage::Leaving, reference));
    }

    pub fn advance(&self, id: &str, stage: Stage, detail: Text) {
        self.change(id, |slot| slot.move_to(stage, detail));
    }

    /// It is certain that the downlink has not gone out, so it waits again.
    pub fn take_back(&self, id: &str, detail: Text) {
        self.change(id, |slot| {
            (slot.stage, slot.may_have_arrived) = (Stage::Waiting, slot.attempt > 0);
            (slot.reference, slot.detail) = (None, detail);
        });
    }

    /// It is not known whether the network has the downlink.
    pub fn lose_track(&self, id: &str, detail: Text) {
        self.change(id, |slot| {
            if slot.stage == Stage::Leaving {
                slot.detail = detail;
                slot.lose_track();
            }
        });
    }

    pub fn name(&self, id: &str, reference: String) {
        self.change(id, |slot| slot.reference = Some(reference));
        let mut early_news = VecDeque::new();
        self.contents.send_modify(|it| early_news = std::mem::take(&mut it.early_news));
        for (references, stage, detail) in early_news {
            self.hear(references, stage, detail);
        }
    }

    /// News of some downlink, which may be another application's.
    pub fn hear(&self, references: Vec<String>, stage: Stage, detail: Text) {
        let Some(slot) = self.contents.borrow().slot.clone() else { return };
        match &slot.reference {
            Some(ours) if references.contains(ours) => {
                self.contents.send_modify(|it| it.told_of = Some(slot.attempt_id()));
                self.advance(&slot.attempt_id(), stage, detail);
            }
            None if slot.stage == Stage::Leaving => self.contents.send_modify(|contents| {
                contents.early_news.push_back((references, stage, detail));
                let excess = contents.early_news.len().saturating_sub(MAX_EARLY_NEWS);
                contents.early_news.drain(..excess);
            }),
            _ => {}
        }
    }

    fn change(&self, id: &str, change: impl FnOnce(&mut DownlinkState)) {
        self.contents.send_modify(|contents| {
            if let Some(slot) = contents.slot.as_mut().filter(|slot| slot.attempt_id() == id) {
                change(slot);
                let note = metergate_text::keeping_chinese(|| {
                    NoteChange::json(SPACE, &self.device_id, slot)
                });
                self.journal.force_append(Vec::new(), vec![note]);
            }
        });
    }
}

impl Posted<'_> {
    pub fn slot(&mut self) -> DownlinkState {
        self.contents.borrow_and_update().slot.clone().expect("posting fills the slot")
    }

    pub async fn changed(&mut self) {
        let _ = self.contents.changed().await;
    }
}

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        self.mailbox.contents.send_modify(|contents| contents.letter = None);
    }
}
