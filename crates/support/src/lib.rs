//! Plumbing that the agent and the hub share.

pub mod clock;
mod throttle;

pub use throttle::Throttle;
