//! The ports on which terminals dial in. Links of different protocols can share one, and a connection's
//! first frame then says whose it is.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use metergate_text::Text;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::listener::{Capacity, PendingLogin, accept_for_ever};
use crate::settings::Listener;

/// How long a connection may take to say who it is.
pub const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
/// On a shared port, a frame must begin within this many bytes.
const MAX_GREETING_BYTES: usize = 1024;

/// A link whose terminals dial in.
pub trait Callee: Send + Sync {
    /// Whether the bytes begin with the header of one of its terminals' frames.
    fn recognises(&self, bytes: &[u8]) -> bool;

    fn terminal_count(&self) -> usize;

    fn cannot_listen(&self, problem: &Text);

    fn serve(self: Arc<Self>, stream: TcpStream, arrival: Arrival) -> BoxFuture<'static, ()>;
}

pub struct Arrival {
    pub peer: SocketAddr,
    pub pending_login: PendingLogin,
    /// What has been read from it already.
    pub received: Vec<u8>,
}

#[derive(Default)]
pub struct Ports(Mutex<HashMap<Listener, Weak<Port>>>);

/// It listens for as long as any link holds it.
struct Port {
    callees: Arc<Callees>,
    _listening: JoinSet<()>,
}

/// Each with what ends its connections.
#[derive(Default)]
struct Callees(Mutex<Vec<(Arc<dyn Callee>, CancellationToken)>>);

/// One link's hold on a port.
struct Share {
    port: Arc<Port>,
    ended: CancellationToken,
}

impl Ports {
    /// The link is called from now until the future is dropped, which also ends its connections.
    pub fn answer(
        &self,
        listener: Listener,
        callee: Arc<dyn Callee>,
    ) -> impl Future<Output = ()> + use<> {
        let mut ports = self.0.lock();
        ports.retain(|_, port| port.strong_count() > 0);
        let port = ports.get(&listener).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (callees, mut task) = (Arc::<Callees>::default(), JoinSet::new());
            task.spawn(callees.clone().listen(listener.clone()));
            Arc::new(Port { callees, _listening: task })
        });
        ports.insert(listener, Arc::downgrade(&port));
        let share = Share { port, ended: CancellationToken::new() };
        share.port.callees.0.lock().push((callee, share.ended.clone()));
        async move {
            let _share = share;
            std::future::pending().await
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.ended.cancel();
        self.port.callees.0.lock().retain(|(_, ended)| !ended.is_cancelled());
    }
}

impl Callees {
    async fn listen(self: Arc<Self>, listener: Listener) {
        let capacity =
            || Capacity::for_peers(self.0.lock().iter().map(|it| it.0.terminal_count()).sum());
        let report = |problem: Option<&Text>| {
            problem
                .inspect(|problem| self.0.lock().iter().for_each(|it| it.0.cannot_listen(problem)));
        };
        let serve = |stream, peer, pending_login| {
            let arrival = Arrival { peer, pending_login, received: Vec::new() };
            // Boxed, so that an open connection does not keep that memory.
            let routed = Box::pin(self.clone().route(stream, arrival));
            async move {
                let Some((serving, ended)) = routed.await else { return };
                // `run_until_cancelled` would make each connection's task larger.
                tokio::select! { biased; () = ended.cancelled() => {} () = serving => {} }
            }
        };
        accept_for_ever(&listener, capacity, report, serve).await;
    }

    async fn route(
        self: Arc<Self>,
        mut stream: TcpStream,
        mut arrival: Arrival,
    ) -> Option<(BoxFuture<'static, ()>, CancellationToken)> {
        let identified = self.identify(&mut stream, &mut arrival.received);
        let (callee, ended) = tokio::select! {
            () = arrival.pending_login.evicted() => None,
            found = tokio::time::timeout(LOGIN_TIMEOUT, identified) => found.ok().flatten(),
        }?;
        Some((callee.serve(stream, arrival), ended))
    }

    async fn identify(
        &self,
        stream: &mut TcpStream,
        received: &mut Vec<u8>,
    ) -> Option<(Arc<dyn Callee>, CancellationToken)> {
        loop {
            let found = match &self.0.lock()[..] {
                [only] => Some(only.clone()),
                several => (0..received.len().min(MAX_GREETING_BYTES))
                    .find_map(|at| several.iter().find(|it| it.0.recognises(&received[at..])))
                    .cloned(),
            };
            if found.is_some() || received.len() > MAX_GREETING_BYTES {
                return found;
            }
            stream.read_buf(received).await.ok().filter(|length| *length > 0)?;
        }
    }
}
