//! Which configuration runs, and what is kept and shown of it.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use metergate_core::settings::{ConfigError, Snapshot};
use metergate_support::Notice;
use metergate_text::{Text, text};
use nix::unistd::{AccessFlags, access};
use serde_json::json;

use super::Agent;
use crate::config::{Config, Fleet, sources};
use crate::kafka::Kafka;
use crate::updates::Store;
use crate::uploader::try_producer;

/// The one on disk, or else the last good one and why.
pub(crate) fn choose_configuration(path: &Path) -> Result<(Config, Option<Text>), ConfigError> {
    let unusable = |config: &Config| {
        let data_dir = &config.gateway.data_dir;
        let nearest =
            data_dir.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(data_dir);
        if let Err(error) = access(&nearest.join("."), AccessFlags::W_OK) {
            let cause = std::io::Error::from(error);
            return Some(
                text!(
                    "cannot use the data_dir {data_dir}",
                    "无法使用数据目录 {data_dir}",
                    data_dir = data_dir.display()
                )
                .because(cause),
            );
        }
        Some(Text::of(&try_producer(config.kafka.as_ref()?).err()?).about("[kafka]"))
    };
    match Config::load(path) {
        Ok(config) => Ok(unusable(&config)
            .and_then(|cause| {
                Some((
                    Config::load_last_good(path).filter(|it| unusable(it).is_none())?,
                    Some(cause),
                ))
            })
            .unwrap_or((config, None))),
        Err(error) => match Config::load_last_good(path) {
            Some(config) => Ok((config, Some(error.0))),
            None => Err(error),
        },
    }
}

impl Agent {
    pub(super) async fn note_running(
        &self,
        settings: Fleet,
        kafka: Option<Kafka>,
        snapshot: Snapshot,
        refused: Option<Text>,
    ) {
        let (store, is_good) =
            (Store::new(&self.handle.command_service.gateway().data_dir), refused.is_none());
        self.handle.context.withholds_changes.store(!is_good, Relaxed);
        let keep = move || {
            let state = store.state().unwrap_or_default();
            if is_good
                && state.trial.is_none()
                && let Err(error) = store.save_last_good(&snapshot)
            {
                let fault = text!(
                    "cannot keep the configuration as the last good one",
                    "无法把当前配置存为上次可用的配置"
                );
                let fix = text!(
                    "Make room on the disk of data_dir, and run `metergate reload`.",
                    "请腾出 data_dir 所在磁盘的空间，再运行 `metergate reload`。"
                );
                Notice::new("last_good_not_kept", fault.because(error), fix).raise();
            }
            warn_of_records_left_behind(&snapshot.main, &store.data_dir);
            sources::leave_signpost(&store.data_dir);
            (!state.in_force().overlay.drift(&snapshot).is_empty(), state.trial.map(|_| snapshot))
        };
        let (has_drift, on_trial) = tokio::task::spawn_blocking(keep).await.unwrap_or_default();
        {
            let view = &mut *self.handle.fleet.view.lock();
            (view.settings, view.kafka, view.has_drift, view.on_trial) =
                (settings, kafka, has_drift, on_trial);
        }
        self.note_refusal(refused);
    }

    pub(super) fn note_refusal(&self, refused: Option<Text>) {
        let before =
            std::mem::replace(&mut self.handle.fleet.view.lock().config_error, refused.clone());
        if let Some(cause) = refused.filter(|it| before.as_ref() != Some(it)) {
            let context = &self.handle.context;
            let event = context.event(
                context.gateway.clone(),
                "config_refused",
                &json!({ "reason": cause }),
            );
            context.journal.force_append(vec![event], Vec::new());
        }
        self.handle.uplink().inspect(|it| it.want_heartbeat());
    }
}

fn warn_of_records_left_behind(main: &Path, data_dir: &Path) {
    let before = sources::usual_store(main).and_then(|it| it.data_dir.canonicalize().ok());
    let Some(before) = before.filter(|it| data_dir.canonicalize().is_ok_and(|now| now != *it))
    else {
        return;
    };
    let health = metergate_journal::standing_on_disk(&before).unwrap_or_default();
    if let unsent @ 1.. = health.last_seq.saturating_sub(health.acked_seq) {
        let fault = text!(
            "`data_dir` has changed, and {before} has {unsent} unsent records",
            "`data_dir` 已改变，{before} 中还有 {unsent} 条记录未上传",
            before = before.display()
        );
        let fix = text!(
            "If that is not meant, set it back, and restart.",
            "如非本意，请改回原目录并重启。"
        );
        Notice::new("records_left_behind", fault, fix).lasting().raise();
    }
}
