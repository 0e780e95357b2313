//! Takes offers of bundles, one at a time, and shows what becomes of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use metergate_bundle::{Manifest, Refusal, Signed};
use metergate_core::command::Route;
use metergate_support::clock::unix_ms;
use metergate_telemetry::gateway::{Offer, Place, UpdateState, UpdateStatus};
use metergate_text::{Text, text};
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::staging::Staging;
use super::{blocking, refusal_of, trial};
use crate::api::AgentHandle;
use crate::updates::{State, Store};

pub(super) struct Updater {
    site: Site,
    /// The judge of a trial, or the staging of a bundle.
    work: JoinSet<()>,
    staged: Option<Staged>,
}

/// A manifest whose signature and target are right.
pub(super) struct Offered {
    pub(super) manifest: Manifest,
    /// The public key.
    pub(super) signer: String,
    pub(super) route: Route,
}

struct Staged {
    manifest: (u64, bool),
    places: BTreeMap<String, Place>,
    _cancels: DropGuard,
}

/// The agent with its folder of updates.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) agent: Arc<AgentHandle>,
    pub(super) store: Store,
    pub(super) started: std::time::Instant,
}

impl Site {
    pub(super) fn state(&self) -> State {
        self.store.state().unwrap_or_default()
    }

    /// `pending` is about a bundle that has not come as far as a trial.
    pub(super) fn show(&self, pending: Option<UpdateStatus>) {
        let status = self.state().status(pending);
        self.agent.fleet.view.lock().update = status;
        self.agent.uplink().inspect(|it| it.want_heartbeat());
    }

    pub(super) fn show_pending(&self, number: u64, state: UpdateState, detail: &Text) {
        self.show(Some(UpdateStatus::new(number, state, detail, unix_ms())));
    }

    pub(super) fn record(&self, status: &UpdateStatus) {
        let (context, UpdateStatus { number, state, detail, .. }) = (&self.agent.context, status);
        let event = context.event(
            context.gateway.clone(),
            "update",
            &json!({ "number": number, "state": state, "reason": detail }),
        );
        context.journal.force_append(vec![event], Vec::new());
    }

    /// A cut may repeat the event, and cannot lose it.
    pub(super) async fn pay_event(&self) {
        let State { last: Some(last), owes_event: true, .. } = self.state() else { return };
        self.record(&last);
        if self.agent.context.journal.sync().await.is_ok() {
            let _ = self.edit(move |state| state.owes_event &= state.last != Some(last)).await;
        }
    }

    pub(super) async fn edit(
        &self,
        edit: impl FnOnce(&mut State) + Send + 'static,
    ) -> anyhow::Result<()> {
        let store = self.store.clone();
        blocking(move || {
            store.edit(|state| {
                edit(state);
                Ok(())
            })
        })
        .await
    }
}

impl Updater {
    pub(super) fn start(agent: Arc<AgentHandle>) -> Self {
        let store = Store::new(&agent.command_service.gateway().data_dir);
        let (site, mut work) =
            (Site { agent, store, started: std::time::Instant::now() }, JoinSet::new());
        site.show(None);
        work.spawn(trial::judge(site.clone()));
        Self { site, work, staged: None }
    }

