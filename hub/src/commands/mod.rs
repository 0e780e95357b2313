//! Commands, relayed to their devices' gateways. The gateway judges and runs them, once to an id.

mod bulk;
mod gateway_commands;
mod sending;
mod task;
mod task_index;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Answer, Cancellation, Command, CommandState, Order, Retry, Rights};
use metergate_text::text;
use tokio::time::{Instant, sleep_until, timeout};

pub(crate) use self::gateway_commands::OFFER_LIFE_MS;
pub(crate) use self::task::{TaskStatus, Verdict};
use self::task_index::{Filed, TaskIndex};
use crate::config::Topic;
use crate::kafka::Outbox;
use crate::parts::Parts;
use crate::realtime::State;
use crate::refusal::Refusal;

pub(crate) const MAX_COMMAND_BYTES: usize = 64 << 10;
const DEFAULT_WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 600_000;
const READY_TIMEOUT: Duration = Duration::from_secs(10);
/// For a command that passes its expiry while a caller waits.
const EXPIRY_CHECK: Duration = Duration::from_secs(1);

pub(crate) struct CommandRelay {
    parts: Arc<Parts>,
    topics: [Topic; 2],
    outbox: Outbox,
    task_index: TaskIndex,
}

/// Who asks, by their token.
pub(crate) struct Sender {
    pub(crate) tenant: Option<String>,
    pub(crate) rights: Rights,
    pub(crate) name: String,
}

impl Sender {
    fn check(&self, needed: Rights) -> Result<(), Refusal> {
        match self.rights {
            rights if rights >= needed => Ok(()),
            Rights::Read => Err(Refusal::Forbidden),
            _ => Err(Refusal::NeedsControlToken),
        }
    }

    /// For the record: the token's name, after whomever the caller names.
    pub(crate) fn sign(&self, claimed: Option<&str>) -> Result<String, Refusal> {
        let signed =
            claimed.map_or_else(|| self.name.clone(), |it| format!("{it} via {}", self.name));
        Some(signed).filter(|it| metergate_telemetry::is_id(it)).ok_or_else(|| {
            Refusal::invalid(text!(
                "`by` is too long, or has a control character",
                "`by` 过长，或含有控制字符"
            ))
        })
    }
}

impl CommandRelay {
    /// `None` without the two topics.
    pub(crate) fn new(parts: &Arc<Parts>) -> anyhow::Result<Option<Self>> {
        let config = &parts.config.kafka;
        let (Some(commands), Some(results)) = (&config.command_topic, &config.result_topic) else {
            return Ok(None);
        };
        let (topics, outbox) = ([commands.clone(), results.clone()], Outbox::new(config)?);
        Ok(Some(Self { parts: parts.clone(), topics, outbox, task_index: TaskIndex::default() }))
    }

    pub(crate) fn follow(&self) -> anyhow::Result<()> {
        self.task_index.follow(&self.parts.config.kafka, self.topics.each_ref(), &self.parts.stop)
    }

    pub(crate) async fn submit(
        &self,
        mut command: Command,
        sender: &Sender,
    ) -> Result<TaskStatus, Refusal> {
        let order = Order::parse(&command).map_err(Refusal::invalid)?;
        sender.check(order.action.needed_rights())?;
        let deadline = deadline(command.wait_ms.take().unwrap_or(DEFAULT_WAIT_MS))?;
        let cmd_id =
            command.cmd_id.get_or_insert_with(|| hex::encode(crate::random::<10>())).clone();
        command.tenant_id.clone_from(&sender.tenant);
        command.issued_ts.get_or_insert_with(unix_ms);
        // The topic takes anything, so a gateway must be told what the token may not do.
        command.without_control |= sender.rights == Rights::Write;
        command.by = Some(sender.sign(command.by.as_deref())?);

        let devices = self.devices(&command, &order).await?;
        self.ready().await?;
        let tenant = self.send(&command, &order, devices).await?;
        self.wait(Some(&tenant), &cmd_id, deadline, |found| {
            // Another caller may have used the id at the same moment.
            let is_anothers =
                |it: &&Filed| !it.task.is_refused() && it.task.is_held_by(&command) == Some(false);
            if found.iter().any(is_anothers) { Err(Refusal::Conflict) } else { Ok(()) }
        })
        .await
    }

