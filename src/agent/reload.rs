//! Applies a changed configuration to the running agent. A file that is refused changes nothing.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use metergate_core::terminal::Terminal;
use metergate_text::{Text, text};

use super::inventory::Inventory;
use super::{Agent, stop_uploader};
use crate::api::{NO_KAFKA, ReloadRequest, Reloaded};
use crate::config::Config;
use crate::fleet::LocalEdit;
use crate::updates::Store;
use crate::uploader::try_producer;

/// For the acks of what is in flight, which is otherwise sent again.
const UPLOAD_GRACE: Duration = Duration::from_secs(1);

impl Agent {
    /// An error here is not the file's, and ends the agent, which then starts with the new file.
    pub(super) async fn reload(
        &mut self,
        ReloadRequest { files, reply }: ReloadRequest,
    ) -> anyhow::Result<()> {
        let (path, running) = (self.handle.config_path.clone(), self.sections);
        let (http_port, is_of_the_disk) = (self.http_port, files.is_empty());
        let store = Store::new(&self.handle.command_service.gateway().data_dir);
        let load = move || {
            let edit =
                (!is_of_the_disk).then(|| LocalEdit::new(store, &path, files)).transpose()?;
            let config = edit.as_ref().map_or_else(|| Config::load(&path), LocalEdit::config)?;
            config.sections.allow_reload_from(&running)?;
            if let Some(kafka) =
                config.kafka.as_ref().filter(|_| config.sections.kafka != running.kafka)
            {
                try_producer(kafka).context("[kafka]")?;
            }
            if let Some(address) = config.http.as_ref().map(|http| http.listener.address)
                && Some(address.port()) != http_port
                && let Err(error) = TcpListener::bind(address)
                // An interface may come up later, but a port is not given back.
                && error.kind() != ErrorKind::AddrNotAvailable
            {
                bail!(
                    text!("cannot listen on {address}", "无法监听 {address}")
                        .because(error)
                        .about("[http]")
                );
            }
            edit.map(LocalEdit::save).transpose()?;
            anyhow::Ok(config)
        };
        // A large file must not hold up the terminals.
        let outcome = match tokio::task::spawn_blocking(load).await? {
            Ok(config) => Ok(self.apply(config).await?),
            Err(error) => {
                tracing::error!("the reload is refused, and nothing has changed: {error:#}");
                if is_of_the_disk {
                    self.note_refusal(Some(Text::of(&error)));
                }
                Err(Text::of(&error))
            }
        };
        let _ = reply.send(outcome);
        Ok(())
    }

    async fn apply(&mut self, config: Config) -> anyhow::Result<Reloaded> {
        let Config { kafka, http, links, fleet, snapshot, hash, sections, warnings, .. } = config;
        let (before, running) =
            (self.handle.terminals(), std::mem::replace(&mut self.sections, sections));
        let names = links.iter().map(|link| link.name.clone()).collect();
        Inventory::of(self.handle.command_service.gateway(), &links)
            .publish_if_changed(&mut self.inventory, &self.handle.context);
        let terminals = self.link_supervisor.apply(links).await;
        self.handle.command_service.retarget(&terminals);
        let mut reloaded = Reloaded { warnings, ..Reloaded::between(&before, &terminals) };
        self.handle.context.unknown_terminals.forget_all();
        self.handle.show(names, terminals, hash);
        let running_kafka = kafka.clone();
        if sections.kafka != running.kafka {
            self.routes.topic.shutdown().await;
            if let Some(uploader) = self.uploader.take() {
                stop_uploader(&uploader, UPLOAD_GRACE).await;
            }
            self.handle.set_uplink(Err(NO_KAFKA));
            self.start_uplink(kafka)?;
            reloaded.sections.push("kafka".to_owned());
        }
        if sections.http != running.http {
            self.routes.http.shutdown().await;
            self.start_http(http);
            reloaded.sections.push("http".to_owned());
        }
        self.note_running(fleet, running_kafka, snapshot, None).await;
        reloaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let Reloaded { added, removed, restarted, unchanged, sections, .. } = &reloaded;
        let (added, removed, restarted) = (added.len(), removed.len(), restarted.len());
        tracing::info!(added, removed, restarted, unchanged, ?sections, "reloaded");
        Ok(reloaded)
    }
}

impl Reloaded {
    fn between(before: &[Arc<Terminal>], after: &[Arc<Terminal>]) -> Self {
        fn by_device(all: &[Arc<Terminal>]) -> impl Iterator<Item = (&str, &Arc<Terminal>)> {
            all.iter()
                .flat_map(|it| it.shadow.devices().iter().map(move |device| (device.id(), it)))
        }
        let (mut left, mut reloaded) = (BTreeMap::from_iter(by_device(before)), Self::default());
        for (id, terminal) in by_device(after) {
            match left.remove(id) {
                Some(old) if Arc::ptr_eq(old, terminal) => reloaded.unchanged += 1,
                Some(_) => reloaded.restarted.push(id.to_owned()),
                None => reloaded.added.push(id.to_owned()),
            }
        }
        Self { removed: left.into_keys().map(String::from).collect(), ..reloaded }
    }
}
