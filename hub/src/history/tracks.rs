//! The tracks of this thread's devices. They are saved before the offsets that they were made from,
//! so whoever has a partition next goes on as this thread would have.

use std::collections::{BTreeSet, HashMap};

use super::track::Track;
use crate::store::{Space, Store, Table, WriteError};

/// By tenant and device.
#[derive(Default)]
pub(super) struct Tracks {
    tracks: HashMap<String, Track>,
    /// Since the last save.
    used: BTreeSet<String>,
}

impl Tracks {
    pub(super) fn load<'a>(
        &mut self,
        store: &Store,
        keys: impl Iterator<Item = &'a String>,
    ) -> anyhow::Result<()> {
        let new = Vec::from_iter(
            BTreeSet::from_iter(keys.filter(|it| !self.tracks.contains_key(*it)))
                .into_iter()
                .cloned(),
        );
        let mut loaded =
            HashMap::<_, _>::from_iter(new.iter().map(|it| (it.clone(), Track::default())));
        for note in store.notes(Space::Tracks, &new)? {
            // Without it, at worst some samples are stored that would have been thinned out.
            if let Some(Err(error)) = loaded.get_mut(&note.device).map(|it| it.take_note(&note)) {
                tracing::warn!("{error:#}");
            }
        }
        self.tracks.extend(loaded);
        Ok(())
    }

    pub(super) fn get(&mut self, key: &String) -> &mut Track {
        if !self.used.contains(key) {
            self.used.insert(key.clone());
            self.tracks.entry(key.clone()).or_default();
        }
        self.tracks.get_mut(key).expect("a used track is held")
    }

    pub(super) fn save(&mut self, store: &Store) -> anyhow::Result<()> {
        let mut notes = Vec::new();
        for key in &self.used {
            notes.extend(
                self.tracks
                    .get_mut(key)
                    .filter(|it| it.must_save)
                    .into_iter()
                    .flat_map(|it| it.notes(key)),
            );
        }
        notes.retain(|it| it.body.len() < Space::MAX_NOTE_BYTES);
        match store.put(Table::Notes, notes) {
            Err(WriteError::Unavailable(error)) => return Err(error),
            Err(refusal) => tracing::warn!("the store refuses the devices' notes: {refusal}"),
            Ok(()) => {}
        }
        for key in std::mem::take(&mut self.used) {
            self.tracks.entry(key).and_modify(|it| it.must_save = false);
        }
        Ok(())
    }
}