    pub(crate) async fn find(
        &self,
        tenant: Option<&str>,
        cmd_id: &str,
        wait_ms: u64,
    ) -> Result<TaskStatus, Refusal> {
        let deadline = deadline(wait_ms)?;
        self.ready().await?;
        match self.wait(tenant, cmd_id, deadline, |_| Ok(())).await {
            // Another instance may have taken it a moment ago.
            Err(Refusal::UnknownCommand) => tokio::time::sleep(Duration::from_millis(500)).await,
            other => return other,
        }
        self.wait(tenant, cmd_id, deadline, |_| Ok(())).await
    }

    /// Only a gateway can tell whether that comes in time, so one that is away leaves the command open.
    pub(crate) async fn cancel(
        &self,
        cmd_id: &str,
        sender: &Sender,
    ) -> Result<TaskStatus, Refusal> {
        let tenant = sender.tenant.as_deref();
        sender.check(Rights::Write)?;
        self.find(tenant, cmd_id, 0).await?;
        let (open, is_bulk) = self.view(tenant, cmd_id, |found| {
            found.iter().try_for_each(|it| sender.check(it.task.needed_rights()))?;
            let open = found.iter().filter(|it| it.task.awaits_its_gateway());
            Ok((
                Vec::from_iter(open.map(|it| (it.tenant.clone(), it.gateway.clone()))),
                found.iter().any(|it| it.task.bulk().is_some()),
            ))
        })?;
        if open.is_empty() {
            return Err(Refusal::NotCancellable);
        }
        let is_any_there = open.iter().any(|(tenant, gateway)| !self.is_away(tenant, gateway));
        for (tenant_id, gateway_id) in open {
            let cancellation = Cancellation {
                tenant_id,
                gateway_id,
                cancel: cmd_id.to_owned(),
                without_control: sender.rights < Rights::Control,
            };
            let json = serde_json::to_vec(&cancellation).map_err(Refusal::invalid)?;
            self.produce(&cancellation.tenant_id, &cancellation.gateway_id, cmd_id, &[], &json)
                .await?;
        }
        let status =
            self.find(tenant, cmd_id, if is_any_there { DEFAULT_WAIT_MS } else { 0 }).await?;
        match status.state() {
            state if is_bulk || !status.is_answered() || state == CommandState::Cancelled => {
                Ok(status)
            }
            _ => Err(Refusal::NotCancellable),
        }
    }

    /// It keeps the first one's `issuedTs`, so it does not follow what has been ordered since.
    pub(crate) async fn retry(
        &self,
        cmd_id: &str,
        retry: Retry,
        sender: &Sender,
    ) -> Result<TaskStatus, Refusal> {
        let tenant = sender.tenant.as_deref();
        let status = self.find(tenant, cmd_id, 0).await?;
        let first = self.view(tenant, cmd_id, |found| {
            Ok(found.iter().find_map(|it| Some(it.task.bulk()?.command.clone())))
        })?;
        let (TaskStatus::Bulk(answer), Some(first)) = (status, first) else {
            return Err(Refusal::NothingToRetry);
        };
        let ids = Vec::from_iter(
            answer.results.into_iter().filter(Answer::is_worth_a_retry).map(|it| it.device_id),
        );
        if ids.is_empty() || !answer.state.is_final() || first.dry_run {
            return Err(Refusal::NothingToRetry);
        }
        let sender =
            Sender { tenant: first.tenant_id.clone(), name: sender.name.clone(), ..*sender };
        let (expect, Retry { wait_ms, by }) = (Some(ids.len()), retry);
        let command = Command {
            cmd_id: Some(Retry::cmd_id(cmd_id)),
            gateway_id: None,
            expires_at: None,
            ttl_ms: None,
            device_ids: Some(ids),
            expect,
            wait_ms,
            by,
            ..first
        };
        self.submit(command, &sender).await
    }

