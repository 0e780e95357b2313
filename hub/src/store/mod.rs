//! Where history goes.

mod influx;
mod lines;

use serde::Serialize;

pub(crate) use self::influx::Influx;
use crate::message::{Event, Gap, Head};
use crate::normalise::Point;

pub(crate) const GAPS_PER_GATEWAY: usize = 100;

/// Writing a row again must change nothing. A sample is the same row if its tenant, device, point,
/// time and value are; an event or a gap, if its identity is.
pub(crate) trait Store: Send + Sync {
    /// After an error, any of the rows may be stored.
    fn write(&self, rows: &[Row<'_>]) -> Result<(), WriteError>;

    /// Each gateway's latest.
    fn gaps(&self) -> anyhow::Result<Vec<DeclaredGap>>;

    /// Whether a write would be taken. It stores nothing.
    fn check(&self) -> anyhow::Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    Sample(&'a Head, &'a Point),
    Event(&'a Head, &'a Event),
    Gap(&'a Head, &'a Gap),
}

pub(crate) enum WriteError {
    /// At least one of the rows will never be taken.
    Refused(String),
    /// Anything else, and anything in doubt.
    Unavailable(anyhow::Error),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeclaredGap {
    #[serde(skip)]
    pub(crate) tenant_id: String,
    #[serde(skip)]
    pub(crate) gateway_id: String,
    pub(crate) source_ts: i64,
    pub(crate) run_id: String,
    pub(crate) seq: i64,
    #[serde(flatten)]
    pub(crate) gap: Gap,
}

impl DeclaredGap {
    pub(crate) fn new(head: Head, gap: Gap) -> Self {
        let Head { tenant_id, gateway_id, source_ts, run_id, seq, .. } = head;
        Self { tenant_id, gateway_id, source_ts, run_id, seq, gap }
    }
}
