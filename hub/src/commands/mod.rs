//! Commands, relayed to their devices' gateways. The gateway judges and runs them, once to an id.

mod task;
mod task_index;

use std::sync::Arc;
use std::time::Duration;

use metergate_support::clock::unix_ms;
use metergate_telemetry::{Action, Command, Verb};
use tokio::time::{Instant, sleep_until, timeout};

pub(crate) use self::task::TaskStatus;
use self::task_index::{Address, Filed, TaskIndex};
use crate::config::{Kafka, Topic};
use crate::directory::Directory;
use crate::kafka::Outbox;
use crate::refusal::Refusal;
use crate::stop::Stop;

const DEFAULT_WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 600_000;
const DEFAULT_TTL_MS: u64 = 30_000;
const DEFAULT_HELD_TTL_MS: u64 = 86_400_000;
const MAX_TTL_MS: u64 = 7 * DEFAULT_HELD_TTL_MS;
const READY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct CommandRelay {
    config: Kafka,
    topics: [Topic; 2],
    directory: Arc<Directory>,
    outbox: Outbox,
    task_index: TaskIndex,
    stop: Stop,
}

impl CommandRelay {
    /// `None` without the two topics.
    pub(crate) fn new(
        config: &Kafka,
        directory: Arc<Directory>,
        stop: Stop,
    ) -> anyhow::Result<Option<Self>> {
        let (Some(commands), Some(results)) = (&config.command_topic, &config.result_topic) else {
            return Ok(None);
        };
        let (topics, outbox) = ([commands.clone(), results.clone()], Outbox::new(config)?);
        Ok(Some(Self {
            config: config.clone(),
            topics,
            directory,
            outbox,
            task_index: TaskIndex::default(),
            stop,
        }))
    }

    pub(crate) fn follow(&self) -> anyhow::Result<()> {
        self.task_index.follow(&self.config, self.topics.each_ref(), &self.stop)
    }

