//! The CLI's end of the Unix socket.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use metergate_core::command::Refused;
use metergate_text::{Language, Text, text};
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

/// An answer that goes on, with one JSON value to a line or to a server-sent event.
pub(crate) struct Feed {
    body: Incoming,
    buffer: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the agent has stopped", "网关程序已停止"))]
pub(crate) struct Ended;

impl Reply {
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        parse(&self.body)
    }
}

impl Feed {
    /// It can be cancelled without loss.
    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        loop {
            while let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') {
                let line = Vec::from_iter(self.buffer.drain(..=end));
                let json = line.strip_prefix(b"data: ").unwrap_or(&line);
                if json.starts_with(b"{") {
                    return parse(json);
                }
            }
            let frame = self.body.frame().await.and_then(Result::ok);
            self.buffer.extend(frame.ok_or(Ended)?.into_data().unwrap_or_default());
        }
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(json).context(text!(
        "the agent's answer is not understood; is it another version?",
        "无法解析网关程序的应答，两者版本是否不同？"
    ))
}

impl Client {
    /// `None` if no agent is running on this data directory.
    pub(crate) async fn connect(data_dir: &Path) -> anyhow::Result<Option<Self>> {
        let connect = async {
            let (_directory, path) = socket_path(data_dir)?;
            UnixStream::connect(path).await
        };
        let place = data_dir.display();
        match connect.await {
            Ok(stream) => Ok(Some(Self(stream))),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::ConnectionRefused => Ok(None),
                ErrorKind::PermissionDenied => {
                    bail!(text!(
                        "this user may not reach the agent in {place}: use sudo",
                        "当前用户无权访问 {place} 中的网关程序：请使用 sudo"
                    ))
                }
                _ => Err(error).with_context(|| {
                    text!("cannot reach the agent in {place}", "无法连接网关程序，数据目录 {place}")
                }),
            },
        }
    }

    pub(crate) async fn running(data_dir: &Path) -> anyhow::Result<Self> {
        let absent = text!(
            "the agent is not running: start it with `metergate run` or systemctl",
            "网关程序未运行：请用 `metergate run` 或 systemctl 启动"
        );
        Self::connect(data_dir).await?.context(absent)
    }

    pub(crate) async fn call(
        self,
        method: Method,
        path: &str,
        body: Vec<u8>,
        wait: Duration,
    ) -> anyhow::Result<Reply> {
        in_time(wait, async {
            let response = self.send(method, path, body).await?;
            Ok(Reply { status: response.status(), body: response.collect().await?.to_bytes() })
        })
        .await
    }

    pub(crate) async fn follow(
        self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<Feed> {
        let response = in_time(Duration::ZERO, self.send(method, path, body)).await?;
        if response.status().is_success() {
            return Ok(Feed { body: response.into_body(), buffer: Vec::new() });
        }
        let body = response.collect().await?.to_bytes();
        bail!(
            parse::<Refused>(&body)
                .map(|it| Text::of(it.message))
                .or_else(|_| parse::<Text>(&body))?
        )
    }

    async fn send(
        self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<Response<Incoming>> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.0)).await?;
        tokio::spawn(connection);
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header("host", "metergate")
            .header("user-agent", CLI_USER_AGENT)
            .header("content-type", "application/json");
        // Otherwise the agent answers in the gateway's language.
        if let Some(language) = metergate_cli::asked_language() {
            let code = if language == Language::Chinese { "zh" } else { "en" };
            request = request.header("accept-language", code);
        }
        let request = request.body(Full::<Bytes>::from(body))?;
        Ok(sender.send_request(request).await?)
    }
}

async fn in_time<T>(
    wait: Duration,
    call: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let reply = tokio::time::timeout(wait.saturating_add(ANSWER_TIMEOUT), call).await;
    reply
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .context(text!("the agent does not answer", "网关程序无应答"))
}
