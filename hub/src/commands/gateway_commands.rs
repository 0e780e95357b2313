//! Commands to a gateway's own id. Their results are kept apart, since fewer tokens may see them.

use hashlink::LinkedHashMap;
use metergate_support::clock::unix_ms;
use metergate_telemetry::CommandState;
use metergate_telemetry::gateway::{GatewayAction, GatewayAnswer, GatewayCommand};
use metergate_text::text;
use parking_lot::Mutex;
use tokio::time::timeout_at;

use super::task_index::Address;
use super::{CommandRelay, DEFAULT_WAIT_MS, Sender, deadline};
use crate::catalog::GatewayKey;
use crate::refusal::Refusal;

/// For a command's way to its gateway.
const LIFE_MS: i64 = 60_000;
/// The largest offer takes minutes on a slow link.
pub(crate) const OFFER_LIFE_MS: i64 = 600_000;
/// A scan takes longest.
const LONGEST_RUN_MS: i64 = 600_000;
const MAX_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct GatewayAnswers(Mutex<(LinkedHashMap<String, Filed>, usize)>);

struct Filed {
    key: GatewayKey,
    answer: GatewayAnswer,
    /// Until when a result can come, if none has.
    awaited_until: Option<i64>,
    bytes: usize,
}

impl GatewayAnswers {
    /// `None` for what is not such a command, or could not be looked up.
    pub(super) fn expect(&self, json: &[u8]) -> Option<()> {
        let GatewayCommand { cmd_id, tenant_id, gateway_id, device_id, action, expires_at, .. } =
            GatewayCommand::parse(json).ok()?;
        let Address { tenant, gateway, cmd_id } = Address::new(tenant_id?, gateway_id?, cmd_id?)?;
        let answer = GatewayAnswer {
            cmd_id,
            device_id,
            action: action.name().to_owned(),
            state: CommandState::Sent,
            ..GatewayAnswer::default()
        };
        let awaited_until = Some(expires_at?.saturating_add(LONGEST_RUN_MS));
        self.insert(Filed { key: (tenant, gateway), answer, awaited_until, bytes: ENTRY_BYTES });
        Some(())
    }

    pub(super) fn file(
        &self,
        Address { tenant, gateway, .. }: Address,
        answer: GatewayAnswer,
        json_bytes: usize,
    ) {
        // Parsed JSON takes several times its text.
        self.insert(Filed {
            key: (tenant, gateway),
            answer,
            awaited_until: None,
            bytes: ENTRY_BYTES + 8 * json_bytes,
        });
    }

    /// The two topics are read in no order, and one gateway answers for no other.
    fn insert(&self, new: Filed) {
        let (all, bytes) = &mut *self.0.lock();
        if all
            .get(&new.answer.cmd_id)
            .is_some_and(|held| held.awaited_until.is_none() || held.key != new.key)
        {
            return;
        }
        *bytes += new.bytes;
        *bytes -= all.insert(new.answer.cmd_id.clone(), new).map_or(0, |it| it.bytes);
        while *bytes > MAX_BYTES
            && let Some((_, oldest)) = all.pop_front()
        {
            *bytes -= oldest.bytes;
        }
    }

    fn get(&self, cmd_id: &str) -> Option<(GatewayKey, GatewayAnswer)> {
        let all = &self.0.lock().0;
        let Filed { key, answer, awaited_until, .. } = all.get(cmd_id)?;
        let silence = text!("The gateway has given no result.", "网关未返回结果。");
        let is_overdue = awaited_until.is_some_and(|it| it < unix_ms());
        Some((
            key.clone(),
            if is_overdue { answer.clone().failed("no_result", &silence) } else { answer.clone() },
        ))
    }
}

