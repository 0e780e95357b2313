//! Journals what a network server or a cloud says, each message once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_networks::{Event, Kind, Progress, Uplink};
use metergate_telemetry::{self as telemetry, Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::node::{Node, undecoded};
use super::seen::Seen;
use crate::journal::{Batch, Entry};
use crate::link::Notice;
use crate::site::Site;
use crate::terminal::Stage;

/// Messages that cannot be read at all, for a link in an hour. The rest are only counted.
const MAX_MALFORMED: u32 = 600;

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

    /// Call it once the journal has room. `message` is what the events were read from.
    pub(super) fn take(&self, events: Vec<Event>, message: &[u8]) {
        let count = events.len();
        for event in events {
            let node = event.addresses.iter().find_map(|address| self.nodes.get(address));
            match (node, event.addresses.first()) {
                _ if event.kind == Kind::Ignored => self.notice.count("ignored"),
                (Some(node), _) => {
                    if !super::contain(|| self.take_event(node, event, count, message)) {
                        self.refuse(Some(&node.config.address), "the driver failed on it", message);
                    }
                }
                (None, address) => {
                    self.notice.count("unconfigured");
                    address.inspect(|it| self.site.strangers.saw(&self.link, (*it).clone(), None));
                }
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

    fn take_event(&self, node: &Node, event: Event, count: usize, message: &[u8]) {
        let (mut seen, mut batch) = (Seen::open(&self.site, node.id()), Batch::default());
        if event.key.as_ref().is_some_and(|key| !seen.admit(key, count)) {
            return self.notice.count("duplicates");
        }
        self.notice.count("messages");
        let has_moved = event.route.is_some() && event.route != seen.route;
        seen.route = event.route.or(seen.route);
        batch.changes.extend((event.key.is_some() || has_moved).then(|| seen.save(node.id())));
        if !matches!(event.kind, Kind::Downlink { .. } | Kind::Problem { .. }) {
            node.shadow.heard();
        }
        match event.kind {
            Kind::Uplink(uplink) => {
                node.shadow.set_problem(0, 0, None);
                node.report(uplink, event.time, message, &mut batch);
            }
            Kind::Status(values) => {
                node.report(
                    Uplink { values, ..Uplink::default() },
                    event.time,
                    message,
                    &mut batch,
                );
            }
            Kind::Undecoded(reason) => {
                batch.entries.push(node.event("undecoded", &undecoded(reason, None, message)));
            }
            Kind::Join { dev_addr } => {
                batch.entries.push(node.event("joined", &json!({ "devAddr": dev_addr })));
            }
            Kind::Alert { name, values } => {
                let values = serde_json::to_string(&values).unwrap_or_default();
                let detail = format!(r#"{{"name":{},"values":{values}}}"#, json!(name));
                let body = Body::Event(telemetry::Event { name: "alert".to_owned(), detail });
                let origin = node.config.device.origin.clone();
                batch.entries.push(Entry::new(origin, self.site.clock.now(), event.time, &body));
            }
            Kind::Downlink { ids, progress, detail } => {
                stage(progress).inspect(|stage| node.mailbox.hear(ids, *stage, detail));
            }
            Kind::Problem { code, detail } => {
                node.shadow.set_problem(0, 0, Some(format!("the network says {code}: {detail}")));
            }
            Kind::Ignored => {}
        }
        node.commit(batch);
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
