//! What a journal is opened with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::GIB;
use metergate_telemetry::Origin;

/// The gateway whose records the journal holds.
#[derive(Clone)]
pub struct Owner {
    pub id: String,
    pub tenant: String,
    pub data_dir: PathBuf,
    pub trust_clock: bool,
}

impl Owner {
    /// Of the records about the gateway itself.
    pub fn origin(&self) -> Arc<Origin> {
        Arc::new(Origin { device_id: self.id.clone(), ..Origin::default() })
    }
}

#[derive(Clone, Copy)]
pub struct Options {
    pub max_size: u64,
    pub commit_interval: Duration,
    pub when_full: WhenFull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    DropOldest,
    Stop,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_size: GIB,
            commit_interval: Duration::from_secs(1),
            when_full: WhenFull::DropOldest,
        }
    }
}
