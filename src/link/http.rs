//! HTTP/1 on one connection, as its server or its client.

use std::time::Duration;

use axum::Router;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::HOST;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use metergate_text::Text;
use tokio::time::Instant;
use tokio_native_tls::native_tls;

use super::{LinkError, Stream, socket};

/// Also how long a connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_ANSWER_BYTES: usize = 256 << 10;

pub(crate) async fn serve(stream: impl Stream, router: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(error) = connection.await {
        tracing::debug!("an HTTP connection failed: {error}");
    }
}

/// On a connection of its own, so that a failure tells whether the request can have left.
pub(crate) async fn call(
    mut request: Request<Full<Bytes>>,
    tls: Option<&native_tls::TlsConnector>,
    timeout: Duration,
    deadline: Option<Instant>,
) -> Result<Response<Bytes>, LinkError> {
    let uri = request.uri().clone();
    let host = uri.host().unwrap_or_default();
    let port = uri.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 });
    let unusable = |cause: &dyn std::fmt::Display| LinkError::Unusable(Text::of(cause).about(host));
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    request.headers_mut().insert(HOST, authority.parse().map_err(|error| unusable(&error))?);
    *request.uri_mut() = uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
    let address = format!("{host}:{port}");
    let stream =
        super::ready_by(deadline, socket::connect_with(&address, host, tls, timeout)).await?;
    let exchange = async {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let answer = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            Ok::<_, axum::BoxError>(Response::from_parts(head, body))
        };
        tokio::join!(answer, connection).0
    };
    let answer = tokio::time::timeout(timeout, exchange).await.map_err(|_| LinkError::Timeout)?;
    answer.map_err(|error| LinkError::Broken(Text::of(error).about(host)))
}
