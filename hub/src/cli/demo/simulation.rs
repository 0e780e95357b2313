//! Puts what the simulated gateways say on the hub's topics, and gives them the hub's commands.

use std::time::{Duration, Instant};

use anyhow::Context;
use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::{GatewayAction, GatewayCommand};
use metergate_telemetry::{Command, Verb};
use metergate_text::say;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

use super::gateway::{Fault, Gateway};
use super::site::{DAY_MS, HOUR_MS, NEW_GATEWAY, Site};
use crate::config::Topic;
use crate::kafka::Reader;
use crate::parts::Parts;
use crate::store::json;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);
/// An alarm stands for the last third of this.
const OVERLOAD_CYCLE_MS: i64 = 180_000;

pub(super) struct Simulation<'a> {
    parts: &'a Parts,
    site: Site,
    producer: BaseProducer,
    /// Those of the status, the commands and their results.
    topics: [&'a Topic; 3],
    /// On the raw topic.
    sent: i64,
}

impl<'a> Simulation<'a> {
    pub(super) fn new(parts: &'a Parts, mut site: Site) -> anyhow::Result<Self> {
        let kafka = &parts.config.kafka;
        let producer = ClientConfig::new()
            .set("bootstrap.servers", &*kafka.brokers)
            .set("max.in.flight.requests.per.connection", "1")
            .create()?;
        let topic = |it: &'a Option<Topic>| it.as_ref().context("[kafka]");
        let topics = [
            topic(&kafka.status_topic)?,
            topic(&kafka.command_topic)?,
            topic(&kafka.result_topic)?,
        ];
        site.gateways.iter_mut().for_each(|it| it.live_through(site.first_ts, &site.timezone));
        Ok(Self { parts, site, producer, topics, sent: 0 })
    }

    fn send(&self, topic: &Topic, ts: i64, messages: &[(String, String)]) -> anyhow::Result<()> {
        let topic = topic.to_string();
        for (key, value) in messages {
            let record = BaseRecord::to(&topic).key(key).payload(value).timestamp(ts);
            self.producer.send(record).map_err(|it| it.0)?;
        }
        Ok(())
    }

    fn upload(&mut self, records: &[(String, String)]) -> anyhow::Result<()> {
        self.sent += records.len() as i64;
        self.send(&self.parts.config.kafka.raw_topic, unix_ms(), records)?;
        Ok(self.producer.flush(FLUSH_TIMEOUT)?)
    }

    fn upload_unsent(&mut self) -> anyhow::Result<()> {
        let unsent =
            Vec::from_iter(self.site.gateways.iter_mut().flat_map(|it| it.unsent.drain(..)));
        self.upload(&unsent)
    }

    pub(super) fn is_stored(&self) -> bool {
        self.parts.persistence.progress().is_some_and(|progress| {
            let partitions = progress.partitions.values().filter(|it| it.has_committed);
            partitions.map(|it| it.next).sum::<i64>() >= self.sent
        })
    }

    pub(super) fn send_inventories(&mut self) -> anyhow::Result<()> {
        let Site { gateways, first_ts, .. } = &mut self.site;
        let records =
            Vec::from_iter(gateways.iter_mut().flat_map(|it| it.opening_records(*first_ts)));
        self.upload(&records)
    }

    pub(super) fn send_history(&mut self) -> anyhow::Result<()> {
        self.send_past_commands()?;
        self.upload_unsent()?;
        let (now, mut records) = (unix_ms(), Vec::new());
        // A gateway that is not in the catalog, and a meter whose clock is a year ahead.
        if let Some(last) = self.site.gateways.last() {
            let mut new = Gateway::new(last.tenant, NEW_GATEWAY, Vec::new(), Fault::None);
            records = new.opening_records(now - HOUR_MS);
        }
        if let Some(gateway) =
            self.site.gateways.iter_mut().find(|it| it.fault == Fault::RefusedConfiguration)
        {
            gateway.reading(0, [now + 365 * DAY_MS, now], gateway.meters[0].poll(now));
            records.append(&mut gateway.unsent);
        }
        self.upload(&records)
    }

