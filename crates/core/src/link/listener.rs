use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use metergate_support::{Notice, Throttle};
use metergate_text::{Text, text};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::socket;
use crate::settings::Listener;

/// After an outage, every terminal dials at once.
const BACKLOG: u32 = 4096;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const SPARE_GUESTS: usize = 256;

#[derive(Clone, Copy)]
pub struct Capacity {
    /// Past these, new ones are refused.
    pub connections: usize,
    /// Past these, the oldest [`PendingLogin`] is evicted.
    pub pending_logins: usize,
}

impl Capacity {
    /// All may dial at once, and each again before its old connection is known to be dead.
    pub fn for_peers(peers: usize) -> Self {
        Self { connections: 2 * (peers + SPARE_GUESTS), pending_logins: peers + SPARE_GUESTS }
    }
}

/// A connection's place among those that have not said who they are. Drop it once it has.
pub struct PendingLogin(oneshot::Receiver<()>);

impl PendingLogin {
    /// Resolves when the place is needed for a newer connection. Refusing that instead would let
    /// idle sockets lock the real terminals out.
    pub async fn evicted(&mut self) {
        let _ = (&mut self.0).await;
    }
}

/// Serves each allowed connection in a task of its own.
///
/// A port that cannot be bound is reported and tried again, since its interface may come up
/// later and the other links should collect meanwhile.
pub async fn accept_for_ever<Serve: Future<Output = ()> + Send + 'static>(
    config: &Listener,
    capacity: impl Fn() -> Capacity,
    report: impl Fn(Option<&Text>),
    serve: impl Fn(TcpStream, SocketAddr, PendingLogin) -> Serve,
) {
    let (address, mut log) = (config.address, Throttle::default());
    let listener = loop {
        match bind(address) {
            Ok(listener) => break listener,
            Err(error) => {
                let problem =
                    text!("cannot listen on {address}", "无法监听 {address}").because(error);
                log.warn(&problem);
                report(Some(&problem));
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    };
    report(None);
    tracing::info!("listening on {address}");
    let (mut connections, mut pending_logins) =
        (JoinSet::new(), VecDeque::<oneshot::Sender<()>>::new());
    loop {
        let accepted = listener
            .accept()
            .await
            .and_then(|(stream, peer)| socket::tune(&stream).map(|()| (stream, peer)));
        while connections.try_join_next().is_some() {}
        let Capacity { connections: max_connections, pending_logins: max_guests } = capacity();
        match accepted {
            Ok((_, peer)) if !config.allows(peer.ip()) => {
                log.raise(Notice::new(
                    "peer_not_allowed",
                    text!(
                        "{address}: refused {peer}, which is not in `allow`",
                        "{address}：已拒绝来自 {peer} 的连接，该地址不在 `allow` 中"
                    ),
                    text!(
                        "If that is one of your devices, add its address to `allow`.",
                        "如果是本现场的设备，请把它的地址加入 `allow`。"
                    ),
                ));
            }
            Ok((_, peer)) if connections.len() >= max_connections => {
                log.raise(crowded(text!(
                    "{address}: refused {peer}, as {max_connections} connections are open",
                    "{address}：连接数已达 {max_connections}，已拒绝 {peer}"
                )));
            }
            Ok((stream, peer)) => {
                // Not at every call, which would be quadratic when all dial at once.
                if pending_logins.len() >= max_guests.min(pending_logins.capacity()) {
                    pending_logins.retain(|pending_login| !pending_login.is_closed());
                }
                if pending_logins.len() >= max_guests {
                    log.raise(crowded(text!("{address}: {max_guests} connections have not logged in; closing the oldest", "{address}：有 {max_guests} 个连接尚未登录，已关闭最早的一个")));
                    pending_logins.pop_front();
                }
                let (place, pending_login) = oneshot::channel();
                pending_logins.push_back(place);
                connections.spawn(serve(stream, peer, PendingLogin(pending_login)));
            }
            Err(error) => {
                log.raise(Notice::new(
                    "accept_failed",
                    text!("{address}: cannot accept a connection", "{address}：无法接受连接")
                        .because(error),
                    text!(
                        "Check the free memory, and the limit on open files (LimitNOFILE).",
                        "请检查剩余内存和打开文件数上限（LimitNOFILE）。"
                    ),
                ));
                tokio::time::sleep(RETRY_PAUSE / 10).await;
            }
        }
    }
}

fn crowded(message: Text) -> Notice {
    let fix = text!(
        "See who is connecting, with `ss -tn`, and keep strangers out with `allow`.",
        "请用 `ss -tn` 查看连接来源，并用 `allow` 挡住无关的地址。"
    );
    Notice::new("too_many_connections", message, fix)
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
