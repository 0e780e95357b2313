//! A line that delays replies without bound, loses, doubles and splits them, and keeps them through
//! the agent's restarts. It runs in virtual time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Lines;
use crate::chance::Chance;
use crate::settings::{Dtu, Endpoint, Listener};

pub const TIMEOUT: Duration = Duration::from_secs(1);
const BAD_RUNS: usize = 6;
/// After the line has mended, and its backlog has drained.
const POLLS_TO_RESUME: usize = 4;

/// A protocol's two ends.
pub trait Peers {
    type Master;

    /// `number` counts the requests.
    fn answer(&self, request: &[u8], number: u64) -> Vec<u8>;

    /// As at a start of the agent.
    fn start(&self, lines: &Lines, endpoint: &Endpoint) -> Self::Master;

    /// Polls each device once. No value may be from a request before number `first`.
    fn poll(&self, master: &mut Self::Master, first: u64) -> impl Future<Output = Polled>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Polled {
    Whole,
    Partly,
    Wrong,
}

struct Network {
    chance: Chance,
    is_bad: bool,
    requests: u64,
    /// In order. One without a time is held until the next request.
    replies: VecDeque<(Option<Instant>, Vec<u8>)>,
}

impl Network {
    fn carry(&mut self, reply: Vec<u8>) {
        let (now, chance) = (Instant::now(), &mut self.chance);
        if let Some((held, _)) = self.replies.iter_mut().find(|(due, _)| due.is_none()) {
            *held = Some(now + chance.millis(200));
        }
        let last = self.replies.iter().filter_map(|(due, _)| *due).max().unwrap_or(now).max(now);
        let fate = if self.is_bad { chance.below(40) } else { u64::MAX };
        let due =
            last + chance.millis(if last > now { 1200 } else { 100 }) + Duration::from_millis(10);
        match fate {
            0..=1 => {}
            2 => self.replies.push_back((Some(due + chance.millis(5_000)), reply)),
            3 => {
                let longest = 2000 << chance.below(9);
                self.replies.push_back((Some(due + chance.millis(longest)), reply));
            }
            4..=5 => self.replies.push_back((None, reply)),
            6..=7 => {
                let again = due + chance.millis(3_000) / (1 + chance.below(100) as u32);
                self.replies.extend([(Some(due), reply.clone()), (Some(again), reply)]);
            }
            8..=12 => {
                let (head, tail) =
                    reply.split_at(1 + chance.below(reply.len() as u64 - 1) as usize);
                let rest = due + chance.millis(3_000) / (1 + chance.below(30) as u32);
                self.replies.extend([(Some(due), head.to_vec()), (Some(rest), tail.to_vec())]);
            }
            _ => self.replies.push_back((Some(due), reply)),
        }
    }
}

async fn serve(network: &Mutex<Network>, peers: &impl Peers, mut stream: DuplexStream) {
    let mut request = [0; 256];
    loop {
        let due = network.lock().replies.front().and_then(|(due, _)| *due);
        tokio::select! {
            biased;
            length = stream.read(&mut request) => {
                let mut network = network.lock();
                network.requests += 1;
                let reply = peers.answer(&request[..length.unwrap()], network.requests);
                network.carry(reply);
            }
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                let (_, bytes) = network.lock().replies.pop_front().unwrap();
                stream.write_all(&bytes).await.unwrap();
            }
            // A held reply may have been let go.
            () = sleep(TIMEOUT) => {}
        }
    }
}

/// Tells whether a value was wrong. Unless one was, polling must resume, and then cost `requests`.
pub async fn gives_a_wrong_value(peers: &impl Peers, seed: u64, requests: u64) -> bool {
    let (chance, replies) = (Chance::new(seed), VecDeque::new());
    let network = Mutex::new(Network { chance, is_bad: true, requests: 0, replies });
    let listener = Listener::unbound();
    let endpoint = Endpoint::Dtu(Dtu { listener, registration: Vec::new(), heartbeat: Vec::new() });
    let count = || network.lock().requests;
    for run in 1..=BAD_RUNS {
        let lines = Lines::new(Arc::default());
        let mut master = peers.start(&lines, &endpoint);
        let life = Duration::from_secs(2 << network.lock().chance.below(7));
        let live = async {
            let poll_until_wrong = async {
                while peers.poll(&mut master, count() + 1).await != Polled::Wrong {
                    let pause = network.lock().chance.millis(3000);
                    sleep(pause).await;
                }
            };
            if timeout(life, poll_until_wrong).await.is_ok() {
                return true;
            } else if run < BAD_RUNS {
                return false;
            }
            network.lock().is_bad = false;
            network
                .lock()
                .replies
                .iter_mut()
                .for_each(|(due, _)| _ = due.get_or_insert(Instant::now()));
            while !network.lock().replies.is_empty() {
                sleep(TIMEOUT).await;
            }
            let mut polls = Vec::new();
            for _ in 0..=POLLS_TO_RESUME {
                let before = count();
                polls.push((peers.poll(&mut master, before + 1).await, count() - before));
            }
            let is_wrong = polls.iter().any(|it| it.0 == Polled::Wrong);
            assert!(
                is_wrong || polls.ends_with(&[(Polled::Whole, requests)]),
                "seed {seed}: {polls:?}"
            );
            is_wrong
        };
        tokio::select! {
            biased;
            () = serve(&network, peers, lines.dial(&endpoint)) => unreachable!(),
            is_wrong = live => if is_wrong {
                return true;
            },
        }
    }
    false
}