    fn send_past_commands(&mut self) -> anyhow::Result<()> {
        let language = self.site.language;
        let (rent, service) =
            (say!(language, "Rent office", "租赁部"), say!(language, "Night shift", "夜班值班"));
        let past = [
            (50, "shop-202", Verb::Relay, Some("trip"), &rent),
            (49, "shop-202", Verb::Relay, Some("close"), &rent),
            (26, "shop-105", Verb::SetClock, None, &service),
            (7, "car-wash", Verb::Read, None, &service),
            (3, "shop-101", Verb::Read, None, &service),
        ];
        for (hours, device, action, to, by) in past {
            let has_it = |it: &&Gateway| it.meters.iter().any(|it| it.id == device);
            let Some(gateway) = self.site.gateways.iter().find(has_it) else { continue };
            let ts = unix_ms() - hours * HOUR_MS;
            let command = Command {
                cmd_id: Some(hex::encode(crate::random::<10>())),
                tenant_id: Some(gateway.tenant.to_owned()),
                gateway_id: Some(gateway.id.to_owned()),
                device_id: device.to_owned(),
                action,
                to: to.map(str::to_owned),
                by: Some(by.clone()),
                issued_ts: Some(ts),
                expires_at: Some(ts + 30_000),
                ..Command::default()
            };
            self.send(self.topics[1], ts, &[(gateway.id.to_owned(), json(&command))])?;
            self.obey(&command, ts)?;
        }
        Ok(())
    }

    fn obey(&mut self, command: &Command, ts: i64) -> anyhow::Result<()> {
        let is_its = |it: &&mut Gateway| {
            command.gateway_id.as_deref() == Some(it.id) && !matches!(it.fault, Fault::Down(_))
        };
        let Some(gateway) = self.site.gateways.iter_mut().find(is_its) else { return Ok(()) };
        let answer = json(&gateway.answer(command, ts, self.site.language));
        let Gateway { tenant, id, .. } = *gateway;
        if gateway.unheard_since().is_some() {
            // The record of the change waits behind its backlog.
            gateway.seq -= gateway.unsent.drain(..).count() as u64;
        }
        let result = format!(r#"{{"tenantId":"{tenant}","gatewayId":"{id}",{}"#, &answer[1..]);
        self.send(self.topics[2], ts, &[(id.to_owned(), result)])
    }

    fn receive(&mut self, json: &[u8]) -> anyhow::Result<()> {
        let now = unix_ms();
        if let Ok(GatewayCommand { action: GatewayAction::Update(offer), device_id, .. }) =
            GatewayCommand::parse(json)
        {
            let gateway = self.site.gateways.iter_mut().find(|it| it.id == device_id);
            return gateway.map_or(Ok(()), |it| it.take_offer(&offer, now));
        }
        match serde_json::from_slice::<Command>(json) {
            Ok(command) if command.expires_at > Some(now) => self.obey(&command, now),
            _ => Ok(()),
        }
    }

    /// One round of polls and heartbeats.
    pub(super) fn report(&mut self) -> anyhow::Result<()> {
        let now = unix_ms();
        for gateway in self.site.gateways.iter_mut().filter(|it| it.unheard_since().is_none()) {
            let is_first_round = now - gateway.counted_ts > OVERLOAD_CYCLE_MS;
            gateway.count_until(
                now,
                !is_first_round && now % OVERLOAD_CYCLE_MS > 2 * OVERLOAD_CYCLE_MS / 3,
            );
            gateway.check_alarms(now);
            gateway.poll(now);
        }
        self.upload_unsent()?;
        self.site.gateways.iter_mut().for_each(|it| it.end_trial(now));
        let heartbeats = Vec::from_iter(self.site.gateways.iter().map(Gateway::heartbeat));
        self.send(self.topics[0], now, &heartbeats)
    }

    /// It ends only with the hub.
    pub(super) fn live(mut self) -> anyhow::Result<()> {
        let mut commands = Reader::new(&self.parts.config.kafka, vec![self.topics[1].clone()]);
        commands.discover()?;
        let mut reported = Instant::now();
        loop {
            self.parts.stop.check()?;
            if let Ok(Some(message)) = commands.poll() {
                self.receive(message.payload().unwrap_or_default())?;
            }
            if reported.elapsed() >= POLL_INTERVAL {
                reported = Instant::now();
                self.report()?;
            }
        }
    }
}
