//! The records that metergate puts on Kafka, the commands that it takes, and the exact numbers in them.

mod action;
pub mod chain;
mod command;
mod control;
mod day_table;
pub mod encoding;
pub mod gateway;
mod json;
mod number;
mod order;
pub mod points;
mod record;
mod step;
pub mod units;
mod values;
mod wording;

pub use self::wording::{Amount, Amounts, Translation};
pub use action::{Action, Downlink, MAX_ITEMS, Rights, Verb, is_id};
pub use command::{Answer, Cancellation, Command, CommandState, ItemResult, Progress, Retry};
pub use control::{ArchiveOrder, Control, RelayOrder, ValveOrder};
pub use day_table::DayTable;
pub use json::SCHEMA_VERSION;
pub use number::{Number, ParseNumberError};
pub use order::{CountError, Order, Selection};
pub use record::{Body, ClockState, Event, Gap, Origin, PointNames, Reading, Record, Run, Value};
pub use step::{Change, Step};
pub use values::Values;
