//! The running agent, as its routes see it.

use std::path::PathBuf;
use std::sync::Arc;

use metergate_core::command::CommandService;
use metergate_core::driver_context::DriverContext;
use metergate_core::settings::ConfigError;
use metergate_core::status::{ConfigFault, JournalStatus, Status, UplinkStatus};
use metergate_core::terminal::Terminal;
use metergate_text::Text;
use parking_lot::Mutex;

use super::{FleetHandle, Reloader};
use crate::config::Config;
use crate::uploader::Uplink;

pub(crate) const NO_KAFKA: Text = Text::fixed("[kafka] is not configured", "未配置 [kafka]");

pub(crate) struct AgentHandle {
    pub(crate) config_path: PathBuf,
    pub(crate) command_service: Arc<CommandService>,
    pub(crate) context: DriverContext,
    pub(crate) reloader: Reloader,
    pub(crate) fleet: FleetHandle,
    /// Or why there is none.
    uplink: Mutex<Result<Uplink, Text>>,
    running: Mutex<Running>,
    http_error: Mutex<Option<Text>>,
}

/// What a reload replaces.
#[derive(Clone, Default)]
struct Running {
    links: Arc<[String]>,
    terminals: Arc<[Arc<Terminal>]>,
    config_hash: String,
}

impl AgentHandle {
    pub(crate) fn new(
        config_path: PathBuf,
        command_service: Arc<CommandService>,
        context: DriverContext,
        reloader: Reloader,
        fleet: FleetHandle,
    ) -> Self {
        let (uplink, running) = (Err(NO_KAFKA).into(), Mutex::default());
        Self {
            config_path,
            command_service,
            context,
            reloader,
            fleet,
            uplink,
            running,
            http_error: Mutex::default(),
        }
    }

    pub(crate) fn show(
        &self,
        links: Vec<String>,
        terminals: Vec<Arc<Terminal>>,
        config_hash: String,
    ) {
        *self.running.lock() =
            Running { links: links.into(), terminals: terminals.into(), config_hash };
    }

    pub(crate) fn set_uplink(&self, uplink: Result<Uplink, Text>) {
        *self.uplink.lock() = uplink;
    }

    /// The one that is running, which the files need no longer be. It reads them, and so may block.
    pub(crate) fn config(&self) -> Result<Config, ConfigError> {
        let hash = self.running.lock().config_hash.clone();
        let last_good = Config::load_last_good(&self.config_path).filter(|it| it.hash == hash);
        last_good.map_or_else(|| Config::load(&self.config_path), Ok)
    }

    pub(crate) fn uplink(&self) -> Option<Uplink> {
        self.uplink.lock().clone().ok()
    }

    pub(crate) fn set_http_error(&self, error: Option<&Text>) {
        *self.http_error.lock() = error.cloned();
    }

    pub(crate) fn links(&self) -> Arc<[String]> {
        self.running.lock().links.clone()
    }

    pub(crate) fn terminals(&self) -> Arc<[Arc<Terminal>]> {
        self.running.lock().terminals.clone()
    }

    /// For somebody who looks. It may wait some seconds for a broker that has been silent.
    pub(crate) async fn confirmed_status(&self) -> Status {
        self.confirm_uplink().await;
        self.status()
    }

    pub(super) async fn confirm_uplink(&self) {
        let uplink = self.uplink.lock().clone();
        if let Ok(uplink) = uplink {
            uplink.confirm().await;
        }
    }

    pub(crate) fn status(&self) -> Status {
        self.status_of(&self.terminals())
    }

    /// With only the devices of these.
    pub(super) fn status_of(&self, terminals: &[Arc<Terminal>]) -> Status {
        let Running { config_hash, links, .. } = self.running.lock().clone();
        let (gateway, uplink) = (self.command_service.gateway(), self.uplink.lock().clone());
        let devices = terminals.iter().flat_map(|terminal| {
            (0..terminal.shadow.devices().len()).map(|device| terminal.status(device))
        });
        let view = self.fleet.view.lock();
        Status {
            gateway_id: gateway.id.clone(),
            running: true,
            language: gateway.language,
            config_hash: Some(config_hash),
            config_error: ConfigFault::new(view.config_error.as_ref()),
            update: view.update(),
            journal: JournalStatus::new(&gateway.data_dir, self.context.journal.health()),
            uplink: uplink.map_or_else(UplinkStatus::down, |uplink| uplink.status()),
            sim: crate::kafka::traffic::status(),
            http_error: self.http_error.lock().clone(),
            devices: devices.collect(),
            links: self.context.link_statuses.list(),
            unknown_terminals: self.context.unknown_terminals.list(),
            buses: self.context.lines.buses(&links),
            flash: self.context.journal.flash_writes().map(Into::into),
            notices: metergate_support::Notice::current(),
        }
    }
}