    /// An offer that is repeated while its bundle is in hand changes nothing.
    pub(super) async fn take(&mut self, offer: Offer, route: Route) -> Result<(), Refusal> {
        let (manifest, signer, places) = self.verify(offer).await?;
        while self.work.try_join_next().is_some() {}
        let (key, state) = ((manifest.number, manifest.undo), self.site.state());
        match &state.trial {
            Some(trial) if (trial.number, trial.is_undo) == key => {
                if trial.awaits_hub
                    && route == Route::Kafka
                    && !self.site.agent.fleet.restart.is_cancelled()
                {
                    let heard = |state: &mut State| {
                        state.trial.iter_mut().for_each(|it| it.awaits_hub = false)
                    };
                    self.site.edit(heard).await.map_err(|it| refusal_of("failed", it))?;
                    self.site.show(None);
                }
                return Ok(());
            }
            Some(trial) if manifest.undo && trial.number == manifest.number => {
                self.site
                    .edit(|it| it.give_up(&State::AS_ORDERED))
                    .await
                    .map_err(|it| refusal_of("failed", it))?;
                self.site.show(None);
                self.site.agent.fleet.restart.cancel();
                return Ok(());
            }
            Some(trial) => return Err(busy(trial.number)),
            None if self.site.agent.fleet.restart.is_cancelled() => {
                return Err(busy(state.highest));
            }
            None => {}
        }
        let in_hand = self.staged.as_ref().filter(|_| !self.work.is_empty());
        let is_in_force = manifest.undo && state.current.number == Some(manifest.number);
        if manifest.number < state.highest + u64::from(!manifest.undo) && !is_in_force {
            return Err(old(manifest.number, state.highest));
        }
        match in_hand {
            Some(it) if it.manifest == key && it.places == places && route == Route::Kafka => {
                return Ok(());
            }
            Some(it) if it.manifest > key => return Err(busy(it.manifest.0)),
            _ => {}
        }
        self.staged = None;
        while self.work.join_next().await.is_some() {}
        // What was in hand may have reached its trial meanwhile.
        let state = self.site.state();
        if let Some(trial) = state.trial {
            return Err(busy(trial.number));
        } else if manifest.undo && state.current.number != Some(manifest.number) {
            return self.withdraw(manifest.number).await;
        }
        self.site.show(None);
        let (site, cancelled) = (self.site.clone(), CancellationToken::new());
        self.staged = Some(Staged {
            manifest: key,
            places: places.clone(),
            _cancels: cancelled.clone().drop_guard(),
        });
        let staging = blocking(move || Staging::plan(site, Offered { manifest, signer, route }))
            .await
            .map_err(|it| refusal_of("failed", it))?;
        staging.check_binary_is_near(&places)?;
        self.site.show_pending(key.0, UpdateState::Receiving, &Text::EMPTY);
        self.work.spawn_blocking(move || staging.run(&places, &cancelled));
        Ok(())
    }

    async fn verify(
        &self,
        offer: Offer,
    ) -> Result<(Manifest, String, BTreeMap<String, Place>), Refusal> {
        let keys = self.site.agent.fleet.view.lock().settings.public_keys.clone();
        let verified = blocking(move || {
            let signed = Signed::from_offer(&offer)?;
            Ok((
                signed.verify(&keys)?,
                signed.signer(&keys).map(|it| it.line().to_owned()).unwrap_or_default(),
                offer.places,
            ))
        });
        let (manifest, signer, places) = verified.await.map_err(|it| refusal_of("failed", it))?;
        let (own, Manifest { tenant_id, gateway_id, .. }) =
            (self.site.agent.command_service.gateway(), &manifest);
        if (tenant_id, gateway_id) != (&own.tenant, &own.id) {
            let reason = text!(
                "the bundle is for gateway {gateway_id} of {tenant_id}",
                "此更新包属于租户 {tenant_id} 的网关 {gateway_id}"
            );
            return Err(Refusal::new("other_gateway", reason));
        }
        Ok((manifest, signer, places))
    }

    /// The way back from a bundle that is not in force: it must not arrive later.
    async fn withdraw(&self, number: u64) -> Result<(), Refusal> {
        let withdraw = move |state: &mut State| {
            if state
                .last
                .as_ref()
                .is_none_or(|it| (it.number, it.state) != (number, UpdateState::RolledBack))
            {
                state.highest = number;
                state.conclude(number, UpdateState::RolledBack, &State::AS_ORDERED);
            }
        };
        self.site.edit(withdraw).await.map_err(|it| refusal_of("failed", it))?;
        self.site.store.drop_incoming();
        self.site.show(None);
        Ok(())
    }
}

fn busy(number: u64) -> Refusal {
    Refusal::new(
        "busy",
        text!("the gateway is busy with bundle {number}", "网关正在处理更新包 {number}"),
    )
}

fn old(number: u64, highest: u64) -> Refusal {
    Refusal::new(
        "bundle_old",
        text!(
            "bundle {number} is not newer than {highest}, which this gateway has had",
            "更新包 {number} 不比本网关收到过的 {highest} 更新"
        ),
    )
}
