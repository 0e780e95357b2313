//! Modbus addresses, values, read plans and framing. No I/O and no clock.

mod frame;
mod framing;
mod join;
mod marker;
mod plan;
mod point;
mod query;
mod register;
mod scanner;
mod write;

use metergate_text::Text;

pub use frame::{Content, Frame, FrameError};
pub use framing::Framing;
pub use join::{Join, SafeRanges, cheapest};
pub use marker::{MarkerRead, markers};
pub use plan::{Block, Limits, plan};
pub use point::{Chars, Decoded, Kind, NoValue, Order, Point};
pub use query::{MAX_READ_BYTES, Query, REGISTER_BYTES, ReadShape, WIDE_REGISTER_BYTES};
pub use register::{Register, Table};
pub use scanner::{Dialect, Mismatch, ReplyScanner};
pub use write::{Write, WriteError};

/// Why a piece of notation was refused, phrased to follow the quoted text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotationError(Text);
