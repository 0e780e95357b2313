//! Takes connections, within limits that `axum::serve` does not have.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::{Extension, Router};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::AbortHandle;
use tokio_util::task::TaskTracker;

use super::shares::Share;
use crate::failures::Failures;
use crate::metrics::METRICS;
use crate::stop::Stop;

const MAX_CONNECTIONS: usize = 4096;

const BUFFER_BYTES: usize = 64 << 10;
/// A client that has taken no byte for so long loses its connection.
const STALL: Duration = Duration::from_secs(60);
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// Whether a connection has shown a token. One that has not gives way to a newer one.
#[derive(Clone, Default)]
pub(super) struct Authorised(Arc<OnceLock<Share>>);

impl Authorised {
    /// False if its tenant has no share left for it.
    pub(super) fn admit(&self, take: impl FnOnce() -> Option<Share>) -> bool {
        self.0.get().is_some() || take().is_some_and(|it| self.0.set(it).is_ok())
    }
}

pub(crate) async fn serve(listener: TcpListener, router: Router, stop: Stop) {
    let (connections, mut failures) = (TaskTracker::new(), Failures::of("take a connection"));
    let mut anonymous = VecDeque::<(Weak<OnceLock<Share>>, AbortHandle)>::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = stop.requested() => break,
        };
        anonymous.retain(|(it, task)| {
            it.upgrade().is_some_and(|it| it.get().is_none()) && !task.is_finished()
        });
        let is_full = connections.len() >= MAX_CONNECTIONS;
        match accepted {
            Ok(_) if is_full && anonymous.is_empty() => {
                failures.note(format_args!("{MAX_CONNECTIONS} are open"));
            }
            Ok((stream, _)) => {
                anonymous.pop_front_if(|_| is_full).inspect(|(_, oldest)| oldest.abort());
                failures.end();
                let authorised = Authorised::default();
                let router = router.clone().layer(Extension(authorised.clone()));
                let task = connections.spawn(converse(stream, router, stop.clone()));
                anonymous.push_back((Arc::downgrade(&authorised.0), task.abort_handle()));
            }
            Err(error) => {
                failures.note(error);
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    let _ = tokio::time::timeout(LAST_ANSWERS, connections.wait()).await;
}

async fn converse(stream: TcpStream, router: Router, stop: Stop) {
    let _ = stream.set_nodelay(true);
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(STALL));
    let mut connection = std::pin::pin!(metergate_http::serve(stream, router, BUFFER_BYTES));
    let outcome = tokio::select! {
        outcome = &mut connection => outcome,
        () = stop.requested() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if outcome.is_err_and(|error| !error.is_timeout()) {
        METRICS.connections_broken.inc();
    }
}
