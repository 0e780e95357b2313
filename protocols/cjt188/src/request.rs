//! Everything that this crate can ask of a meter. Nothing here writes a register, a price or a key.

use std::ops::Deref;

use metergate_telemetry::ValveOrder;

use crate::{Address, ByteOrder, DataId, Frame};

const OPEN: u8 = 0x55;
const CLOSE: u8 = 0x99;

/// How a meter is to be spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Station {
    pub type_code: u8,
    pub address: Address,
    pub order: ByteOrder,
    pub wake_up_bytes: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request<const CHANGES: bool> {
    frame: Frame,
    wake_up_bytes: u8,
}

/// It changes nothing, and so may be sent again.
pub type Read = Request<false>;
pub type Change = Request<true>;

impl Read {
    pub fn new(to: Station, id: DataId, serial: u8) -> Self {
        let control = if id == DataId::ADDRESS { Frame::READ_ADDRESS } else { Frame::READ };
        Self::build(to, control, id, &[serial])
    }

    #[must_use]
    pub fn with_serial(&self, serial: u8) -> Self {
        let mut read = self.clone();
        read.frame.data[2] = serial;
        read
    }
}

impl Change {
    pub fn valve(to: Station, order: ValveOrder, serial: u8) -> Self {
        let code = if order == ValveOrder::Open { OPEN } else { CLOSE };
        Self::build(to, Frame::WRITE, DataId::VALVE, &[serial, code])
    }
}

/// `None` for a maker's own code.
pub fn valve_order(code: u8) -> Option<ValveOrder> {
    match code {
        OPEN => Some(ValveOrder::Open),
        CLOSE => Some(ValveOrder::Close),
        _ => None,
    }
}

impl<const CHANGES: bool> Request<CHANGES> {
    fn build(to: Station, control: u8, id: DataId, rest: &[u8]) -> Self {
        let Station { type_code, address, order, wake_up_bytes } = to;
        let data = [&id.to_wire(order), rest].concat();
        Self { frame: Frame { type_code, address, control, data }, wake_up_bytes }
    }

    /// With its wake-up bytes.
    pub fn bytes(&self) -> Vec<u8> {
        self.frame.encode(self.wake_up_bytes)
    }
}

impl<const CHANGES: bool> Deref for Request<CHANGES> {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        &self.frame
    }
}
