//! What the hub has learnt from each gateway. It is in the store, and whole in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::tz::TimeZone;
use metergate_telemetry::is_id;
use parking_lot::{Mutex, RwLock};

use super::inventory::{About, Inventory, Listing, Source};
use crate::message::Fault;
use crate::record::{Event, Head};
use crate::store::{Note, Space, Store};

pub(super) const MAX_DEVICES_A_GATEWAY: usize = 20_000;
const MAX_NOTE_BYTES: usize = Space::MAX_NOTE_BYTES;
/// These two keep one query's answer within what a store gives.
const MAX_BYTES_A_GATEWAY: usize = 24 << 20;
const GATEWAYS_AT_ONCE: usize = 8;
const ABOUT: &str = "gateway";
const LISTED: &str = "listed:";
const SENT: &str = "sent:";

pub(crate) struct Sites {
    store: Arc<Store>,
    pub(super) tenants: RwLock<HashMap<String, Tenant>>,
    /// By a gateway's key: that of the notes which were last read.
    revisions: Mutex<HashMap<String, String>>,
    is_loaded: AtomicBool,
}

#[derive(Default)]
pub(super) struct Tenant {
    pub(super) sites: HashMap<String, Site>,
    /// By device: those that have listed it or sent records of it.
    pub(super) gateways: HashMap<String, BTreeSet<String>>,
}

#[derive(Default)]
pub(super) struct Site {
    pub(super) about: Option<About>,
    pub(super) timezone: Option<TimeZone>,
    pub(super) listings: HashMap<String, Arc<Listing>>,
    /// The devices whose records were accepted from it.
    pub(super) sent: HashSet<String>,
    /// Of its notes of listings, by key.
    bytes: HashMap<String, usize>,
}

impl Sites {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            tenants: RwLock::default(),
            revisions: Mutex::default(),
            is_loaded: false.into(),
        }
    }

    pub(super) fn with<T>(
        &self,
        tenant: &str,
        gateway: &str,
        look: impl FnOnce(&Site) -> T,
    ) -> Option<T> {
        self.tenants.read().get(tenant)?.sites.get(gateway).map(look)
    }

    /// Takes up what other instances have learnt.
    pub(crate) fn load(&self) -> anyhow::Result<()> {
        let mut revisions = self.revisions.lock();
        let mut changed = self.store.all_notes(Space::Revisions)?;
        changed.retain(|it| revisions.get(&it.device) != Some(&it.body));
        for notes in changed.chunks(GATEWAYS_AT_ONCE) {
            self.take(
                self.store.notes(
                    Space::Sites,
                    &Vec::from_iter(notes.iter().map(|it| it.device.clone())),
                )?,
            )?;
            revisions.extend(notes.iter().map(|it| (it.device.clone(), it.body.clone())));
        }
        self.is_loaded.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn load_once(&self) -> anyhow::Result<()> {
        if self.is_loaded.load(Ordering::Relaxed) { Ok(()) } else { self.load() }
    }

    fn take(&self, notes: Vec<Note>) -> anyhow::Result<()> {
        let mut tenants = self.tenants.write();
        for note in notes {
            let Some((tenant, gateway)) = note.device.split_once(':') else { continue };
            let Tenant { sites, gateways } = tenants.entry(tenant.to_owned()).or_default();
            let site = sites.entry(gateway.to_owned()).or_default();
            let device = if let Some(id) = note.name.strip_prefix(LISTED) {
                site.bytes.insert(note.name.clone(), note.body.len());
                site.listings.insert(id.to_owned(), Arc::new(note.parse()?));
                id
            } else if let Some(id) = note.name.strip_prefix(SENT) {
                site.sent.insert(id.to_owned());
                id
            } else {
                site.timezone = site
                    .about
                    .insert(note.parse()?)
                    .timezone
                    .as_ref()
                    .and_then(|it| TimeZone::get(it).ok());
                continue;
            };
            gateways.entry(device.to_owned()).or_default().insert(gateway.to_owned());
        }
        Ok(())
    }

    fn save(&self, notes: Vec<Note>) -> anyhow::Result<()> {
        let owners = BTreeSet::from_iter(notes.iter().map(|it| &it.device));
        let revisions = Vec::from_iter(
            owners.into_iter().map(|it| Space::Revisions.note(it, "revision", &fastrand::u64(..))),
        );
        self.store.put_notes(notes.clone())?;
        self.store.put_notes(revisions)?;
        self.take(notes)
    }

    /// So that a device's backlog is still accepted from its gateway after it has moved.
    pub(crate) fn note_senders<'a>(
        &self,
        heads: impl Iterator<Item = &'a Head>,
    ) -> anyhow::Result<()> {
        let is_new = |it: &&Head| {
            it.device_id != it.gateway_id
                && self
                    .with(&it.tenant_id, &it.gateway_id, |site| site.sent.contains(&it.device_id))
                    != Some(true)
        };
        let new = BTreeSet::from_iter(heads.filter(is_new).map(|it| (owner(it), &it.device_id)));
        let notes = Vec::from_iter(
            new.iter().map(|(owner, id)| Space::Sites.note(owner, &format!("{SENT}{id}"), &true)),
        );
        if notes.is_empty() { Ok(()) } else { self.save(notes) }
    }

    /// The outer error is the store's.
    pub(crate) fn take_inventory(
        &self,
        head: &Head,
        event: &Event,
        is_resent: bool,
    ) -> anyhow::Result<Result<(), Fault>> {
        // No load may come between, or it could put older notes over the new.
        let _alone = self.revisions.lock();

        let notes = |site: &Site| site.notes_of(head, event, is_resent);
        match self
            .with(&head.tenant_id, &head.gateway_id, notes)
            .unwrap_or_else(|| notes(&Site::default()))
        {
            Ok(notes) => self.save(notes).map(Ok),
            Err(cause) => Ok(Err(Fault::new("bad_inventory", cause))),
        }
    }
}

