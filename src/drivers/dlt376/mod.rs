//! DL/T 376.1: terminals are polled, and also report unasked.
//!
//! A connection's task answers whatever the terminal starts, so confirms never wait behind a
//! poll. The terminal's actor sends its requests through the [`TerminalChannel`].

mod archive;
mod archive_commands;
mod archive_diff;
mod archive_reader;
mod cjt188_meters;
mod concentrator;
mod config;
mod connection;
mod control;
mod decode;
mod dropped;
mod entry;
mod events;
mod forward;
mod history;
mod items;
mod numbers;
mod record_builder;
mod reports;
mod requester;
mod rings;
mod scan;
mod search;
pub(super) mod simulator;
mod terminal_channel;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use metergate_core::driver_context::DriverContext;
use metergate_core::link::{self, Arrival, Callee, Tap};
use metergate_core::protocol::Launcher;
use metergate_core::settings::Endpoint;
use metergate_core::terminal::Reach;
use metergate_dlt376::{Frame, TerminalAddress};
use metergate_support::Throttle;
use metergate_text::Text;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use self::concentrator::Concentrator;
use self::config::{Dlt376Link, Dlt376Options};
pub(super) use self::entry::PROTOCOL;
use self::requester::Requester;
use self::terminal_channel::TerminalChannel;
use super::dial_in::Attached;

const REOPEN_PAUSE: Duration = Duration::from_secs(1);

/// What the connections of one link share.
struct LinkState {
    name: String,
    context: DriverContext,
    options: Dlt376Options,
    /// A reload replaces some of them under the open connections.
    channels: Mutex<HashMap<TerminalAddress, Arc<TerminalChannel>>>,
    tap: Tap,
    log: Mutex<Throttle>,
}

fn start(link: Dlt376Link, launcher: &mut Launcher<'_>) {
    let (Dlt376Link { line, options, terminals, .. }, context, name) =
        (link, launcher.context, launcher.name);
    let reach = if matches!(line, Endpoint::Dtu(_)) { Reach::DialsIn } else { Reach::Polled };
    let board = launcher.shared(|| LinkState {
        name: name.to_owned(),
        context: context.clone(),
        options,
        channels: Mutex::default(),
        tap: context.taps.of(name),
        log: Mutex::default(),
    });
    let configured: HashSet<_> = terminals.iter().map(|terminal| terminal.address).collect();
    let removed =
        Vec::from_iter(board.channels.lock().extract_if(|it, _| !configured.contains(it)));
    removed.iter().for_each(|(_, channel)| channel.hand_over(None));
    let shared_line = (reach == Reach::Polled).then(Arc::default);
    for terminal in terminals {
        let Some(shadow) = launcher.new_shadow(terminal.address, reach, terminal.devices()) else {
            continue;
        };
        let channel =
            Arc::new(TerminalChannel::new(terminal, options, shadow.clone(), context.clone()));
        let replaced = board.channels.lock().insert(channel.terminal.address, channel.clone());
        replaced.inspect(|old| old.hand_over(Some(&channel)));
        let shared_line = shared_line.clone();
        launcher.terminal(shadow, channel.clone(), move || {
            Concentrator::new(Requester::new(channel.clone(), shared_line.clone()))
        });
    }
    if let Some(part) = launcher.link_part() {
        match line {
            Endpoint::Dtu(dtu) => part.tasks.spawn(context.ports.answer(dtu.listener, board)),
            endpoint => part.tasks.spawn(board.keep_open(endpoint)),
        };
    }
}

impl Callee for LinkState {
    fn recognises(&self, bytes: &[u8]) -> bool {
        Frame::starts(bytes)
    }

    fn terminal_count(&self) -> usize {
        self.channels.lock().len()
    }

    fn cannot_listen(&self, problem: &Text) {
        self.all_channels().iter().for_each(|it| it.shadow.lost(problem.clone()));
    }

    fn serve(self: Arc<Self>, stream: TcpStream, arrival: Arrival) -> BoxFuture<'static, ()> {
        Box::pin(connection::serve(self, Box::new(stream), Some(arrival)))
    }
}

impl LinkState {
    fn channel(&self, address: TerminalAddress) -> Option<Arc<TerminalChannel>> {
        self.channels.lock().get(&address).cloned()
    }

    fn all_channels(&self) -> Vec<Arc<TerminalChannel>> {
        self.channels.lock().values().cloned().collect()
    }

    async fn keep_open(self: Arc<Self>, endpoint: Endpoint) {
        loop {
            match link::open(&endpoint, self.options.timeout).await {
                // In a task of its own, so that a panic ends this connection and no more.
                Ok(stream) => {
                    let mut task = tokio::task::JoinSet::new();
                    task.spawn(connection::serve(self.clone(), stream, None));
                    task.join_next().await;
                }
                Err(error) => {
                    self.all_channels().iter().for_each(|channel| channel.is_down(Text::of(&error)))
                }
            }
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
    }
}
