use metergate_telemetry::Number;

/// A device's clock that is further than this from a synced one dates nothing well.
pub const GREATEST_SKEW_MS: u64 = 15 * 60_000;

/// The cumulative points of one record.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub kind: Kind,
    pub source_ts: i64,
    pub read_ts: Option<i64>,
    pub meter_id: Option<String>,
    /// CT, then PT.
    pub ratios: [Option<Number>; 2],
    pub is_assumed: bool,
    /// The clock that dated it was unsynced, or far from a synced one.
    pub has_doubtful_time: bool,
    /// Under the names of the live points.
    pub values: Vec<(String, Number)>,
}

/// A freeze has the midnight that it closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    DayEnd(i64),
    MonthEnd(i64),
    Poll,
}

impl Sample {
    pub fn closes(&self) -> Option<i64> {
        match self.kind {
            Kind::DayEnd(midnight) | Kind::MonthEnd(midnight) => Some(midnight),
            Kind::Poll => None,
        }
    }

    pub fn value(&self, point: &str) -> Option<Number> {
        self.values.iter().find(|it| it.0 == point).map(|it| it.1)
    }

    pub(crate) fn at(&self) -> i64 {
        self.closes().unwrap_or(self.source_ts)
    }
}
