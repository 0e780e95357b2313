use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::socket;
use crate::config::Listener;
use crate::throttle::Throttle;

/// After an outage, every terminal dials at once.
const BACKLOG: u32 = 4096;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Serves each allowed connection in a task of its own, at most `max_connections` at a time.
///
/// A port that cannot be bound is reported and tried again, since its interface may come up
/// later and the other links should collect meanwhile.
pub(crate) async fn accept_for_ever<Serve: Future<Output = ()> + Send + 'static>(
    config: &Listener,
    max_connections: usize,
    report: impl Fn(&str),
    serve: impl Fn(TcpStream, SocketAddr) -> Serve,
) {
    let (address, mut log) = (config.address, Throttle::default());
    let listener = loop {
        match bind(address) {
            Ok(listener) => break listener,
            Err(error) => {
                let problem = format!("cannot listen on {address}: {error}");
                log.warn(&problem);
                report(&problem);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    };
    tracing::info!("listening on {address}");
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener
            .accept()
            .await
            .and_then(|(stream, peer)| socket::tune(&stream).map(|()| (stream, peer)));
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((_, peer)) if !config.allows(peer.ip()) => {
                log.warn(format_args!("{address}: refused {peer}, which is not in `allow`"))
            }
            Ok((_, peer)) if connections.len() >= max_connections => {
                log.warn(format_args!(
                    "{address}: refused {peer}, as {max_connections} connections are open"
                ));
            }
            Ok((stream, peer)) => drop(connections.spawn(serve(stream, peer))),
            Err(error) => {
                log.warn(format_args!("{address}: cannot accept a connection: {error}"));
                tokio::time::sleep(RETRY_PAUSE / 10).await;
            }
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
