//! The CLI's end of the Unix socket.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::{CLI_USER_AGENT, socket_path};

/// Beyond the time that the agent was asked to wait.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Client(UnixStream);

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) body: Bytes,
}

impl Reply {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_slice(&self.body)
            .context("the agent's answer is not understood; is it another version?")
    }
}

impl Client {
    /// `None` if no agent is running on this data directory.
    pub(crate) async fn connect(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let connect = async {
            let (_directory, path) = socket_path(data_dir)?;
            UnixStream::connect(path).await
        };
        match connect.await {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                Ok(None)
            }
            Err(error) => Err(error)
                .with_context(|| format!("cannot reach the agent in {}", data_dir.display())),
        }
    }

    pub(crate) async fn call(
        self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        wait: Duration,
    ) -> anyhow::Result<Reply> {
        let call = async {
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(self.0)).await?;
            tokio::spawn(connection);
            let request = Request::builder()
                .method(method)
                .uri(path)
                .header("host", "metergate")
                .header("user-agent", CLI_USER_AGENT)
                .body(Full::<Bytes>::from(body))?;
            let response = sender.send_request(request).await?;
            anyhow::Ok(Reply {
                status: response.status(),
                body: response.collect().await?.to_bytes(),
            })
        };
        let reply = tokio::time::timeout(wait.saturating_add(ANSWER_TIMEOUT), call).await;
        reply.unwrap_or_else(|elapsed| Err(elapsed.into())).context("the agent does not answer")
    }
}
