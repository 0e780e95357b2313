//! The records that metergate puts on Kafka, and the exact numbers in them.

mod json;
mod number;
mod record;

pub use number::{Number, ParseNumberError};
pub use record::{Body, ClockState, Event, Gap, Origin, PointNames, Reading, Record, Run, Value};
