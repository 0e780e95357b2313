//! Plumbing that the agent and the hub share.

pub mod clock;
pub mod config_file;
mod throttle;

pub use throttle::Throttle;
