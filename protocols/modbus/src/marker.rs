//! Reads whose replies can be told from those to a unit's other requests, without a transaction id.
//!
//! A reply shows only its function and its length, so a marker differs in one of them.

use crate::query::byte_count;
use crate::{MAX_READ_BYTES, Query, ReadShape};

/// Of each of the two kinds.
const MARKERS_OF_A_KIND: usize = 2;

#[derive(Debug, PartialEq, Eq)]
pub struct MarkerRead {
    pub query: Query,
    /// None of the other reads has its function.
    pub has_own_function: bool,
}

/// For the read `query`, where the unit is also sent reads of the `usual` shapes. A part of the
/// same read comes first, since the unit has those addresses, and pairs before single registers.
pub fn markers(query: &Query, usual: &[ReadShape]) -> Vec<MarkerRead> {
    let (Some(own), Some(asked)) = (query.read_shape(), query.read_count()) else {
        return Vec::new();
    };
    let Query { function, address, register_bytes, .. } = *query;
    let read = |function: u8, count: u16, has_own_function| MarkerRead {
        query: Query { function, data: count.to_be_bytes().into(), ..*query },
        has_own_function,
    };
    let is_free = |count: &u16| {
        let shape = (function, byte_count(function, *count, register_bytes));
        shape != own && !usual.contains(&shape) && address.checked_add(count - 1).is_some()
    };
    let step = if function <= 2 { 8 } else { 1 };
    let longest = MAX_READ_BYTES / u16::from(register_bytes);
    let mut counts = Vec::from_iter((1..=longest).map(|it| it * step).filter(is_free));
    counts.sort_by_key(|count| (*count > asked, count % 2, count.abs_diff(asked)));
    let is_unused = |other: &u8| *other != function && usual.iter().all(|it| it.0 != *other);
    let functions = [3, 4, 1, 2].into_iter().filter(is_unused).take(MARKERS_OF_A_KIND);
    let lengths = counts.into_iter().take(MARKERS_OF_A_KIND);
    (lengths.map(|count| read(function, count, false)))
        .chain(functions.map(|other| read(other, 1, true)))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn each_marker_has_a_shape_of_its_own(
            (function, address, count) in (1u8..=4, any::<u16>(), 1u8..=125),
            register_bytes in prop::sample::select(&[2u8, 4]),
            usual in prop::collection::vec((1u8..=4, 1u16..12), 0..12),
        ) {
            let query = Query { unit: 7, function, address, data: vec![0, count], register_bytes };
            let mut taken = [usual.clone(), vec![query.read_shape().unwrap()]].concat();
            for marker in markers(&query, &usual) {
                let shape = marker.query.read_shape().unwrap();
                prop_assert!(shape.1 <= MAX_READ_BYTES && !taken.contains(&shape));
                prop_assert_eq!(marker.has_own_function, taken.iter().all(|it| it.0 != shape.0));
                taken.push(shape);
            }
        }
    }
}
