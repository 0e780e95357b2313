//! Where a terminal's actor meets whichever connection the terminal is using now.

use std::sync::Arc;

use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::{Capabilities, InvalidStep, Shadow};
use metergate_dlt698::{Address, Apdu, DecodeError, Request, Server};
use metergate_support::clock;
use metergate_telemetry::{Change, Control, Origin};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::actor::{ARCHIVE_JOB, EVENTS_JOB};
use crate::drivers::dial_in::{Attached, Attachment};
use crate::drivers::dlt698::config::{Meter, Options, ServerConfig};
use crate::drivers::dlt698::control;
use crate::drivers::dlt698::scaling::KnownScalers;
use crate::drivers::records;

/// Twice what an archive holds. Each one that is not configured takes room in the journal for good.
const MAX_REPORTED_METERS: usize = 4080;

pub(super) struct Channel {
    pub(super) server: ServerConfig,
    pub(super) options: Options,
    pub(super) shadow: Arc<Shadow>,
    pub(super) context: DriverContext,
    pub(super) attachment: Attachment<Talk>,
    /// What the actor has found of the server's own objects, for its reports.
    pub(super) scalers: Mutex<KnownScalers>,
    /// The meters that its reports have named.
    reported: Mutex<Vec<Address>>,
    /// Scans that wait for the archive.
    pub(super) surveyors: Mutex<Vec<oneshot::Sender<()>>>,
}

/// What lasts as long as one connection.
pub(super) struct Talk {
    /// As it writes its own address, which may have fewer digits than usual.
    pub(super) server: Server,
    pub(super) number: u8,
    /// Requests in a row.
    pub(super) unanswered: u8,
    pub(super) awaited: Option<Box<Awaited>>,
    pub(super) has_events_waiting: bool,
}

pub(super) struct Awaited {
    pub(super) request: Request,
    /// Gets the reply, and its length.
    pub(super) reply: oneshot::Sender<(Result<Apdu, DecodeError>, usize)>,
}

impl Attached for Channel {
    type Talk = Talk;

    fn attachment(&self) -> &Attachment<Talk> {
        &self.attachment
    }

    fn shadow(&self) -> &Shadow {
        &self.shadow
    }

    fn try_to_record(&self, name: &str, detail: &serde_json::Value) {
        let _ = self.context.journal.try_append(vec![self.context.event(
            self.own_origin(),
            name,
            detail,
        )]);
    }
}

impl Channel {
    pub(super) fn new(
        server: ServerConfig,
        options: Options,
        shadow: Arc<Shadow>,
        context: DriverContext,
    ) -> Self {
        let attachment = Attachment::new(options.max_records_per_hour, server.meters.len());
        let (scalers, reported, surveyors) = Default::default();
        Self { server, options, shadow, context, attachment, scalers, reported, surveyors }
    }

    /// After a reload.
    pub(super) fn hand_over(&self, successor: Option<&Self>) {
        self.pass_connection(successor, |talk| talk.awaited = None);
    }

    /// For every message from the terminal's own connection.
    pub(super) fn heard(&self, apdu: Option<&Apdu>) {
        self.shadow.heard();
        let are_waiting = apdu.is_some_and(Apdu::has_events_waiting);
        // Some keep the flag up until events are read that we do not ask for.
        let were_waiting =
            self.with_talk(|talk| std::mem::replace(&mut talk.has_events_waiting, are_waiting));
        if are_waiting && were_waiting == Some(false) {
            self.shadow.poll_trigger.trigger(EVENTS_JOB);
        }
    }

    /// With the number of the meter that the file has for this time.
    pub(super) fn origin(&self, meter: &Meter, unix_ms: i64) -> Arc<Origin> {
        let number = meter.behind(unix_ms).unwrap_or(self.server.address);
        records::with_meter_id(&meter.device.origin, Some(number.to_string()))
    }

    /// For what the server says of itself.
    pub(super) fn own_origin(&self) -> Arc<Origin> {
        match (&self.server.itself, self.server.own_meter()) {
            (Some(itself), _) => itself.origin.clone(),
            (None, Some(_)) => self.origin_of(self.server.address, clock::unix_ms()),
            (None, None) => {
                let name = self.server.address.to_string();
                Arc::new(Origin {
                    source: Some(name.clone()),
                    device_id: name,
                    ..Origin::default()
                })
            }
        }
    }

    /// Whether rows of this meter are taken from a report.
    pub(super) fn takes_rows_of(&self, number: Address) -> bool {
        let (mut reported, now) = (self.reported.lock(), clock::unix_ms());
        if self.server.meters.iter().any(|it| it.behind(now) == Some(number.padded()))
            || reported.contains(&number)
        {
            return true;
        }
        let has_room = reported.len() < MAX_REPORTED_METERS;
        reported.extend(has_room.then_some(number));
        has_room
    }

    /// A meter that is not configured still gets an id, so that its data is not lost.
    pub(super) fn origin_of(&self, number: Address, unix_ms: i64) -> Arc<Origin> {
        let (number, own) = (number.padded(), self.server.address);
        let is_it = |it: &&Meter| it.behind(unix_ms).unwrap_or(own) == number;
        match self.server.meters.iter().find(is_it) {
            Some(meter) => self.origin(meter, unix_ms),
            None => Arc::new(Origin {
                device_id: format!("{own}-{number}"),
                source: Some(format!("{own}/{number}")),
                meter_id: Some(number.to_string()),
                ..Origin::default()
            }),
        }
    }
}

impl Capabilities for Channel {
    fn usual_items(&self, device: usize) -> Vec<String> {
        self.server.meter(device).map_or(vec!["clock".to_owned()], |it| it.usual_items(0))
    }

    fn is_polled(&self, device: usize) -> bool {
        self.server.meter(device).is_some_and(|it| !it.items.is_empty())
    }

    fn items(&self, device: usize) -> Vec<String> {
        self.server.meter(device).map_or(vec!["clock".to_owned()], |it| it.items(0))
    }

    fn survey(&self) -> Option<oneshot::Receiver<()>> {
        let (surveyor, ended) = oneshot::channel();
        let mut surveyors = self.surveyors.lock();
        surveyors.retain(|it| !it.is_closed());
        (!self.shadow.is_offline()).then(|| {
            surveyors.push(surveyor);
            self.shadow.poll_trigger.trigger(ARCHIVE_JOB);
            ended
        })
    }

    fn validate(&self, device: usize, change: &Change) -> Result<(), InvalidStep> {
        match (self.server.meter(device), change) {
            (None, Change::Relay(_)) => Err(InvalidStep::Unsupported),
            _ => control::validate(change),
        }
    }

    fn needs(&self, device: usize, change: &Change) -> Vec<Control> {
        match change {
            // No broadcast reaches it, so its clock can only be written.
            Change::SetClock if self.server.meter(device).is_some() => vec![Control::Clock],
            // It is refused as unsupported, since no entry could allow it.
            Change::ApplyArchive { .. } => Vec::new(),
            _ => Vec::from_iter(change.control()),
        }
    }

    fn preview(&self, device: usize, change: &Change) -> Vec<Text> {
        let meter = self.server.meter(device);
        let route = meter.and_then(|it| it.behind(clock::unix_ms())).map(|number| {
            text!("Through the terminal's PROXY, to meter {number}", "经终端代理转给电表 {number}")
        });
        [control::preview(change, meter)].into_iter().chain(route).collect()
    }
}
