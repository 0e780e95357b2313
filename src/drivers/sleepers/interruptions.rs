//! Declares the times in which a network may have dropped messages that nobody can count.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use metergate_core::driver_context::DriverContext;
use metergate_journal::{NoteChange, Space};
use metergate_support::Notice;
use metergate_text::{Text, text};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

/// By link.
const SPACE: Space = "sleeper.link";
const SAVE_INTERVAL: Duration = Duration::from_mins(1);

/// The link was working then.
#[derive(Serialize, Deserialize)]
struct Working {
    /// Another broker or client id has no session to lose.
    peer: String,
    ts: i64,
    /// It has had messages that its broker does not keep.
    #[serde(default)]
    has_qos_0: bool,
}

pub(super) struct Interruptions {
    link: String,
    peer: String,
    context: DriverContext,
    last_saved: Mutex<Option<Instant>>,
    has_qos_0: AtomicBool,
}

impl Interruptions {
    pub(super) fn new(link: &str, peer: String, context: &DriverContext) -> Self {
        let before = context.journal.note::<Working>(SPACE, link);
        let has_qos_0 = before.is_some_and(|it| it.has_qos_0 && it.peer == peer).into();
        Self {
            link: link.to_owned(),
            peer,
            context: context.clone(),
            last_saved: Mutex::default(),
            has_qos_0,
        }
    }

    pub(super) fn has_qos_0(&self) -> bool {
        self.has_qos_0.load(Ordering::Relaxed)
    }

    pub(super) fn note_qos(&self, is_0: bool) {
        if is_0 && !self.has_qos_0.swap(true, Ordering::Relaxed) {
            *self.last_saved.lock() = None;
        }
    }

    pub(super) fn note_working(&self) {
        let mut last_saved = self.last_saved.lock();
        if last_saved.is_none_or(|it| it.elapsed() >= SAVE_INTERVAL) {
            *last_saved = Some(Instant::now());
            let (ts, has_qos_0) = (self.context.clock.now().unix_ms, self.has_qos_0());
            let working = Working { peer: self.peer.clone(), ts, has_qos_0 };
            self.context
                .journal
                .force_append(Vec::new(), vec![NoteChange::json(SPACE, &self.link, &working)]);
        }
    }

    /// It says nothing of a link that has never worked. `fix` is for what can be prevented.
    pub(super) fn declare(&self, reason: &str, fix: Option<Text>) {
        let DriverContext { journal, gateway, .. } = &self.context;
        if let Some(Working { peer, ts, .. }) = journal.note(SPACE, &self.link)
            && peer == self.peer
        {
            let message = text!(
                "link {link}: messages may have been lost: {reason}",
                "链路 {link}：可能丢失了消息（{reason}）",
                link = self.link
            );
            match fix {
                Some(fix) => Notice::new("link_interrupted", message, fix).raise(),
                None => tracing::warn!("{message}"),
            }
            let detail = json!({ "link": self.link, "reason": reason, "fromTs": ts });
            journal.force_append(
                vec![self.context.event(gateway.clone(), "link_interrupted", &detail)],
                Vec::new(),
            );
        }
    }
}
