//! Which identifiers make up each item.

use metergate_dlt645::Edition::{self, Y1997, Y2007};
use metergate_dlt645::{DataId, Layout};

/// Identifiers that follow one another, and can be asked for as a block.
#[derive(Clone, Copy)]
pub(super) enum Group {
    Single(u32),
    /// By its total, after which come as many tariffs as the meter has.
    Tariffs(u32),
    /// By its first, and how many there are.
    Phases(u32, u32),
    /// As `Phases`, but numbered in the last place also in 2007.
    Numbered(u32, u32),
}

use Group::{Numbered, Phases, Single, Tariffs};

const ITEMS: &[(&str, &[Group], &[Group])] = &[
    (
        "energy",
        &[
            Tariffs(0x0001_0000),
            Tariffs(0x0002_0000),
            Tariffs(0x0003_0000),
            Tariffs(0x0004_0000),
            Tariffs(0x0005_0000),
            Tariffs(0x0006_0000),
            Tariffs(0x0007_0000),
            Tariffs(0x0008_0000),
        ],
        &[Tariffs(0x9010), Tariffs(0x9020), Tariffs(0x9110), Tariffs(0x9120)],
    ),
    (
        "instant",
        &[
            Phases(0x0203_0000, 4),
            Phases(0x0204_0000, 4),
            Phases(0x0206_0000, 4),
            Phases(0x0201_0100, 3),
            Phases(0x0202_0100, 3),
            Single(0x0280_0001),
            Phases(0x0205_0000, 4),
            Single(0x0280_0002),
        ],
        &[
            Phases(0xB630, 4),
            Phases(0xB640, 4),
            Phases(0xB650, 4),
            Phases(0xB611, 3),
            Phases(0xB621, 3),
        ],
    ),
    (
        "demand",
        &[Tariffs(0x0101_0000), Tariffs(0x0102_0000)],
        &[Tariffs(0xA010), Tariffs(0xB010), Tariffs(0xA020), Tariffs(0xB020)],
    ),
    ("ratio", &[Single(0x0400_0306), Single(0x0400_0307)], &[]),
    (
        "prepaid",
        &[
            Single(0x0090_0200),
            Single(0x0090_0201),
            Single(0x0333_0201),
            Single(0x0333_0601),
            Single(0x0090_0100),
            Single(0x0090_0101),
            Single(0x0332_0601),
        ],
        &[],
    ),
    ("status", &[Numbered(0x0400_0501, 7)], &[Single(0xC020), Single(0xC021)]),
    (
        "version",
        &[
            Single(0x0400_0402),
            Single(0x0400_040B),
            Single(0x0400_040D),
            Single(0x0480_0001),
            Single(0x0480_0002),
            Single(0x0480_0003),
        ],
        &[Single(0xC032)],
    ),
];

/// For a meter that does not say how many it has.
pub(super) const USUAL_TARIFFS: u32 = 4;
pub(super) const MAX_TARIFFS: u32 = 14;

/// Empty for an item that the edition does not have.
pub(super) fn groups(item: &str, edition: Edition) -> &'static [Group] {
    let found = ITEMS.iter().find(|(name, ..)| *name == item);
    found.map_or(&[], |(_, of_2007, of_1997)| if edition == Y2007 { of_2007 } else { of_1997 })
}

/// The identifier of one point of an item.
pub(super) fn point(name: &str, edition: Edition) -> Option<DataId> {
    let groups = ITEMS.iter().flat_map(|(item, ..)| groups(item, edition));
    let mut singles = groups.flat_map(|group| group.singles(edition, MAX_TARIFFS));
    singles.find(|id| Layout::of(*id).is_some_and(|layout| layout.names() == [name]))
}

/// The one that is meant in this edition.
pub(super) fn id(edition: Edition, of_2007: u32, of_1997: u32) -> DataId {
    DataId { edition, code: if edition == Y2007 { of_2007 } else { of_1997 } }
}

impl Group {
    pub(super) fn block(self, edition: Edition) -> Option<DataId> {
        let code = match (self, edition) {
            (Single(_), _) => return None,
            (Tariffs(first) | Phases(first, _) | Numbered(first, _), Y1997) => first | 0xF,
            (Tariffs(first) | Phases(first, _), Y2007) => first | 0xFF00,
            (Numbered(first, _), Y2007) => first | 0xFF,
        };
        Some(DataId { edition, code })
    }

    pub(super) fn singles(self, edition: Edition, tariffs: u32) -> impl Iterator<Item = DataId> {
        let stride = if edition == Y2007 { 0x100 } else { 1 };
        let (first, count, stride) = match self {
            Single(code) => (code, 1, 0),
            Tariffs(total) => (total, 1 + tariffs, stride),
            Phases(first, count) => (first, count, stride),
            Numbered(first, count) => (first, count, 1),
        };
        (0..count).map(move |place| DataId { edition, code: first + place * stride })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_holds_what_its_singles_do() {
        for edition in [Y2007, Y1997] {
            for group in ITEMS.iter().flat_map(|(item, ..)| groups(item, edition)) {
                let names = |id| Layout::of(id).unwrap().names().to_vec();
                let singles: Vec<_> = group.singles(edition, MAX_TARIFFS).flat_map(names).collect();
                assert!(
                    group.block(edition).is_none_or(|block| names(block).starts_with(&singles))
                );
            }
        }
    }
}
