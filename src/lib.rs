//! The metergate agent. This library is internal: its only public item is the binary's entry.

mod agent;
mod api;
mod audit;
mod cli;
mod config;
mod doctor;
mod drivers;
mod files;
mod fleet;
mod heap;
mod kafka;
mod ledger;

mod libc_wraps;
mod report;
mod scan;
mod socket;
mod systemd;
mod trace;
mod updates;
mod uploader;

#[doc(hidden)]
pub use cli::main;