    /// A bulk command is listed without its results, and its part for one device with that device.
    pub(crate) async fn list(
        &self,
        (tenant, device): (Option<&str>, Option<&str>),
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<TaskStatus>, Refusal> {
        self.ready().await?;
        let is_wanted = |it: &Filed| {
            tenant.is_none_or(|id| id == it.tenant) && device.is_none_or(|id| it.task.is_for(id))
        };
        let listed =
            self.task_index.list(is_wanted, before, limit).ok_or(Refusal::UnknownCommand)?;
        let status = |(cmd_id, tenant): (String, String)| {
            let mut status =
                self.view(Some(&tenant), &cmd_id, |found| self.status(&cmd_id, found)).ok()?;
            if let TaskStatus::Bulk(answer) = &mut status {
                answer.results.retain(|it| device == Some(&it.device_id));
            }
            Some(status)
        };
        Ok(listed.into_iter().filter_map(status).collect())
    }

    pub(crate) fn is_away(&self, tenant: &str, gateway: &str) -> bool {
        let heartbeat = self.parts.statuses.heartbeat(&(tenant.to_owned(), gateway.to_owned()));
        let heartbeat = heartbeat.filter(|_| self.parts.config.kafka.status_topic.is_some());
        heartbeat.is_some_and(|it| it.state(unix_ms()) != State::Up)
    }

    async fn ready(&self) -> Result<(), Refusal> {
        let mut is_ready = self.task_index.is_ready.subscribe();
        let waited = timeout(READY_TIMEOUT, is_ready.wait_for(|is_ready| *is_ready)).await;
        waited.map(drop).map_err(|_| Refusal::Starting)
    }

    /// Looks at one tenant's tasks of this id. A bulk command has one at each of its gateways.
    fn view<T>(
        &self,
        tenant: Option<&str>,
        cmd_id: &str,
        look: impl FnOnce(&[&Filed]) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.task_index.view(cmd_id, |namesakes| {
            let found = Vec::from_iter(
                namesakes.iter().filter(|it| tenant.is_none_or(|id| id == it.tenant)),
            );
            match found.first() {
                None => Err(Refusal::UnknownCommand),
                Some(first) if found.iter().any(|it| it.tenant != first.tenant) => {
                    Err(Refusal::SeveralTenants)
                }
                Some(_) => look(&found),
            }
        })
    }

    fn status(&self, cmd_id: &str, found: &[&Filed]) -> Result<TaskStatus, Refusal> {
        let is_away = |it: &Filed| self.is_away(&it.tenant, &it.gateway);
        let alone = || {
            // The newest, among those that a gateway has refused.
            let filed = found.iter().rev().min_by_key(|it| it.task.is_refused())?;
            filed.task.status(cmd_id, is_away(filed))
        };
        bulk::status(cmd_id, found, is_away).or_else(alone).ok_or(Refusal::UnknownCommand)
    }

    async fn wait(
        &self,
        tenant: Option<&str>,
        cmd_id: &str,
        deadline: Instant,
        check: impl Fn(&[&Filed]) -> Result<(), Refusal>,
    ) -> Result<TaskStatus, Refusal> {
        let mut changes = self.task_index.is_ready.subscribe();
        loop {
            let status = self.view(tenant, cmd_id, |found| {
                check(found).and_then(|()| self.status(cmd_id, found))
            })?;
            if status.state().is_final() || Instant::now() >= deadline {
                return Ok(status);
            }
            // Putting thousands of results together is too dear to do at each one.
            if let TaskStatus::Bulk(answer) = &status {
                tokio::time::sleep(Duration::from_micros(100) * answer.results.len() as u32).await;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(deadline.min(Instant::now() + EXPIRY_CHECK)) => {}
                () = self.parts.stop.requested() => return Ok(status),
            }
        }
    }
}

fn deadline(wait_ms: u64) -> Result<Instant, Refusal> {
    match wait_ms {
        0..=MAX_WAIT_MS => Ok(Instant::now() + Duration::from_millis(wait_ms)),
        _ => Err(Refusal::invalid(text!(
            "`waitMs` must be at most {MAX_WAIT_MS}",
            "`waitMs` 不能超过 {MAX_WAIT_MS}"
        ))),
    }
}
