//! Finds a command's devices, and gives each of their gateways its share.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use metergate_support::clock::unix_ms;
use metergate_telemetry::{Command, Order, Selection, Verb};

use super::bulk::{self, Whole};
use super::task_index::{Address, Filed};
use super::{CommandRelay, MAX_COMMAND_BYTES};
use crate::directory::{Described, Directory};
use crate::refusal::Refusal;

impl CommandRelay {
    /// One or more, all of one tenant.
    pub(super) async fn devices(
        &self,
        command: &Command,
        order: &Order,
    ) -> Result<Vec<Described>, Refusal> {
        let (directory, tenant, selection) =
            (self.parts.directory.clone(), command.tenant_id.clone(), order.selection.clone());
        let selection =
            selection.unwrap_or_else(|| Selection::Listed(vec![command.device_id.clone()]));
        let mut devices = crate::blocking(move || Ok(select(&directory, tenant, &selection)))
            .await
            .map_err(Refusal::catalog)??;
        let is_elsewhere =
            |it: &Described| command.gateway_id.as_ref().is_some_and(|id| *id != it.gateway);
        if matches!(order.selection, Some(Selection::Group(_) | Selection::All)) {
            devices.retain(|it| !is_elsewhere(it));
        }
        order.check_count(devices.len()).map_err(Refusal::Count)?;
        if devices.iter().any(is_elsewhere) {
            Err(Refusal::OtherGateway)
        } else if devices.iter().any(|it| it.tenant != devices[0].tenant) {
            Err(Refusal::SeveralTenants)
        } else {
            Ok(devices)
        }
    }

    /// Gives the tenant. A repeat sends only the shares that the topics lack.
    pub(super) async fn send(
        &self,
        command: &Command,
        order: &Order,
        devices: Vec<Described>,
    ) -> Result<String, Refusal> {
        let (tenant, cmd_id) =
            (devices[0].tenant.clone(), command.cmd_id.clone().unwrap_or_default());
        let whole = order.selection.as_ref().map(|_| Whole::of(order, &devices));
        let mut by_gateway = BTreeMap::<_, Vec<_>>::new();
        devices.iter().for_each(|it| by_gateway.entry(it.gateway.clone()).or_default().push(it));
        self.task_index.view(&cmd_id, |namesakes| {
            let holds_the_id = |it: &&Filed| {
                it.tenant == tenant && (it.task.bulk().is_some() || !it.task.is_refused())
            };
            namesakes.iter().filter(holds_the_id).try_for_each(|Filed { gateway, task, .. }| {
                let is_same = task.bulk().map(|it| it.whole) == whole
                    && task.is_held_by(command).unwrap_or(task.device_id == command.device_id);
                by_gateway.remove(gateway).filter(|_| is_same).map(drop).ok_or(Refusal::Conflict)
            })
        })?;

        let shares = by_gateway.into_iter().map(|(gateway, devices)| {
            let address = Address { tenant: tenant.clone(), gateway, cmd_id: cmd_id.clone() };
            let share = self.share(command, order, &address, &devices)?;
            let json = serde_json::to_vec(&share).map_err(Refusal::invalid)?;
            if json.len() > MAX_COMMAND_BYTES {
                Err(Refusal::TooLarge)
            } else {
                Ok((address, share, json))
            }
        });
        let shares = shares.collect::<Result<Vec<_>, _>>()?;
        self.task_index.reserve(shares.iter().map(|(address, share, _)| (address, share)))?;
        let sent = join_all(
            shares
                .iter()
                .map(|(address, share, json)| self.send_share(address, share, whole, json)),
        )
        .await;
        sent.into_iter().collect::<Result<(), _>>().map(|()| tenant)
    }

