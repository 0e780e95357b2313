//! Cells that are valid alone, but not with the rest of their row.

use metergate_modbus::{Kind, Register};
use metergate_telemetry::Number;
use metergate_text::text;

use super::RowReader;
use crate::header::Column;
use crate::notation;
use crate::profile::Point;
use crate::register::Located;
use crate::scale::ONE;

impl RowReader<'_> {
    pub(super) fn check_extent(&mut self, located: &Located, kind: Kind) {
        let (width, name) = (kind.width(), notation::kind_name(kind));
        let why = if located.span.is_some_and(|span| span != i32::from(width)) {
            text!(
                "is not the {width} register(s) that {name} takes: correct the range or the type",
                "与 {name} 所占的 {width} 个寄存器不符：请改正地址范围或数据类型"
            )
        } else if located.register.offset.checked_add(width - 1).is_none() {
            text!(
                "leaves no room for the {width} registers of {name}: correct the register or the type",
                "之后放不下 {name} 的 {width} 个寄存器：请改正地址或数据类型"
            )
        } else {
            return;
        };
        self.refuse(Column::Register, &why);
    }

    pub(super) fn check_fit(&mut self, point: &Point) {
        let name = notation::kind_name(point.kind);
        let scale_column = self.text(Column::Scale).map_or(Column::Unit, |_| Column::Scale);
        let is_text = matches!(point.kind, Kind::Text { .. });
        for (column, misfit) in [
            (scale_column, !point.kind.is_numeric() && point.scale != ONE),
            (Column::ValueOffset, !point.kind.is_numeric() && point.offset.is_some()),
            (Column::Order, is_text && point.order.reverses_words()),
        ] {
            if misfit {
                let why = text!(
                    "does not apply to the type {name}: empty this cell, or change the type",
                    "不适用于 {name} 类型：请清空此单元格，或修改数据类型"
                );
                self.refuse(column, &why);
            }
        }
    }

    /// Ignoring a gain of 10 or an offset of -40 would give values that look right and are not.
    pub(super) fn check_unclear_columns(&mut self, register: Register) {
        let marks = self.layout.marks;
        let matters = |column, harmless: &[i128]| {
            let number = self.text(column).and_then(|text| marks.number(text).ok());
            let is = |it: &i128| number == Some(Number::integer(*it).normalized());
            self.text(column).is_some_and(|text| text.contains(|it: char| it.is_ascii_digit()))
                && !harmless.iter().any(is)
        };
        let (scale, offset) = (
            matters(Column::UnclearScale, &[0]),
            matters(Column::UnclearOffset, &[0, register.offset.into()]),
        );
        if scale {
            let why = text!(
                "may multiply, divide or count decimals: title the column \"scale\" and give what the raw value is multiplied by (0.1 to divide by 10), or delete the column",
                "可能是乘数、除数或小数位数：请把列名改为“系数”并填写原始值要乘的数（除以 10 写 0.1），或删除此列"
            );
            self.refuse(Column::UnclearScale, &why);
        }
        if offset {
            let why = text!(
                "may belong to the value or to the address: title the column \"value offset\" if it is added after scaling, or delete the column",
                "可能是数值偏移，也可能是地址偏移：如果是乘系数后再加上的数，请把列名改为“数值偏移”，否则请删除此列"
            );
            self.refuse(Column::UnclearOffset, &why);
        }
    }
}
