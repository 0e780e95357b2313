//! A request before it is framed, and what its reply must look like.

use crate::{Block, Table};

pub(crate) const EXCEPTION_FLAG: u8 = 0x80;
/// As the standard has them.
pub const REGISTER_BYTES: u8 = 2;
pub const WIDE_REGISTER_BYTES: u8 = 4;
/// The most that the reply to a read can hold.
pub const MAX_READ_BYTES: u16 = 250;

/// The function and the byte count of a reply to a read.
pub type ReadShape = (u8, u16);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub unit: u8,
    pub function: u8,
    pub address: u16,
    /// What follows the address: a count, values, or both.
    pub data: Vec<u8>,
    /// Of each register in the reply.
    pub register_bytes: u8,
}

impl Query {
    pub fn read(unit: u8, block: &Block) -> Self {
        Self {
            unit,
            function: read_function(block.start.table),
            address: block.start.offset,
            data: block.count.to_be_bytes().into(),
            register_bytes: block.register_bytes,
        }
    }

    pub fn pdu(&self) -> Vec<u8> {
        [&[self.function][..], &self.address.to_be_bytes(), &self.data].concat()
    }

    /// Of the registers or bits. `None` unless it is a read.
    pub fn read_count(&self) -> Option<u16> {
        let count = self.data[..].try_into().ok().filter(|_| (1..=4).contains(&self.function));
        count.map(u16::from_be_bytes)
    }

    pub fn read_shape(&self) -> Option<ReadShape> {
        Some((self.function, byte_count(self.function, self.read_count()?, self.register_bytes)))
    }

    /// What follows the function in a successful reply: a byte count, or the address's first byte.
    pub(crate) fn second_reply_byte(&self) -> Option<u8> {
        self.read_shape().map_or(self.address >> 8, |(_, bytes)| bytes).try_into().ok()
    }
}

impl Block {
    pub fn shape(&self) -> ReadShape {
        let function = read_function(self.start.table);
        (function, byte_count(function, self.count, self.register_bytes))
    }
}

/// From its first two bytes. `None` for a function that is never sent.
pub(crate) fn reply_pdu_length(function: u8, second_byte: u8) -> Option<usize> {
    match function {
        1..=4 => Some(2 + usize::from(second_byte)),
        0x05 | 0x06 | 0x10 => Some(5),
        0x16 => Some(7),
        EXCEPTION_FLAG.. => Some(2),
        _ => None,
    }
}

pub(crate) fn byte_count(function: u8, count: u16, register_bytes: u8) -> u16 {
    if function <= 2 { count.div_ceil(8) } else { count.saturating_mul(register_bytes.into()) }
}

fn read_function(table: Table) -> u8 {
    match table {
        Table::Coil => 1,
        Table::Discrete => 2,
        Table::Holding => 3,
        Table::Input => 4,
    }
}
