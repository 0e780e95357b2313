//! The hub's own state, kept in the store so that every instance has it and a backup holds it.

use metergate_support::clock::FIRST_PLAUSIBLE_MS;
use metergate_text::text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{DEVICES_AT_ONCE, Range, Row, Store, Table, WriteError, json};

/// The key of the time before which a released hub may have written the history.
pub(super) const RELEASED_UNTIL: &str = "released-until";
const HUB: &str = "hub";

#[derive(Clone, Copy)]
pub(crate) enum Space {
    /// Single facts.
    Hub,
    /// By gateway: what its inventories have listed, and the devices that it has sent records of.
    Sites,
    /// By gateway: a value that changes with its notes in `Sites`.
    Revisions,
    Seqs,
    /// By gateway: the missing seqs that it no longer has.
    Unavailable,
    Heartbeats,
    /// By gateway: what the webhook has been told of it.
    Notified,
    /// By device: where its thinning and its registers stand.
    Tracks,
    ClosedLetters,
}

/// A row whose `device` is the note's owner, and whose `name` is its key.
pub(crate) type Note = Row;

impl Space {
    /// What every kind of store can hold.
    pub(crate) const MAX_NOTE_BYTES: usize = 60_000;

    fn name(self) -> &'static str {
        match self {
            Self::Hub => HUB,
            Self::Sites => "sites",
            Self::Revisions => "revisions",
            Self::Seqs => "seqs",
            Self::Unavailable => "unavailable",
            Self::Heartbeats => "heartbeats",
            Self::Notified => "notified",
            Self::Tracks => "tracks",
            Self::ClosedLetters => "closed-letters",
        }
    }

    pub(crate) fn note(self, owner: &str, key: &str, value: &impl Serialize) -> Note {
        let (tenant, device, name) = (self.name().to_owned(), owner.to_owned(), key.to_owned());
        Row { tenant, device, name, ts: FIRST_PLAUSIBLE_MS, body: json(value), ..Row::default() }
    }
}

pub(super) fn fact(key: &str, value: &impl Serialize) -> Note {
    Space::Hub.note(key, "value", value)
}

impl Store {
    pub(crate) fn put_notes(&self, notes: Vec<Note>) -> anyhow::Result<()> {
        self.put(Table::Notes, notes).map_err(|error| match error {
            WriteError::Unavailable(error) => error,
            refusal => refusal.into(),
        })
    }

    pub(crate) fn all_notes(&self, space: Space) -> anyhow::Result<Vec<Note>> {
        self.get(Table::Notes, Range::of(space.name(), &[]))
    }

    pub(crate) fn notes(&self, space: Space, owners: &[String]) -> anyhow::Result<Vec<Note>> {
        let mut notes = Vec::new();
        for owners in owners.chunks(DEVICES_AT_ONCE) {
            notes.extend(self.get(Table::Notes, Range::of(space.name(), owners))?);
        }
        Ok(notes)
    }

    pub(crate) fn fact<T: DeserializeOwned>(&self, key: &str) -> anyhow::Result<Option<T>> {
        self.notes(Space::Hub, &[key.to_owned()])?.first().map(Row::parse).transpose()
    }

    pub(crate) fn set_fact(&self, key: &str, value: &impl Serialize) -> anyhow::Result<()> {
        self.put_notes(vec![fact(key, value)])
    }

    /// Before this time there may be samples with no closings made of them.
    pub(crate) fn released_until(&self) -> anyhow::Result<i64> {
        Ok(self.fact(RELEASED_UNTIL)?.unwrap_or(0))
    }

    /// Whether what is written can be read back.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.set_fact("check", &true)?;
        anyhow::ensure!(
            self.fact("check")? == Some(true),
            text!("it takes writes, and does not give them back", "写入的数据读不回来")
        );
        Ok(())
    }
}
