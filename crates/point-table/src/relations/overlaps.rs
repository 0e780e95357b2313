//! Two rows that claim one register. Either may be the wrong one, so both are refused.

use std::collections::BTreeMap;

use metergate_modbus::{Kind, Register};
use metergate_text::text;

use crate::profile::Point;
use crate::row::Draft;
use crate::titles::Column;

pub(super) fn refuse(drafts: &mut [Draft]) {
    let (mut owners, mut clashes) = (BTreeMap::new(), BTreeMap::new());
    let points = Vec::from_iter(
        drafts.iter().enumerate().filter_map(|(at, it)| Some((at, it.point.as_ref()?))),
    );
    // Strings come last, since one that runs into a number has the wrong length.
    let is_text = |point: &Point| matches!(point.kind, Kind::Text { .. });
    for texts in [false, true] {
        // A register is often listed whole, and again by its bits.
        let whole =
            points.iter().filter(|(_, it)| it.bits.is_none() && !matches!(it.kind, Kind::Bit(_)));
        for &(at, point) in whole.filter(|(_, it)| is_text(it) == texts) {
            for step in 0..point.kind.width() {
                let register = Register {
                    offset: point.register.offset.saturating_add(step),
                    ..point.register
                };
                let (owner, is_owner_text) = *owners.entry(register).or_insert((at, texts));
                if owner != at {
                    clashes.entry(at).or_insert((owner, register));
                    if is_owner_text == texts {
                        clashes.entry(owner).or_insert((at, register));
                    }
                }
            }
        }
    }
    for (at, (other, register)) in clashes {
        let why = text!(
            "overlaps row {other} at {register}: correct the register, the type or the function, or give --allow-overlaps if both are meant",
            "与第 {other} 行在 {register} 处重叠：请改正地址、数据类型或功能码；如果确实如此，请加 --allow-overlaps",
            other = drafts[other].line.number
        );
        drafts[at].refuse(Column::Register, why);
    }
}
