//! One HTTP request to a cloud.

use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::HOST;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use metergate_core::link::{self, LinkError};
use metergate_text::Text;
use tokio::time::Instant;
use tokio_native_tls::native_tls;

const MAX_ANSWER_BYTES: usize = 256 << 10;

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
    let stream = link::ready_by(deadline, link::connect_with(&address, host, tls, timeout)).await?;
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
