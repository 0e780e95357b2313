//! The metergate agent. This library is internal: its only public item is the binary's entry.

mod agent;
mod api;
mod audit;
#[cfg(test)]
mod chance;
mod cli;
mod command;
mod config;
mod doctor;
mod driver_context;
mod drivers;
mod heap;
mod kafka;

mod libc_wraps;
mod link;
mod points;
mod protocol;
mod scan;
mod settings;
mod shapes;
mod socket;
mod status;
mod terminal;
#[cfg(test)]
mod test_site;
mod uploader;

#[doc(hidden)]
pub use cli::main;
