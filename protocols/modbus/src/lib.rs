//! Modbus addresses, values, read plans and RTU reply framing. No I/O and no clock.

mod frame;
mod marker;
mod plan;
mod point;
mod register;
mod rtu;
mod write;

use metergate_text::Text;

pub use frame::{Content, Frame, FrameError};
pub use marker::{MarkerRead, ReadShape, markers, read_shape};
pub use plan::{Block, Limits, plan};
pub use point::{Chars, Decoded, Kind, NoValue, Order, Point};
pub use register::{Register, Table};
pub use rtu::ReplyScanner;
pub use write::{Write, WriteError};

/// Why a piece of notation was refused, phrased to follow the quoted text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotationError(Text);
