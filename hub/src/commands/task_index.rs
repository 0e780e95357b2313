//! The latest tasks. Every instance reads both topics whole, so each has them all, also after a
//! restart, and needs no store of its own.

use super::bulk::{self, Whole};
use super::gateway_commands::GatewayAnswers;
use super::waiting::Waiting;
use crate::refusal::Refusal;
use rdkafka::message::Headers;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use metergate_telemetry::{Command, is_id};
use parking_lot::Mutex;
use rdkafka::Message;
use tokio::sync::watch;

use super::task::{Outcome, Task};
use crate::config::{Kafka, Topic};
use crate::failures::Failures;
use crate::kafka::Reader;
use crate::stop::Stop;

const READ: &str = "read the command and result topics";
const MAX_BYTES: usize = 256 << 20;
const DISCOVERY: Duration = Duration::from_secs(5);

pub(super) struct Address {
    pub(super) tenant: String,
    pub(super) gateway: String,
    pub(super) cmd_id: String,
}

#[derive(Default)]
pub(super) struct TaskIndex {
    state: Mutex<IndexState>,
    /// Whether the topics have been read to their ends once. It is sent at each change.
    pub(super) is_ready: watch::Sender<bool>,
    pub(super) gateway_answers: GatewayAnswers,
}

#[derive(Default)]
struct IndexState {
    /// By `cmdId`, the one that was touched longest ago first.
    tasks: LinkedHashMap<String, Vec<Filed>>,
    bytes: usize,
    waiting: Waiting,
}

pub(super) struct Filed {
    pub(super) tenant: String,
    pub(super) gateway: String,
    pub(super) task: Task,
}

impl Filed {
    pub(super) fn is_at(&self, address: &Address) -> bool {
        self.tenant == address.tenant && self.gateway == address.gateway
    }
}

