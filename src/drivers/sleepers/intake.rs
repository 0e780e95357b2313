//! Journals what a network server or a cloud says, each message once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_core::link::LinkReporter;
use metergate_core::terminal::Stage;
use metergate_journal::Entry;
use metergate_networks::{Event, Kind, Progress};
use metergate_telemetry::{self as telemetry, Body};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::message_records::{MessageRecords, undecoded};
use super::node::Node;
use super::recent_messages::RecentMessages;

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
    pub(super) context: DriverContext,
    pub(super) reporter: Arc<LinkReporter>,
    malformed: Mutex<(Instant, u32)>,
}

impl Intake {
    pub(super) fn new(
        link: &str,
        nodes: Vec<Arc<Node>>,
        context: DriverContext,
        reporter: Arc<LinkReporter>,
    ) -> Self {
        let nodes = nodes.into_iter().map(|node| (node.config.address.clone(), node)).collect();
        Self {
            link: link.to_owned(),
            nodes,
            context,
            reporter,
            malformed: (Instant::now(), 0).into(),
        }
    }

    /// Call it once the journal has room.
    pub(super) fn take(&self, events: Vec<Event>, arrival: &Arrival<'_>) {
        let (mut by_device, mut nameless) = (BTreeMap::<_, Vec<_>>::new(), None);
        for event in events {
            let known =
                event.addresses.iter().find_map(|address| self.nodes.get_key_value(address));
            match (known, event.addresses.first(), &event.kind) {
                (.., Kind::Ignored) => self.reporter.count("ignored"),
                (Some((address, _)), ..) => by_device.entry(address).or_default().push(event),
                (None, None, Kind::Undecoded(reason)) => nameless = Some(reason.clone()),
                (None, address, _) => {
                    self.reporter.count("unconfigured");
                    address.inspect(|it| {
                        self.context.unknown_terminals.saw(&self.link, (*it).clone(), None)
                    });
                }
            }
        }
        if let Some(reason) = nameless {
            self.refuse(None, reason, arrival.body);
        }
        for (address, events) in by_device {
            if !super::contain(|| self.take_events(&self.nodes[address], events, arrival)) {
                self.refuse(
                    Some(address),
                    text!("the driver failed on it", "驱动程序处理时出错"),
                    arrival.body,
                );
            }
        }
    }

    /// Keeps a message that cannot be read. It is the gateway's, unless it names its device.
    pub(super) fn refuse(&self, address: Option<&str>, reason: Text, message: &[u8]) {
        self.reporter.count("malformed");
        let (since, count) = &mut *self.malformed.lock();
        if since.elapsed() > Duration::from_hours(1) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        let node = address.and_then(|address| self.nodes.get(address));
        let origin = node.map_or(&self.context.gateway, |node| &node.config.device.origin).clone();
        let (name, mut detail) = match *count {
            ..=MAX_MALFORMED => ("undecoded", undecoded(reason, None, message)),
            count if count == MAX_MALFORMED + 1 => {
                ("rate_limited", json!({ "maxRecordsPerHour": MAX_MALFORMED }))
            }
            _ => return,
        };
        detail["link"] = json!(self.link);
        self.context
            .journal
            .force_append(vec![self.context.event(origin, name, &detail)], Vec::new());
    }

    fn take_events(&self, node: &Node, mut events: Vec<Event>, arrival: &Arrival<'_>) {
        let (mut recent, count) = (RecentMessages::open(node), events.len());
        recent.admit(&mut events, arrival, self.context.clock.now().unix_ms);
        self.reporter.add("duplicates", count - events.len());
        self.reporter.add("messages", events.len());
        let route =
            events.iter().rev().find_map(|event| event.route.clone()).or(recent.route.clone());
        let mut records = MessageRecords::new(node, arrival.body);
        let is_news = route != recent.route || events.iter().any(|event| event.key.is_some());
        recent.route = route;
        for event in events {
            if let count @ 1.. = recent.follow(&event) {
                records.event("uplinks_missing", &json!({ "count": count }));
            }
            take_event(node, event, &mut records);
        }
        records.batch.changes.extend(is_news.then(|| recent.save(node.id())));
        records.commit();
    }
}

fn take_event(node: &Node, event: Event, records: &mut MessageRecords<'_>) {
    if !matches!(event.kind, Kind::Downlink { .. } | Kind::Problem { .. }) {
        node.shadow.heard();
    }
    match event.kind {
        Kind::Uplink(uplink) => {
            node.shadow.set_problem(0, 0, None);
            records.uplink(uplink, event.time);
        }
        Kind::Status(values) => records.values(values, event.time, true),
        Kind::Undecoded(reason) => records.not_read(reason),
        Kind::Join { dev_addr } => records.event("joined", &json!({ "devAddr": dev_addr })),
        Kind::Alert { name, values } => {
            let values = serde_json::to_string(&values).unwrap_or_default();
            let detail = format!(r#"{{"name":{},"values":{values}}}"#, json!(name));
            let body = Body::Event(telemetry::Event { name: "alert".to_owned(), detail });
            let origin = node.config.device.origin.clone();
            records.batch.entries.push(Entry::new(
                origin,
                node.context.clock.now(),
                event.time,
                &body,
            ));
        }
        Kind::Downlink { ids, progress, detail } => {
            stage(progress).inspect(|stage| node.mailbox.hear(ids, *stage, Text::of(detail)));
        }
        Kind::Problem { code, detail } => {
            node.shadow.set_problem(
                0,
                0,
                Some(text!("the network says {code}: {detail}", "网络平台返回 {code}：{detail}")),
            );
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
