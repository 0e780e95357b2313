//! The metergate agent. This library is internal: its only public item is the binary's entry.

mod agent;
mod api;
mod audit;
mod cli;
mod config;
mod doctor;
mod drivers;
mod fleet;
mod heap;
mod kafka;
mod ledger;

mod libc_wraps;
mod scan;
mod socket;
mod systemd;
mod updates;
mod uploader;

#[doc(hidden)]
pub use cli::main;