impl Site {
    fn notes_of(&self, head: &Head, event: &Event, is_resent: bool) -> Result<Vec<Note>, String> {
        let inventory: Inventory =
            serde_json::from_str(event.detail()).map_err(|it| it.to_string())?;
        let (owner, source, billing_day) =
            (owner(head), Source::of(head), inventory.billing_day.unwrap_or(1));
        let new_devices =
            inventory.devices.iter().filter(|it| !self.listings.contains_key(&it.id)).count();
        if inventory.timezone.as_ref().is_some_and(|it| TimeZone::get(it).is_err()) {
            return Err("this hub does not know its timezone".to_owned());
        } else if !(1..=28).contains(&billing_day)
            || !inventory.devices.iter().all(|it| is_id(&it.id))
        {
            return Err("its billingDay or a device's id is not valid".to_owned());
        } else if self.listings.len() + new_devices > MAX_DEVICES_A_GATEWAY {
            return Err(format!("its gateway has listed over {MAX_DEVICES_A_GATEWAY} devices"));
        }
        let mut notes = Vec::new();
        for device in inventory.devices {
            let (key, held) =
                (format!("{LISTED}{}", device.id), self.listings.get(&device.id).map(|it| &**it));
            let mut listing = Listing::new(source.clone(), device, held);
            match held.filter(|held| !source.replaces(&held.source, is_resent)) {
                Some(held)
                    if listing.dated.as_ref().map(|it| it.0)
                        > held.dated.as_ref().map(|it| it.0)
                        && !is_resent =>
                {
                    listing = Listing { dated: listing.dated, ..held.clone() }
                }
                Some(_) => continue,
                None => {}
            }
            let mut note = Space::Sites.note(&owner, &key, &listing);
            // The totals come first.
            while note.body.len() > MAX_NOTE_BYTES && !listing.device.points.is_empty() {
                listing.device.points.truncate(listing.device.points.len() * 3 / 4);
                note = Space::Sites.note(&owner, &key, &listing);
            }
            if note.body.len() > MAX_NOTE_BYTES {
                return Err(format!("a device takes over {MAX_NOTE_BYTES} bytes"));
            }
            notes.push(note);
        }
        let growth = notes
            .iter()
            .map(|it| it.body.len().saturating_sub(self.bytes.get(&it.name).copied().unwrap_or(0)));
        if growth.chain(self.bytes.values().copied()).sum::<usize>() > MAX_BYTES_A_GATEWAY {
            return Err(format!(
                "its gateway's devices take over {} MiB",
                MAX_BYTES_A_GATEWAY >> 20
            ));
        }
        let held = self.about.as_ref();
        if held.is_none_or(|held| source.replaces(&held.source, is_resent)) {
            let began_ts =
                held.filter(|_| inventory.part > Some(1)).map_or(source.ts, |it| it.began_ts);
            let about = About {
                timezone: inventory.timezone,
                billing_day,
                since_ts: held.map_or(source.ts, |it| it.since_ts.min(source.ts)),
                began_ts,
                whole_ts: if inventory.part == inventory.parts {
                    began_ts
                } else {
                    held.map_or(0, |it| it.whole_ts)
                },
                source,
            };
            notes.push(Space::Sites.note(&owner, ABOUT, &about));
        }
        Ok(notes)
    }
}

fn owner(head: &Head) -> String {
    format!("{}:{}", head.tenant_id, head.gateway_id)
}
