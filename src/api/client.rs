use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http_body_util::{BodyExt, Empty};
use hyper::Request;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;

use super::{STATUS_ROUTE, socket_path};
use crate::status::Status;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// `None` if no agent is running on this data directory.
pub(crate) async fn fetch_status(data_dir: &Path) -> anyhow::Result<Option<Status>> {
    let connect = async {
        let (_directory, path) = socket_path(data_dir)?;
        UnixStream::connect(path).await
    };
    let stream = match connect.await {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        other => {
            other.with_context(|| format!("cannot reach the agent in {}", data_dir.display()))?
        }
    };
    let fetch = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            Request::get(STATUS_ROUTE).header("host", "metergate").body(Empty::<Bytes>::new())?;
        let body = sender.send_request(request).await?.collect().await?.to_bytes();
        anyhow::Ok(serde_json::from_slice(&body)?)
    };
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, fetch).await;
    answer
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .context("the agent does not answer")
        .map(Some)
}
