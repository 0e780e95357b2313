use std::io;
use std::time::Duration;

use metergate_text::{Text, text};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_native_tls::{TlsConnector, native_tls};

use super::{LinkError, Stream};

/// A reply's timeout can be far shorter than a name lookup and a handshake.
const SHORTEST_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_mins(5)).with_interval(Duration::from_secs(30));
/// How long sent bytes may go unacknowledged before the kernel gives the connection up.
const DELIVERY_LIMIT: Duration = Duration::from_mins(2);

pub async fn connect(address: &str, timeout: Duration) -> Result<TcpStream, LinkError> {
    let connect = async {
        let stream = tokio::time::timeout(
            timeout.max(SHORTEST_CONNECT_TIMEOUT),
            TcpStream::connect(address),
        )
        .await??;
        tune(&stream)?;
        io::Result::Ok(stream)
    };
    connect.await.map_err(|error| {
        LinkError::Unusable(
            text!("cannot connect to {address}", "无法连接 {address}").because(error),
        )
    })
}

/// With `tls`, the certificate must be for `host`.
pub async fn connect_with(
    address: &str,
    host: &str,
    tls: Option<&native_tls::TlsConnector>,
    timeout: Duration,
) -> Result<Box<dyn Stream>, LinkError> {
    let socket = connect(address, timeout).await?;
    let Some(tls) = tls.cloned().map(TlsConnector::from) else { return Ok(Box::new(socket)) };
    let unusable = |cause: &dyn std::fmt::Display| LinkError::Unusable(Text::of(cause).about(host));
    let secured = tokio::time::timeout(timeout, tls.connect(host, socket)).await;
    Ok(Box::new(secured.map_err(|error| unusable(&error))?.map_err(|error| unusable(&error))?))
}

pub(super) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    socket.set_tcp_user_timeout(Some(DELIVERY_LIMIT))
}
