//! Holds a message against the directory.  Every group uses it.

mod points;
mod series;

use std::sync::Arc;

use metergate_consumption::GREATEST_SKEW_MS;
use metergate_support::clock::unix_ms;
use metergate_telemetry::Values;

pub(crate) use self::points::Points;
pub(crate) use self::series::Series;
use crate::config::{Limits, Topic};
use crate::directory::Directory;
use crate::message::{self, Content, Fault, Message, Sender};
use crate::record::{Event, Gap, Head};
use crate::seqs::Seqs;

pub(crate) enum Normal {
    Record(Record),
    /// From the status topic, and never history.
    Latest(Record),
    Heartbeat(Sender),
    Foreign,
    Refused(Fault),
}

pub(crate) struct Record {
    pub(crate) head: Arc<Head>,
    pub(crate) body: Body,
    /// As it was, if its gateway's clock has since been set. It may be stored so.
    pub(crate) unsynced: Option<Box<Head>>,
}

pub(crate) enum Body {
    Reading(Points),
    Event(Event),
    Gap(Gap),
}

pub(crate) struct Normaliser {
    pub(crate) directory: Arc<Directory>,
    pub(crate) seqs: Arc<Seqs>,
    pub(crate) limits: Limits,
    /// Those with a topic to each gateway.
    pub(crate) patterns: Vec<Topic>,
    pub(crate) series: Series,
}

impl Normaliser {
    /// An error says nothing about the message: the catalog could not be asked.
    pub(crate) fn normalise(&self, topic: &str, json: &[u8]) -> anyhow::Result<Normal> {
        let normal = match message::parse(json, self.limits) {
            Ok(Message::Record(head, content)) => self.record(topic, *head, content)?,
            Ok(Message::Heartbeat(it)) => {
                self.gateway(topic, &it.tenant_id, &it.gateway_id)?.map(|()| Normal::Heartbeat(it))
            }
            Ok(Message::Foreign) => Ok(Normal::Foreign),
            Err(fault) => Err(fault),
        };
        Ok(normal.unwrap_or_else(Normal::Refused))
    }

    /// Also of a record that is refused, unless it is on another gateway's topic.
    pub(crate) fn identify(&self, topic: &str, json: &[u8]) -> Option<Head> {
        message::identify(json).filter(|it| self.check_topic(topic, &it.gateway_id).is_ok())
    }

    /// The broker's rights tell who wrote to a gateway's own topic. Nothing in the record does.
    pub(crate) fn check_topic(&self, topic: &str, gateway: &str) -> Result<(), Fault> {
        let mut covering = self.patterns.iter().filter(|it| it.covers(topic)).peekable();
        match covering.peek().is_none() || covering.any(|it| it.of(gateway) == topic) {
            true => Ok(()),
            false => Err(Fault::new(
                "wrong_topic",
                format!("{topic} is not the topic of gateway {gateway:?}"),
            )),
        }
    }

    fn record(
        &self,
        topic: &str,
        mut head: Head,
        mut content: Content,
    ) -> anyhow::Result<Result<Normal, Fault>> {
        let unsynced = self.correct_time(&mut head, &mut content);
        let checked = self.check_topic(topic, &head.gateway_id);
        if let Err(fault) =
            checked.and_then(|()| message::check_time(&mut head, &content, self.limits, unix_ms()))
        {
            return Ok(Err(fault));
        }
        let is_latest = matches!(content, Content::Latest(_));
        let body = match content {
            Content::Reading(values) | Content::Latest(values) => {
                self.directory.admit(&head)?.and_then(|it| {
                    // Elsewhere the catalog bounds them.
                    it.is_trusted.then(|| self.series.admit(&head, &values)).transpose()?;
                    Ok(Body::Reading(Points::new(&it, values)))
                })
            }
            Content::Event(event) => self.subject(topic, &head)?.map(|()| Body::Event(event)),
            Content::Gap(gap) => self.subject(topic, &head)?.map(|()| Body::Gap(gap)),
        };
        let kind = if is_latest { Normal::Latest } else { Normal::Record };
        Ok(body.map(|body| kind(Record { head: head.into(), body, unsynced })))
    }

    /// Gives the head as it was.
    fn correct_time(&self, head: &mut Head, content: &mut Content) -> Option<Box<Head>> {
        let is_open = head.is_unsynced() && !matches!(content, Content::Gap(_));
        let step_ms = is_open.then(|| self.seqs.clock_step_ms(head))??;
        let before = Box::new(head.clone());
        (head.ingest_ts, head.clock) =
            (head.ingest_ts.map(|it| it + step_ms), Some("corrected".to_owned()));
        if !head.is_dated_by("device") {
            head.source_ts = head.source_ts.saturating_add(step_ms);
            // What it polled at its false midnight closes no day.
            if let Content::Reading(Values(values)) = content
                && step_ms.unsigned_abs() > GREATEST_SKEW_MS
            {
                values.iter_mut().for_each(|it| {
                    it.0 =
                        it.0.trim_start_matches("day_end_")
                            .trim_start_matches("month_end_")
                            .to_owned()
                });
            }
        }
        Some(before)
    }

    fn subject(&self, topic: &str, head: &Head) -> anyhow::Result<Result<(), Fault>> {
        match head.device_id == head.gateway_id {
            true => self.gateway(topic, &head.tenant_id, &head.gateway_id),
            false => Ok(self.directory.admit(head)?.map(drop)),
        }
    }

    pub(crate) fn gateway(
        &self,
        topic: &str,
        tenant: &str,
        gateway: &str,
    ) -> anyhow::Result<Result<(), Fault>> {
        let cause = || {
            Fault::new(
                "unknown_gateway",
                format!("the catalog has no gateway {gateway:?} for tenant {tenant:?}"),
            )
        };
        let is_known = self.directory.has_gateway(tenant, gateway)?;
        Ok(self.check_topic(topic, gateway).and_then(|()| is_known.then_some(()).ok_or_else(cause)))
    }
}
