//! The platform side of metergate. This library is internal: `docs/guide/hub.md` has what stays.

mod billing;
mod catalog;
mod cli;
mod closings;
mod commands;
mod config;
mod directory;
mod dlq;
mod failures;
mod fleet;
mod history;
mod http;
mod http_client;
mod kafka;
mod message;
mod metrics;
mod normalise;
mod parts;
mod postgres;
mod realtime;
mod record;
mod redis;
mod refusal;
mod seqs;
mod service;
mod stop;
mod store;
mod upkeep;
mod webhook;

pub use cli::main;

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// The catalog and the store make their caller wait.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(call).await?
}
