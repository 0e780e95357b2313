//! Reads whose RTU replies can be told from those to a unit's other requests.
//!
//! A reply shows only its function and its length, so a marker differs in one of them.

use crate::rtu::CRC;
use crate::{Block, Table};

const MAX_REGISTERS: u16 = 125;
/// Of each of the two kinds.
const MARKERS_OF_A_KIND: usize = 2;

/// The function and the byte count of a reply to a read.
pub type ReadShape = (u8, u16);

#[derive(Debug, PartialEq, Eq)]
pub struct MarkerRead {
    pub frame: Vec<u8>,
    /// None of the other reads has its function.
    pub has_own_function: bool,
}

impl Block {
    pub fn shape(&self) -> ReadShape {
        let function = match self.start.table {
            Table::Coil => 1,
            Table::Discrete => 2,
            Table::Holding => 3,
            Table::Input => 4,
        };
        (function, byte_count(function, self.count))
    }
}

/// `None` unless `request` is the frame of a read.
pub fn read_shape(request: &[u8]) -> Option<ReadShape> {
    let &[_, function @ 1..=4, _, _, high, low, _, _] = request else { return None };
    Some((function, byte_count(function, u16::from_be_bytes([high, low]))))
}

/// For the read `request`, where the unit is also sent reads of the `usual` shapes. A part of the
/// same read comes first, since the unit has those addresses, and pairs before single registers.
pub fn markers(request: &[u8], usual: &[ReadShape]) -> Vec<MarkerRead> {
    let (Some(own), &[unit, function, high, low, count_high, count_low, ..]) =
        (read_shape(request), request)
    else {
        return Vec::new();
    };
    let (start, asked) =
        (u16::from_be_bytes([high, low]), u16::from_be_bytes([count_high, count_low]));
    let read = |function: u8, count: u16, has_own_function| {
        let body = [[unit, function], [high, low], count.to_be_bytes()].concat();
        let frame = [&body[..], &CRC.checksum(&body).to_le_bytes()].concat();
        MarkerRead { frame, has_own_function }
    };
    let is_free = |count: &u16| {
        let shape = (function, byte_count(function, *count));
        shape != own && !usual.contains(&shape) && start.checked_add(count - 1).is_some()
    };
    let step = if function <= 2 { 8 } else { 1 };
    let mut counts = Vec::from_iter((1..=MAX_REGISTERS).map(|it| it * step).filter(is_free));
    counts.sort_by_key(|count| (*count > asked, count % 2, count.abs_diff(asked)));
    let is_unused = |other: &u8| *other != function && usual.iter().all(|it| it.0 != *other);
    let functions = [3, 4, 1, 2].into_iter().filter(is_unused).take(MARKERS_OF_A_KIND);
    let lengths = counts.into_iter().take(MARKERS_OF_A_KIND);
    (lengths.map(|count| read(function, count, false)))
        .chain(functions.map(|other| read(other, 1, true)))
        .collect()
}

fn byte_count(function: u8, count: u16) -> u16 {
    if function <= 2 { count.div_ceil(8) } else { count.saturating_mul(2) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn each_marker_has_a_shape_of_its_own(
            (function, start, count) in (1u8..=4, any::<u16>(), 1u8..=125),
            usual in prop::collection::vec((1u8..=4, 1u16..12), 0..12),
        ) {
            let request = [[7, function], start.to_be_bytes(), [0, count], [0, 0]].concat();
            let mut taken = [usual.clone(), vec![read_shape(&request).unwrap()]].concat();
            for marker in markers(&request, &usual) {
                let shape = read_shape(&marker.frame).unwrap();
                prop_assert!(crate::Frame::decode(&marker.frame).is_ok() && !taken.contains(&shape));
                prop_assert_eq!(marker.has_own_function, taken.iter().all(|it| it.0 != shape.0));
                taken.push(shape);
            }
        }
    }
}