impl TaskIndex {
    /// Counts the commands as waiting before they are sent, if there is room for all.
    pub(super) fn reserve<'a>(
        &self,
        commands: impl Iterator<Item = (&'a Address, &'a Command)> + Clone,
    ) -> Result<(), Refusal> {
        let waiting = &mut self.state.lock().waiting;
        commands.clone().try_for_each(|(address, command)| waiting.check(address, command))?;
        commands.for_each(|(address, command)| waiting.add(address, command));
        Ok(())
    }

    pub(super) fn release(&self, address: &Address) {
        self.state.lock().waiting.remove(address);
    }

    pub(super) fn edit(&self, address: &Address, edit: impl FnOnce(&mut Task)) {
        let Address { tenant, gateway, cmd_id } = address;
        let mut state = self.state.lock();
        let mut namesakes = state.tasks.remove(cmd_id).unwrap_or_default();
        state.bytes -= bytes(&namesakes);
        let known = namesakes.iter().position(|it| it.tenant == *tenant && it.gateway == *gateway);
        let mut filed = known.map(|at| namesakes.remove(at)).unwrap_or_else(|| Filed {
            tenant: tenant.clone(),
            gateway: gateway.clone(),
            task: Task::default(),
        });
        let had_ended = !filed.task.awaits_its_gateway();
        edit(&mut filed.task);
        if !had_ended && !filed.task.awaits_its_gateway() {
            state.waiting.remove(address);
        }
        namesakes.push(filed);
        state.bytes += bytes(&namesakes);
        state.tasks.insert(cmd_id.clone(), namesakes);
        while state.bytes > MAX_BYTES
            && let Some((cmd_id, oldest)) = state.tasks.pop_front()
        {
            state.bytes -= bytes(&oldest);
            for Filed { tenant, gateway, .. } in oldest {
                state.waiting.remove(&Address { tenant, gateway, cmd_id: cmd_id.clone() });
            }
        }
        drop(state);
        self.is_ready.send_modify(|_| {});
    }

    /// Looks at every tenant's and gateway's task of this id.
    pub(super) fn view<T>(&self, cmd_id: &str, view: impl FnOnce(&[Filed]) -> T) -> T {
        view(self.state.lock().tasks.get(cmd_id).map_or(&[], Vec::as_slice))
    }

    /// The id and the tenant of each, newest first. `None` if `before` is no task.
    pub(super) fn list(
        &self,
        is_wanted: impl Fn(&Filed) -> bool,
        before: Option<&str>,
        limit: usize,
    ) -> Option<Vec<(String, String)>> {
        let state = self.state.lock();
        let all = state.tasks.iter().flat_map(|(id, all)| all.iter().map(move |it| (id, it)));
        let mut wanted = Vec::from_iter(all.filter(|(_, filed)| is_wanted(filed)));
        wanted.sort_unstable_by_key(|(id, filed)| std::cmp::Reverse((filed.task.ts, *id)));
        let mut seen = HashSet::new();
        wanted.retain(|(id, filed)| seen.insert((*id, &filed.tenant)));
        let first = match before {
            Some(before) => 1 + wanted.iter().rposition(|(id, _)| *id == before)?,
            None => 0,
        };
        Some(
            wanted[first..]
                .iter()
                .take(limit)
                .map(|(id, filed)| ((*id).clone(), filed.tenant.clone()))
                .collect(),
        )
    }

    pub(super) fn follow(
        &self,
        config: &Kafka,
        [commands, results]: [&Topic; 2],
        stop: &Stop,
    ) -> anyhow::Result<()> {
        let mut reader = Reader::new(config, vec![commands.clone(), results.clone()]);
        stop.retry(READ, || reader.discover())?;
        let (mut discovered, mut failures) = (Instant::now(), Failures::of(READ));
        loop {
            stop.check()?;
            if discovered.elapsed() > DISCOVERY {
                failures.judge(reader.discover());
                discovered = Instant::now();
            }
            if !*self.is_ready.borrow() && reader.has_caught_up() {
                self.is_ready.send_replace(true);
            }
            match reader.poll() {
                Ok(Some(message)) if commands.covers(message.topic()) => self.command(&message),
                Ok(Some(message)) => self.result(&message, results),
                Ok(None) => continue,
                Err(error) => {
                    failures.note(error);
                    continue;
                }
            };
        }
    }

    /// `None` for what another producer wrote and no caller could look up.
    fn command(&self, message: &impl Message) -> Option<()> {
        let Ok(command) = serde_json::from_slice::<Command>(message.payload()?) else {
            return self.gateway_answers.expect(message.payload()?);
        };
        let ts = message.timestamp().to_millis().unwrap_or_default();
        let Command { tenant_id, gateway_id, cmd_id, .. } = command.clone();
        let address = Address::new(tenant_id?, gateway_id?, cmd_id?)?;
        let header =
            message.headers().and_then(|all| all.iter().find(|it| it.key == bulk::HEADER)?.value);
        let mut is_waiting = false;
        self.edit(&address, |task| {
            task.attempt(&command, header.and_then(Whole::parse), message.offset(), ts);
            is_waiting = task.awaits_its_gateway();
        });
        if is_waiting {
            self.state.lock().waiting.add(&address, &command);
        }
        Some(())
    }

    fn result(&self, message: &impl Message, topic: &Topic) -> Option<()> {
        let json = message.payload()?;
        let outcome: Outcome = serde_json::from_slice(json).ok()?;
        let Outcome { tenant_id, gateway_id, cmd_id, part_of, device_id, state, .. } = &outcome;
        // On a topic of its own, a gateway speaks for no other.
        if topic.of(gateway_id) != message.topic() {
            return None;
        }
        let address = Address::new(
            tenant_id.clone(),
            gateway_id.clone(),
            part_of.as_ref().unwrap_or(cmd_id).clone(),
        )?;
        if device_id.as_ref() == Some(gateway_id) {
            self.gateway_answers.file(address, serde_json::from_slice(json).ok()?, json.len());
            self.is_ready.send_modify(|_| {});
            return Some(());
        }
        // What the topic held at the start has been logged before.
        if *self.is_ready.borrow() {
            let Address { tenant, gateway, cmd_id } = &address;
            let state = state.map(|it| format!("{it:?}").to_lowercase());
            tracing::info!(cmdId = ?cmd_id, ?tenant, ?gateway, device = device_id, state, error = outcome.first_error(), "a command has ended");
        }
        let json = serde_json::from_slice(json).ok()?;
        self.edit(&address, |task| task.settle(outcome, json));
        Some(())
    }
}

impl Address {
    pub(super) fn new(tenant: String, gateway: String, cmd_id: String) -> Option<Self> {
        let is_fit = [&tenant, &gateway, &cmd_id].into_iter().all(|id| is_id(id));
        is_fit.then_some(Self { tenant, gateway, cmd_id })
    }
}

fn bytes(namesakes: &[Filed]) -> usize {
    namesakes.iter().map(|filed| filed.task.bytes()).sum()
}
