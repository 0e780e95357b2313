//! The checks, for a caller within the running agent.

use std::path::PathBuf;

use anyhow::Context;
use metergate_core::status::Status;
use metergate_text::{Language, text};
use tokio::sync::oneshot;

use super::{Check, bundle, examine};

pub(crate) struct Findings {
    pub(crate) checks: Vec<Check>,
    path: PathBuf,
    status: Option<Status>,
}

impl Findings {
    /// It reads files, so it blocks.
    pub(crate) fn bundle(&self) -> serde_json::Value {
        bundle(&self.path, &self.checks, self.status.as_ref())
    }
}

/// Some checks block, so they get a thread of their own, on which `show` is called with each.
/// Dropping the future ends them.
pub(crate) async fn examine_in_agent(
    path: PathBuf,
    status: Status,
    language: Language,
    show: impl Fn(&Check) + Send + 'static,
) -> anyhow::Result<Findings> {
    let (mut reply, findings) = oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("doctor".to_owned()).spawn(move || {
        let status = Ok(status);
        let checks = runtime.block_on(async {
            tokio::select! {
                report = examine(&path, Some(&status), language, &show) => Some(report.checks),
                () = reply.closed() => None,
            }
        });
        if let Some(checks) = checks {
            let _ = reply.send(Findings { checks, path, status: status.ok() });
        }
        runtime.shutdown_background();
    })?;
    findings.await.context(text!("the checks have failed", "检查未能完成"))
}
