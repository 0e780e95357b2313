//! Plumbing that the agent and the hub share.

mod throttle;

pub use throttle::Throttle;
