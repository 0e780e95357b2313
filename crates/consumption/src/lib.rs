//! Samples and meters in, rows of consumption out. A figure is right, or its row has a flag that
//! says why it may not be. Nothing is interpolated, and nothing is rounded.

mod balance;
mod corrections;
mod course;
mod device;
mod flag;
mod output;
mod period;
mod register;
mod rows;
mod sample;
mod series;
mod stretches;
#[cfg(test)]
mod tests;

pub use self::balance::{Balance, Balances};
pub use self::course::{Course, Finding, Seen};
pub use self::device::{
    Device, MAIN_TOTALS, Meter, Noted, STAND_IN_LIMIT_MS, TOTALS, Total, same_ratios, total_of,
};
pub use self::flag::Flag;
pub use self::output::{Format, Output};
pub use self::period::MARGIN_DAYS;
pub use self::period::{Period, StepSize, midnight, midnights_around, nearest_date};
pub use self::register::{Movement, Register};
pub use self::rows::{Row, Segment, rows};
pub use self::sample::{GREATEST_SKEW_MS, Kind, Sample};
