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
mod language;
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

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases, ..Default::default() }
}
