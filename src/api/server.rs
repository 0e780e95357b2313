//! Takes HTTP connections, and decides what each may do.

use metergate_core::command::{Caller, Route};
use metergate_telemetry::Rights;
use std::fs::Permissions;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::Request;
use axum::{Extension, Router, middleware};
use metergate_core::link::{self, PendingLogin};
use metergate_support::Throttle;
use metergate_text::{Text, text};
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::reader::HasConfigToken;
use super::routes::router;
use crate::api::AgentHandle;
use crate::config::Http;
use crate::socket::{SOCKET_NAME, socket_path};

/// On the socket, and on TCP for each token and for none. Every caller that waits for a result holds one.
const MAX_CONNECTIONS: usize = 512;
const HEAD_BYTES: usize = 16 << 10;

/// Binds the socket. The caller must own the data directory.
pub(crate) fn serve_socket(
    data_dir: &Path,
    handle: Arc<AgentHandle>,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let bind = || {
        let (_directory, path) = socket_path(data_dir)?;
        if path.try_exists()? {
            std::fs::remove_file(&path)?;
        }
        let listener = UnixListener::bind(&path)?;
        std::fs::set_permissions(&path, Permissions::from_mode(0o660))?;
        io::Result::Ok(listener)
    };
    let listener = bind().with_context(|| {
        text!(
            "cannot listen on {socket_name}",
            "无法监听 {socket_name}",
            socket_name = data_dir.join(SOCKET_NAME).display()
        )
    })?;
    let tools = super::tools::router(handle.clone());
    let router = router(handle).merge(tools);
    Ok(async move {
        let (mut connections, mut log) = (JoinSet::new(), Throttle::default());
        loop {
            let accepted = listener.accept().await;
            while connections.try_join_next().is_some() {}
            match accepted {
                Ok(_) if connections.len() >= MAX_CONNECTIONS => {
                    log.warn(format_args!(
                        "{SOCKET_NAME}: refused a caller, as {MAX_CONNECTIONS} are connected"
                    ));
                }
                Ok((stream, _)) => {
                    let identity = stream.peer_cred().ok().map(|it| format!("uid {}", it.uid()));
                    // The socket's file permissions guard it.
                    let caller = Caller { route: Route::Socket, rights: Rights::Control, identity };
                    connections.spawn(metergate_http::serve(
                        stream,
                        router.clone().layer(Extension(Some(caller))),
                        HEAD_BYTES,
                    ));
                }
                Err(error) => {
                    log.warn(format_args!("{SOCKET_NAME}: cannot accept a connection: {error}"));
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}

pub(crate) async fn serve_tcp(config: Http, handle: Arc<AgentHandle>) {
    let (config, router) = (Arc::new(config), router(handle.clone()));
    let places = Places([(); 3].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS))));
    let serve = |stream, peer, pending_login| {
        serve_caller(stream, peer, pending_login, router.clone(), config.clone(), places.clone())
    };
    // The places and the guests are the limit, so that a new caller is never turned away.
    let capacity = link::Capacity { connections: usize::MAX, pending_logins: MAX_CONNECTIONS };
    let report = |problem: Option<&Text>| handle.set_http_error(problem);
    link::accept_for_ever(&config.listener, || capacity, report, serve).await;
}

/// For the connections that have shown each token, by its rights.
#[derive(Clone)]
struct Places([Arc<Semaphore>; 3]);

/// Until a token has got it a place, the connection gives way to newer ones.
async fn serve_caller(
    stream: TcpStream,
    peer: SocketAddr,
    mut pending_login: PendingLogin,
    router: Router,
    config: Arc<Http>,
    Places(places): Places,
) {
    let (offer, mut offered) = mpsc::channel(1);
    let identify = move |mut request: Request| {
        let caller = caller(&request, peer, &config);
        if let Some(caller) = &caller
            && let Ok(place) = places[caller.rights as usize].clone().try_acquire_owned()
        {
            let _ = offer.try_send(place);
        }
        let config_token = config.config_token.as_ref();
        if config_token.is_some_and(|it| metergate_http::has_token(request.headers(), it)) {
            request.extensions_mut().insert(HasConfigToken);
        }
        request.extensions_mut().insert(caller);
        std::future::ready(request)
    };
    let evicted = async move {
        let place = tokio::select! {
            () = pending_login.evicted() => return,
            place = offered.recv() => place,
        };
        drop((pending_login, offered));
        let _held = place;
        std::future::pending().await
    };
    tokio::select! {
        _ = metergate_http::serve(stream, router.layer(middleware::map_request(identify)), HEAD_BYTES) => {}
        () = evicted => {}
    }
}

fn caller(request: &Request, peer: SocketAddr, config: &Http) -> Option<Caller> {
    let tokens = [
        ("control_token", config.control_token.as_ref(), Rights::Control),
        ("config_token", config.config_token.as_ref(), Rights::Write),
        ("token", Some(&config.token), Rights::Write),
        ("read_token", config.read_token.as_ref(), Rights::Read),
    ];
    let (key, _, rights) = tokens
        .into_iter()
        .find(|it| it.1.is_some_and(|token| metergate_http::has_token(request.headers(), token)))?;
    Some(Caller { route: Route::Http, rights, identity: Some(format!("{key} from {}", peer.ip())) })
}
