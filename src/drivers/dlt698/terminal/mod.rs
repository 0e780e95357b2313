//! Terminals, and meters with a modem, that dial in.
//!
//! A connection's task answers whatever the terminal starts, so confirms never wait behind a poll. The
//! terminal's actor sends its requests through the [`Channel`].

mod actor;
mod archive;
mod channel;
mod collected;
mod connection;
mod reports;
mod requester;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{Arrival, Callee, Tap};
use metergate_core::protocol::Launcher;
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Reach;
use metergate_dlt698::{Address, Frame};
use metergate_support::Throttle;
use metergate_text::Text;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use self::actor::Actor;
pub(super) use self::archive::{scan, stanza};
use self::channel::Channel;
use super::config::Dlt698Link;

/// What the connections of one link share.
struct LinkState {
    name: String,
    context: DriverContext,
    /// A reload replaces some of them under the open connections.
    channels: Mutex<HashMap<Address, Arc<Channel>>>,
    tap: Tap,
    log: Mutex<Throttle>,
}

pub(super) fn start(link: Dlt698Link, launcher: &mut Launcher<'_>) {
    let (context, name) = (launcher.context, launcher.name);
    let state = launcher.shared(|| LinkState {
        name: name.to_owned(),
        context: context.clone(),
        channels: Mutex::default(),
        tap: context.taps.of(name),
        log: Mutex::default(),
    });
    let configured: HashSet<_> = link.servers.iter().map(|it| it.address).collect();
    let removed =
        Vec::from_iter(state.channels.lock().extract_if(|it, _| !configured.contains(it)));
    removed.iter().for_each(|(_, channel)| channel.hand_over(None));
    for server in link.servers {
        let Some(shadow) = launcher.new_shadow(server.address, Reach::DialsIn, server.devices())
        else {
            continue;
        };
        let channel = Arc::new(Channel::new(server, link.options, shadow.clone(), context.clone()));
        let replaced = state.channels.lock().insert(channel.server.address, channel.clone());
        replaced.inspect(|old| old.hand_over(Some(&channel)));
        launcher.terminal(shadow, channel.clone(), move || Actor::new(channel.clone()));
    }
    if let (Endpoint::Dtu(dtu), Some(part)) = (link.line, launcher.link_part()) {
        part.tasks.spawn(context.ports.answer(dtu.listener, state));
    }
}

impl LinkState {
    fn channel(&self, address: Address) -> Option<Arc<Channel>> {
        self.channels.lock().get(&address.padded()).cloned()
    }
}

impl Callee for LinkState {
    fn recognises(&self, bytes: &[u8]) -> bool {
        Frame::starts_from_a_server(bytes)
    }

    fn terminal_count(&self) -> usize {
        self.channels.lock().len()
    }

    fn cannot_listen(&self, problem: &Text) {
        self.channels.lock().values().for_each(|it| it.shadow.lost(problem.clone()));
    }

    fn serve(self: Arc<Self>, stream: TcpStream, arrival: Arrival) -> BoxFuture<'static, ()> {
        Box::pin(connection::Connection::new(self, stream, arrival).serve())
    }
}
