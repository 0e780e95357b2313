//! Plumbing that the agent and the hub share.

pub mod clock;
pub mod config_file;
mod notice;
mod throttle;

pub use notice::{Notice, NoticeStatus};
pub use throttle::Throttle;