impl CommandRelay {
    pub(crate) async fn submit_to_gateway(
        &self,
        command: GatewayCommand,
        sender: &Sender,
    ) -> Result<GatewayAnswer, Refusal> {
        if matches!(command.action, GatewayAction::Update(_)) {
            return Err(Refusal::invalid(text!(
                "bundles go through /v1/rollouts",
                "更新包须经 /v1/rollouts 发布"
            )));
        }
        let (directory, tenant) = (self.parts.directory.clone(), sender.tenant.clone());
        let mut keys = crate::blocking(move || directory.gateways(tenant.as_deref()))
            .await
            .map_err(Refusal::catalog)?;
        keys.retain(|it| it.1 == command.device_id);
        let unknown = text!(
            "There is no such gateway. Give a gateway's id as `deviceId`.",
            "没有这台网关。`deviceId` 须为网关编号。"
        );
        let key = keys.pop().ok_or(Refusal::Fleet("unknown_gateway", unknown))?;
        let (wait_ms, by) =
            (command.wait_ms.unwrap_or(DEFAULT_WAIT_MS), sender.sign(command.by.as_deref())?);
        deadline(wait_ms)?;
        self.ready().await?;
        let cmd_id = match command
            .cmd_id
            .as_ref()
            .and_then(|it| self.task_index.gateway_answers.get(it))
        {
            _ if !keys.is_empty() => return Err(Refusal::SeveralTenants),
            Some((held, answer)) if held == key && answer.action == command.action.name() => {
                answer.cmd_id
            }
            Some(_) => return Err(Refusal::Conflict),
            None if self.is_away(&key.0, &key.1) => return Err(Refusal::GatewayOffline),
            None => {
                tracing::info!(tenant = ?key.0, gateway = ?key.1, action = command.action.name(), by, "relayed a command");
                self.send_to_gateway(&key, command.action, command.cmd_id, Some(by)).await?
            }
        };
        self.await_gateway(None, &cmd_id, wait_ms).await
    }

    /// Gives the command's id.
    pub(crate) async fn send_to_gateway(
        &self,
        (tenant, gateway): &GatewayKey,
        action: GatewayAction,
        cmd_id: Option<String>,
        by: Option<String>,
    ) -> Result<String, Refusal> {
        let cmd_id = cmd_id.unwrap_or_else(|| hex::encode(crate::random::<10>()));
        let life_ms =
            if matches!(action, GatewayAction::Update(_)) { OFFER_LIFE_MS } else { LIFE_MS };
        let command = GatewayCommand {
            cmd_id: Some(cmd_id.clone()),
            tenant_id: Some(tenant.clone()),
            gateway_id: Some(gateway.clone()),
            device_id: gateway.clone(),
            action,
            by,
            wait_ms: None,
            expires_at: Some(unix_ms() + life_ms),
        };
        let json = serde_json::to_vec(&command).map_err(Refusal::invalid)?;
        self.produce(tenant, gateway, &cmd_id, &[], &json).await?;
        self.task_index.gateway_answers.expect(&json);
        Ok(cmd_id)
    }

    /// `None` until the gateway has answered.
    pub(crate) fn gateway_answer(&self, cmd_id: &str) -> Option<GatewayAnswer> {
        self.task_index.gateway_answers.get(cmd_id).map(|it| it.1).filter(|it| it.state.is_final())
    }

    pub(crate) async fn await_gateway(
        &self,
        tenant: Option<&str>,
        cmd_id: &str,
        wait_ms: u64,
    ) -> Result<GatewayAnswer, Refusal> {
        let (deadline, mut changes) = (deadline(wait_ms)?, self.task_index.is_ready.subscribe());
        loop {
            let found = self
                .task_index
                .gateway_answers
                .get(cmd_id)
                .filter(|it| tenant.is_none_or(|id| id == it.0.0));
            let answer = found.ok_or(Refusal::UnknownCommand)?.1;
            if answer.state.is_final() || timeout_at(deadline, changes.changed()).await.is_err() {
                return Ok(answer);
            }
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        *self.task_index.is_ready.borrow()
    }

    pub(crate) fn outbox(&self) -> &crate::kafka::Outbox {
        &self.outbox
    }
}
