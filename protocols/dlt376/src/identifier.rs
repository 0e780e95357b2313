use std::fmt;

/// The highest measuring point.
pub const MAX_PN: u16 = 2040;
/// The standard's items end at F248.
const MAX_ITEM_GROUP: u8 = 30;

/// DA1 DA2 DT1 DT2: a set of measuring points (pn) and a set of items (Fn).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identifier(pub [u8; 4]);

impl Identifier {
    /// `pn` 0 is the terminal itself. `item` counts from 1.
    pub fn single(pn: u16, item: u16) -> Self {
        let [point_mask, point_group] = match pn.checked_sub(1) {
            Some(index) => [1 << (index % 8), (index / 8 + 1) as u8],
            None => [0, 0],
        };
        Self([point_mask, point_group, 1 << ((item - 1) % 8), ((item - 1) / 8) as u8])
    }

    /// Each `(pn, item)`, in the order of their units. Empty if the identifier is malformed.
    pub fn pairs(self) -> Vec<(u16, u16)> {
        let [point_mask, point_group, item_mask, item_group] = self.0;
        let points = match point_group.checked_sub(1) {
            Some(group) => members(point_mask, group).collect(),
            None if point_mask == 0 => vec![0],
            None => Vec::new(),
        };
        points
            .into_iter()
            .flat_map(|pn| members(item_mask, item_group).map(move |item| (pn, item)))
            .collect()
    }

    /// Whether these four bytes look like an identifier rather than like more of the unit before.
    pub(crate) fn could_follow(self, previous: Self) -> bool {
        let [point_mask, _, _, item_group] = self.0;
        !self.pairs().is_empty()
            && item_group <= MAX_ITEM_GROUP
            && (point_mask.count_ones() <= 1 || self.0[..2] == previous.0[..2])
    }
}

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> =
            self.pairs().iter().map(|(pn, item)| format!("p{pn} F{item}")).collect();
        formatter.write_str(&pairs.join(", "))
    }
}

fn members(mask: u8, group: u8) -> impl Iterator<Item = u16> {
    (0..8).filter(move |bit| mask >> bit & 1 == 1).map(move |bit| u16::from(group) * 8 + bit + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_count_groups_from_one_and_items_from_zero() {
        assert_eq!(Identifier::single(9, 25).0, [0x01, 0x02, 0x01, 0x03]);
        assert_eq!(Identifier::single(2040, 1).0, [0x80, 0xFF, 0x01, 0x00]);
        for pn in 0..=MAX_PN {
            assert_eq!(Identifier::single(pn, pn % 248 + 1).pairs(), [(pn, pn % 248 + 1)]);
        }
    }

    #[test]
    fn units_go_by_point_and_then_by_item() {
        assert_eq!(
            Identifier([0x05, 0x01, 0x05, 0x10]).pairs(),
            [(1, 129), (1, 131), (3, 129), (3, 131)]
        );
        assert_eq!(Identifier([0xFF, 0x00, 0x01, 0x10]).pairs(), []);
    }
}
