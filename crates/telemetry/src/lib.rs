//! The records that metergate puts on Kafka, the commands that it takes, and the exact numbers in them.

mod action;
pub mod chain;
mod command;
pub mod encoding;
mod json;
mod number;
pub mod points;
mod record;
pub mod units;
mod values;

pub use action::{Action, Change, Downlink, MAX_ITEMS, Policy, Step, Verb, is_id};
pub use command::{Answer, Command, CommandState, ItemResult};
pub use json::SCHEMA_VERSION;
pub use number::{Number, ParseNumberError};
pub use record::{Body, ClockState, Event, Gap, Origin, PointNames, Reading, Record, Run, Value};
pub use values::Values;