    pub(crate) async fn submit(&self, mut command: Command) -> Result<TaskStatus, Refusal> {
        check(&command)?;
        let deadline = deadline(command.wait_ms.take().unwrap_or(DEFAULT_WAIT_MS))?;
        let address = self.address(&command).await?;
        self.ready().await?;
        if !self.is_repeat(&address, &command)? {
            self.send(&address, &mut command).await?;
        }
        self.wait(&address.cmd_id, deadline, |namesakes| {
            let task = namesakes.iter().find(|it| it.is_at(&address)).map(|it| &it.task);
            let task = task.ok_or(Refusal::UnknownCommand)?;
            // Another caller may have used the id at the same moment.
            match task.is_refused() || task.is_held_by(&command) != Some(false) {
                true => task.status(&address.cmd_id).ok_or(Refusal::UnknownCommand),
                false => Err(Refusal::Conflict),
            }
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
        let look = |namesakes: &[Filed]| {
            let visible = || namesakes.iter().filter(|it| tenant.is_none_or(|id| id == it.tenant));
            let found = visible().min_by_key(|it| it.task.is_refused());
            let found = found.ok_or(Refusal::UnknownCommand)?;
            if visible().any(|other| other.tenant != found.tenant) {
                return Err(Refusal::SeveralTenants);
            }
            found.task.status(cmd_id).ok_or(Refusal::UnknownCommand)
        };
        match self.wait(cmd_id, deadline, look).await {
            // Another instance may have taken it a moment ago.
            Err(Refusal::UnknownCommand) => tokio::time::sleep(Duration::from_millis(500)).await,
            other => return other,
        }
        self.wait(cmd_id, deadline, look).await
    }

    pub(crate) async fn list(
        &self,
        (tenant, device): (Option<&str>, Option<&str>),
        before: Option<&str>,
        limit: usize,
    ) -> Result<Vec<TaskStatus>, Refusal> {
        self.ready().await?;
        let is_wanted = |it: &Filed| {
            tenant.is_none_or(|id| id == it.tenant)
                && device.is_none_or(|id| id == it.task.device_id)
        };
        self.task_index.list(is_wanted, before, limit).ok_or(Refusal::UnknownCommand)
    }

    async fn address(&self, command: &Command) -> Result<Address, Refusal> {
        let (directory, id) = (self.directory.clone(), command.device_id.clone());
        let devices = crate::blocking(move || directory.namesakes(&id)).await;
        let devices = devices.map_err(Refusal::catalog)?;
        let is = |given: &Option<String>, id| given.as_ref().is_none_or(|given| given == id);
        let mut devices = devices.iter().filter(|device| is(&command.tenant_id, &device.tenant));
        let device = match (devices.next(), devices.next()) {
            (Some(device), None) if is(&command.gateway_id, &device.gateway) => Ok(device),
            (Some(_), None) => Err(Refusal::OtherGateway),
            (Some(_), Some(_)) => Err(Refusal::SeveralTenants),
            (None, _) => Err(Refusal::UnknownDevice),
        }?;
        Ok(Address {
            tenant: device.tenant.clone(),
            gateway: device.gateway.clone(),
            cmd_id: command.cmd_id.clone().unwrap_or_else(|| hex::encode(crate::random::<10>())),
        })
    }

    /// If the index cannot tell, the gateway will.
    fn is_repeat(&self, address: &Address, command: &Command) -> Result<bool, Refusal> {
        self.task_index.view(&address.cmd_id, |namesakes| {
            let mut held = namesakes.iter().filter(|it| it.tenant == address.tenant);
            match held.find(|it| !it.task.is_refused()) {
                Some(filed) => match filed.task.is_held_by(command) {
                    Some(true) if filed.is_at(address) => Ok(true),
                    None if filed.is_at(address) && filed.task.device_id == command.device_id => {
                        Ok(true)
                    }
                    _ => Err(Refusal::Conflict),
                },
                None => Ok(false),
            }
        })
    }

    async fn send(&self, address: &Address, command: &mut Command) -> Result<(), Refusal> {
        let Address { tenant, gateway, cmd_id } = address;
        let is_held = command.when_online == Some(true) || command.action == Verb::Downlink;
        let ttl =
            command.ttl_ms.unwrap_or(if is_held { DEFAULT_HELD_TTL_MS } else { DEFAULT_TTL_MS });
        let now = unix_ms();
        command.expires_at.get_or_insert(now + ttl as i64);
        (command.tenant_id, command.gateway_id) = (Some(tenant.clone()), Some(gateway.clone()));
        command.cmd_id = Some(cmd_id.clone());
        let json = serde_json::to_vec(command).map_err(Refusal::invalid)?;

        if self.task_index.view(cmd_id, |namesakes| namesakes.iter().any(|it| it.is_at(address))) {
            self.task_index.edit(address, |task| task.forget_repeated_refusals());
        }
        // One key to a gateway keeps its commands in order.
        let (topic, key) = (self.topics[0].of(gateway), format!("{tenant}:{gateway}"));
        let offset =
            self.outbox.send(&topic, key.as_bytes(), &[], &json).await.map_err(|error| {
                tracing::warn!(cmdId = ?cmd_id, "cannot write a command to {topic}: {error}");
                Refusal::Broker { cmd_id: cmd_id.clone() }
            })?;
        self.task_index.edit(address, |task| task.attempt(command, offset, now));
        let (device, action) = (&command.device_id, command.action.name());
        tracing::info!(cmdId = ?cmd_id, ?tenant, ?gateway, ?device, action, "relayed a command");
        Ok(())
    }

    async fn ready(&self) -> Result<(), Refusal> {
        let mut is_ready = self.task_index.is_ready.subscribe();
        let waited = timeout(READY_TIMEOUT, is_ready.wait_for(|is_ready| *is_ready)).await;
        waited.map(drop).map_err(|_| Refusal::Starting)
    }

    async fn wait(
        &self,
        cmd_id: &str,
        deadline: Instant,
        look: impl Fn(&[Filed]) -> Result<TaskStatus, Refusal>,
    ) -> Result<TaskStatus, Refusal> {
        let mut changes = self.task_index.is_ready.subscribe();
        loop {
            let status = self.task_index.view(cmd_id, &look)?;
            if !matches!(status, TaskStatus::Open(_)) {
                return Ok(status);
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(deadline) => return Ok(status),
                () = self.stop.requested() => return Ok(status),
            }
        }
    }
}

impl Filed {
    fn is_at(&self, address: &Address) -> bool {
        self.tenant == address.tenant && self.gateway == address.gateway
    }
}

fn deadline(wait_ms: u64) -> Result<Instant, Refusal> {
    match wait_ms {
        0..=MAX_WAIT_MS => Ok(Instant::now() + Duration::from_millis(wait_ms)),
        _ => Err(Refusal::invalid(format!("`waitMs` must be at most {MAX_WAIT_MS}"))),
    }
}

/// What can be told without the gateway, which may be away for days.
fn check(command: &Command) -> Result<(), Refusal> {
    if command.ttl_ms.is_some_and(|ttl| !(1..=MAX_TTL_MS).contains(&ttl)) {
        return Err(Refusal::invalid(format!("`ttlMs` must be from 1 to {MAX_TTL_MS}")));
    }
    Action::parse(command).map(drop).map_err(|why| Refusal::Invalid(why.to_string()))
}
