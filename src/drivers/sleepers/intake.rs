//! Journals what a network server or a cloud says, each message once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use metergate_networks::{Event, Kind, Progress};
use metergate_telemetry::{self as telemetry, Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::digest::{Digest, undecoded};
use super::node::Node;
use super::seen::Seen;
use crate::journal::Entry;
use crate::link::Notice;
use crate::site::Site;
use crate::terminal::Stage;

/// Messages that cannot be read at all, for a link in an hour. The rest are only counted.
const MAX_MALFORMED: u32 = 600;

/// One message, as its network delivered it.
#[derive(Default)]
pub(super) struct Arrival<'a> {
    pub(super) body: &'a [u8],
    pub(super) topic: &'a str,
    /// The broker says that it may have delivered it before.
    pub(super) is_repeat: bool,
    /// Its ids are the publisher's own, and may come round again.
    pub(super) has_counters: bool,
}

pub(super) struct Intake {
    pub(super) link: String,
    /// By address.
    pub(super) nodes: HashMap<String, Arc<Node>>,
    pub(super) site: Site,
    pub(super) notice: Arc<Notice>,
    malformed: Mutex<(Instant, u32)>,
}

impl Intake {
    pub(super) fn new(link: &str, nodes: Vec<Arc<Node>>, site: Site, notice: Arc<Notice>) -> Self {
        let nodes = nodes.into_iter().map(|node| (node.config.address.clone(), node)).collect();
        Self { link: link.to_owned(), nodes, site, notice, malformed: (Instant::now(), 0).into() }
    }

    /// Call it once the journal has room.
    pub(super) fn take(&self, events: Vec<Event>, arrival: &Arrival<'_>) {
        let (mut by_device, mut nameless) = (BTreeMap::<_, Vec<_>>::new(), None);
        for event in events {
            let known =
                event.addresses.iter().find_map(|address| self.nodes.get_key_value(address));
            match (known, event.addresses.first(), &event.kind) {
                (.., Kind::Ignored) => self.notice.count("ignored"),
                (Some((address, _)), ..) => by_device.entry(address).or_default().push(event),
                (None, None, Kind::Undecoded(reason)) => nameless = Some(*reason),
                (None, address, _) => {
                    self.notice.count("unconfigured");
                    address.inspect(|it| self.site.strangers.saw(&self.link, (*it).clone(), None));
                }
            }
        }
        nameless.inspect(|reason| self.refuse(None, reason, arrival.body));
        for (address, events) in by_device {
            if !super::contain(|| self.take_events(&self.nodes[address], events, arrival)) {
                self.refuse(Some(address), "the driver failed on it", arrival.body);
            }
        }
    }

    /// Keeps a message that cannot be read. It is the gateway's, unless it names its device.
    pub(super) fn refuse(&self, address: Option<&str>, reason: &str, message: &[u8]) {
        self.notice.count("malformed");
        let (since, count) = &mut *self.malformed.lock();
        if since.elapsed() > Duration::from_hours(1) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        let node = address.and_then(|address| self.nodes.get(address));
        let origin = node.map_or(&self.site.gateway, |node| &node.config.device.origin).clone();
        let (name, mut detail) = match *count {
            ..=MAX_MALFORMED => ("undecoded", undecoded(reason, None, message)),
            count if count == MAX_MALFORMED + 1 => {
                ("rate_limited", json!({ "maxRecordsPerHour": MAX_MALFORMED }))
            }
            _ => return,
        };
        detail["link"] = json!(self.link);
        self.site.journal.insist(vec![self.site.event(origin, name, &detail)], Vec::new());
    }

    fn take_events(&self, node: &Node, mut events: Vec<Event>, arrival: &Arrival<'_>) {
        let (mut seen, count) = (Seen::open(node), events.len());
        seen.admit(&mut events, arrival, self.site.clock.now().unix_ms);
        self.notice.add("duplicates", count - events.len());
        self.notice.add("messages", events.len());
        let route =
            events.iter().rev().find_map(|event| event.route.clone()).or(seen.route.clone());
        let mut digest = Digest::new(node, arrival.body);
        let is_news = route != seen.route || events.iter().any(|event| event.key.is_some());
        seen.route = route;
        for event in events {
            if let count @ 1.. = seen.follow(&event) {
                digest.event("uplinks_missing", &json!({ "count": count }));
            }
            take_event(node, event, &mut digest);
        }
        digest.batch.changes.extend(is_news.then(|| seen.save(node.id())));
        digest.commit();
    }
}

fn take_event(node: &Node, event: Event, digest: &mut Digest<'_>) {
    if !matches!(event.kind, Kind::Downlink { .. } | Kind::Problem { .. }) {
        node.shadow.heard();
    }
    match event.kind {
        Kind::Uplink(uplink) => {
            node.shadow.set_problem(0, 0, None);
            digest.uplink(uplink, event.time);
        }
        Kind::Status(values) => digest.values(values, event.time, true),
        Kind::Undecoded(reason) => digest.not_read(reason),
        Kind::Join { dev_addr } => digest.event("joined", &json!({ "devAddr": dev_addr })),
        Kind::Alert { name, values } => {
            let values = serde_json::to_string(&values).unwrap_or_default();
            let detail = format!(r#"{{"name":{},"values":{values}}}"#, json!(name));
            let body = Body::Event(telemetry::Event { name: "alert".to_owned(), detail });
            let origin = node.config.device.origin.clone();
            digest.batch.entries.push(Entry::new(origin, node.site.clock.now(), event.time, &body));
        }
        Kind::Downlink { ids, progress, detail } => {
            stage(progress).inspect(|stage| node.mailbox.hear(ids, *stage, detail));
        }
        Kind::Problem { code, detail } => {
            node.shadow.set_problem(0, 0, Some(format!("the network says {code}: {detail}")));
        }
        Kind::Ignored => {}
    }
}

pub(super) fn stage(progress: Progress) -> Option<Stage> {
    match progress {
        Progress::Queued => Some(Stage::Sent),
        Progress::Transmitted => Some(Stage::OnAir),
        Progress::Received => Some(Stage::Received),
        Progress::Unconfirmed => Some(Stage::Unconfirmed),
        Progress::Failed | Progress::Expired | Progress::Cancelled => Some(Stage::Refused),
        Progress::Unknown => None,
    }
}
