//! HTTP on the Unix socket in the data directory, which is how the CLI reaches a running agent.

mod client;

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::UnixListener;

pub(crate) use self::client::fetch_status;
use crate::agent::Overview;

const SOCKET_NAME: &str = "agent.sock";
const STATUS_ROUTE: &str = "/v1/status";

/// Binds the socket. The caller must own the data directory.
pub(crate) fn serve_socket(
    data_dir: &Path,
    overview: Arc<Overview>,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let bind = || {
        let (_directory, path) = socket_path(data_dir)?;
        if path.try_exists()? {
            std::fs::remove_file(&path)?;
        }
        let listener = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        io::Result::Ok(listener)
    };
    let listener = bind()
        .with_context(|| format!("cannot listen on {}", data_dir.join(SOCKET_NAME).display()))?;
    let status = async |State(overview): State<Arc<Overview>>| Json(overview.status());
    let router = Router::new().route(STATUS_ROUTE, get(status)).with_state(overview);
    Ok(async move {
        if let Err(error) = axum::serve(listener, router).await {
            tracing::error!("the status socket failed: {error}");
        }
    })
}

/// A socket's path may only have 107 bytes, so it is reached through the open directory.
fn socket_path(data_dir: &Path) -> io::Result<(File, PathBuf)> {
    let directory = File::open(data_dir)?;
    let path = format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd());
    Ok((directory, path.into()))
}