    fn share(
        &self,
        command: &Command,
        order: &Order,
        address: &Address,
        devices: &[&Described],
    ) -> Result<Command, Refusal> {
        let sleeps = command.action == Verb::Downlink
            || devices.iter().any(|it| it.billing.report_interval_ms.is_some());
        let life = order.life(command.when_online == Some(true) || sleeps, devices.len());
        let mut share = Command {
            tenant_id: Some(address.tenant.clone()),
            gateway_id: Some(address.gateway.clone()),
            expires_at: command.expires_at.or(Some(unix_ms() + life.as_millis() as i64)),
            ..command.clone()
        };
        let is_refused =
            command.when_online != Some(true) && self.is_away(&address.tenant, &address.gateway);
        if order.selection.is_none() {
            return if is_refused { Err(Refusal::GatewayOffline) } else { Ok(share) };
        }
        if is_refused {
            share.expires_at = Some(Command::WITHHELD);
        }
        let device_ids = Some(devices.iter().map(|it| it.billing.id.clone()).collect());
        Ok(Command { device_ids, group: None, all: false, expect: Some(devices.len()), ..share })
    }

    async fn send_share(
        &self,
        address: &Address,
        share: &Command,
        whole: Option<Whole>,
        json: &[u8],
    ) -> Result<(), Refusal> {
        let (Address { tenant, gateway, cmd_id }, now) = (address, unix_ms());
        if self.task_index.view(cmd_id, |namesakes| namesakes.iter().any(|it| it.is_at(address))) {
            self.task_index.edit(address, |task| task.forget_repeated_refusals());
        }
        let header = whole.map(|it| it.to_string());
        let headers = Vec::from_iter(header.as_deref().map(|it| (bulk::HEADER, it)));
        let offset = self
            .produce(tenant, gateway, cmd_id, &headers, json)
            .await
            .inspect_err(|_| self.task_index.release(address))?;
        self.task_index.edit(address, |task| task.attempt(share, whole, offset, now));
        let (device, devices, action) = (&share.device_id, share.expect, share.action.name());
        tracing::info!(cmdId = ?cmd_id, ?tenant, ?gateway, ?device, devices, action, by = share.by, "relayed a command");
        Ok(())
    }

    pub(super) async fn produce(
        &self,
        tenant: &str,
        gateway: &str,
        cmd_id: &str,
        headers: &[(&str, &str)],
        json: &[u8],
    ) -> Result<i64, Refusal> {
        // One key to a gateway keeps its commands in order.
        let (topic, key) = (self.topics[0].of(gateway), format!("{tenant}:{gateway}"));
        self.outbox.send(&topic, key.as_bytes(), headers, json).await.map_err(|error| {
            tracing::warn!(cmdId = ?cmd_id, "cannot write a command to {topic}: {error}");
            Refusal::Broker { cmd_id: cmd_id.to_owned() }
        })
    }
}

fn select(
    directory: &Directory,
    tenant: Option<String>,
    selection: &Selection,
) -> Result<Vec<Described>, Refusal> {
    // Without the inventories, a group could seem smaller than it is.
    if !matches!(selection, Selection::Listed(_)) {
        directory.sites.load_once().map_err(Refusal::store)?;
    }
    let is_wanted = |it: &Described| match selection {
        Selection::Group(group) => it.groups.contains(group),
        _ => !it
            .listing
            .as_ref()
            .is_some_and(|it| it.device.actions.iter().any(|it| it == Verb::Archive.name())),
    };
    let Selection::Listed(ids) = selection else {
        let tenants = tenant
            .map_or_else(|| directory.tenants(), |it| Ok([it].into()))
            .map_err(Refusal::catalog)?;
        let all = tenants
            .iter()
            .map(|it| directory.devices(it))
            .collect::<Result<Vec<_>, _>>()
            .map_err(Refusal::catalog)?;
        return Ok(all.into_iter().flatten().filter(|it| it.is_enabled && is_wanted(it)).collect());
    };
    let one = |id: &String| {
        let mut namesakes = directory.namesakes(id).map_err(Refusal::catalog)?;
        namesakes.retain(|it| tenant.as_ref().is_none_or(|only| *only == it.tenant));
        let device = namesakes.pop().ok_or_else(|| Refusal::UnknownListedDevice(id.clone()))?;
        if namesakes.is_empty() { Ok(device) } else { Err(Refusal::SeveralTenants) }
    };
    ids.iter().map(one).collect()
}
