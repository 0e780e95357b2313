//! How a row's raw number becomes its value. Two cells that may say the same are refused.

use metergate_modbus::{Kind, Order};
use metergate_sheet::folded;
use metergate_telemetry::Number;
use metergate_text::{Text, text};

use super::{Assumption, RowReader, label};
use crate::formula::Formula;
use crate::profile::Point;
use crate::scale::{self, ONE};
use crate::titles::Column;
use crate::{Factor, formula, remark, types};

#[derive(Default)]
pub(super) struct Scaling {
    /// Each with the column that gave it.
    pub(super) scale: Option<(Column, Number)>,
    pub(super) offset: Option<(Column, Number)>,
    mod10k: Option<bool>,
    pub(super) unit: Option<String>,
    limits: [Option<Number>; 2],
}

impl RowReader<'_, '_> {
    pub(super) fn scaling(&mut self) -> Scaling {
        if let Some(formula) = self.layout.options.formula_of(Some(self.draft.line.number)) {
            let unit = self.read(Column::Unit, label);
            let bare = unit.as_deref().and_then(scale::split_unit).map(|it| it.1.to_owned());
            let unit = bare.or(unit).filter(|it| !it.is_empty());
            let mut scaling = Scaling { unit, limits: self.limits(), ..Scaling::default() };
            self.take_formula(&mut scaling, formula);
            return scaling;
        }
        let (known, row) = (self.draft.faults.len(), self.word());
        let scaling = self.scaling_in_cells();
        for (_, fault) in &mut self.draft.faults[known..] {
            fault.why = text!(
                "{why}; or give --formula {row}=FORMULA",
                "{why}；也可加 --formula {row}=公式",
                why = fault.why.clone()
            );
        }
        scaling
    }

    fn limits(&mut self) -> [Option<Number>; 2] {
        let marks = self.layout.marks;
        [Column::Min, Column::Max].map(|it| self.read(it, |text| marks.number(text)))
    }

    fn scaling_in_cells(&mut self) -> Scaling {
        let marks = self.layout.marks;
        let offset = self.read(Column::ValueOffset, |text| marks.number(text));
        let mut scaling = Scaling {
            scale: self.own_scale().map(|it| (Column::Scale, it)),
            offset: offset.filter(|it| it.digits != 0).map(|it| (Column::ValueOffset, it)),
            limits: self.limits(),
            ..Scaling::default()
        };
        for (column, sign) in [(Column::Decimals, -1), (Column::Exponent, 1)] {
            if let Some(power) = self.read(column, |text| scale::power_of_ten(text, sign)) {
                self.add_scale(&mut scaling, column, power);
            }
        }
        self.add_second_factors(&mut scaling);
        self.add_span(&mut scaling);
        self.add_formula(&mut scaling);
        self.add_unit(&mut scaling);
        self.add_raw_offset(&mut scaling);
        scaling
    }

    fn add_second_factors(&mut self, scaling: &mut Scaling) {
        let marks = self.layout.marks;
        for (column, factor) in
            [(Column::Multiplier, Factor::Multiply), (Column::Divisor, Factor::Divide)]
        {
            let first = scaling.scale.map_or(ONE, |it| it.1);
            let product = self.read(column, |text| {
                marks
                    .scale(text, factor)?
                    .checked_mul(first)
                    .and_then(scale::within_bounds)
                    .ok_or_else(inexact)
            });
            scaling.scale = product.map(|it| (column, it)).or(scaling.scale);
        }
    }

    /// The line through the two ends of the raw range and of the value's.
    fn add_span(&mut self, scaling: &mut Scaling) {
        let marks = self.layout.marks;
        let raw =
            [Column::RawMin, Column::RawMax].map(|it| self.read(it, |text| marks.number(text)));
        let ([Some(low), Some(high)], [Some(min), Some(max)]) = (raw, scaling.limits) else {
            if raw != [None; 2] {
                let why = text!(
                    "needs both ends of the raw range and of the value's: fill in raw-min, raw-max, min and max",
                    "需要原始值和量程各自的上下限：请填全 raw-min、raw-max、min 和 max"
                );
                self.draft
                    .refuse(if raw[0].is_some() { Column::RawMin } else { Column::RawMax }, why);
            }
            return;
        };
        let line = || {
            let step = scale::quotient(max.checked_sub(min)?, high.checked_sub(low)?)
                .filter(|it| it.digits != 0)?;
            Some((step, scale::within_bounds(min.checked_sub(low.checked_mul(step)?)?)?))
        };
        match line() {
            None => self.draft.refuse(Column::RawMax, inexact()),
            Some(_) if scaling.offset.is_some() || scaling.scale.is_some_and(|it| it.1 != ONE) => {
                self.draft.refuse(Column::RawMax, twice());
            }
            Some((step, offset)) => {
                scaling.scale = Some((Column::RawMax, step));
                scaling.offset = Some((Column::RawMin, offset)).filter(|it| it.1.digits != 0);
            }
        }
    }

    fn add_raw_offset(&mut self, scaling: &mut Scaling) {
        let marks = self.layout.marks;
        let raw = self.read(Column::RawOffset, |text| marks.number(text));
        let Some(raw) = raw.filter(|it| it.digits != 0) else { return };
        let step = scaling.scale.get_or_insert((Column::RawOffset, ONE)).1;
        match raw.checked_mul(step).and_then(scale::within_bounds) {
            _ if scaling.offset.is_some() || self.draft.power.is_some() => {
                self.draft.refuse(Column::RawOffset, twice())
            }
            None => self.draft.refuse(Column::RawOffset, inexact()),
            Some(offset) => scaling.offset = Some((Column::RawOffset, offset)),
        }
    }

    fn own_scale(&mut self) -> Option<Number> {
        let (marks, factor) = (self.layout.marks, self.layout.factor);
        let text = self.draft.text(Column::Scale).unwrap_or_default();
        if folded(text).ends_with("_sf") {
            self.draft.power = Some((Column::Scale, text.to_owned()));
            return Some(ONE);
        }
        let is_zero = marks.number(text).is_ok_and(|it| it.digits == 0);
        if is_zero && self.layout.options.factor.is_some() {
            return Some(ONE);
        }
        // A resolution such as `0.1 V` is the size of a step, in the row's own unit.
        let unit = self.draft.text(Column::Unit);
        match scale::split_unit(text).filter(|it| unit == Some(it.1) && text.starts_with(it.0)) {
            Some((step, _)) => self.read(Column::Scale, |_| marks.scale(step, Factor::Multiply)),
            None => self.read(Column::Scale, |text| marks.scale(text, factor)),
        }
    }

    fn add_scale(&mut self, scaling: &mut Scaling, column: Column, scale: Number) {
        match scaling.scale {
            None | Some((_, ONE)) => scaling.scale = Some((column, scale)),
            Some(_) if scale == ONE => {}
            Some(_) => self.draft.refuse(column, twice()),
        }
    }

    fn add_formula(&mut self, scaling: &mut Scaling) {
        let Some(formula) = self.read(Column::Formula, |text| {
            formula::parse(text).ok_or_else(|| {
                text!(
                    "is not a formula that a profile can hold: write it as in x * 0.1 - 40",
                    "不是 profile 能表示的公式：请写成 x * 0.1 - 40 的形式"
                )
            })
        }) else {
            return;
        };
        let is_plain =
            formula.scale == ONE && formula.offset.digits == 0 && formula.power.is_none();
        let is_scaled = scaling.scale.is_some_and(|it| it.1 != ONE) || self.draft.power.is_some();
        scaling.mod10k = formula.mod10k;
        if is_plain {
            scaling.scale.get_or_insert((Column::Formula, ONE));
        } else if is_scaled || scaling.offset.is_some() {
            // Some programs apply both, and others let the formula stand for the factor.
            self.draft.refuse(Column::Formula, twice());
        } else {
            self.take_formula(scaling, formula);
        }
    }

    pub(super) fn take_formula(&mut self, scaling: &mut Scaling, formula: Formula) {
        scaling.scale = Some((Column::Formula, formula.scale));
        scaling.offset = Some((Column::Formula, formula.offset)).filter(|it| it.1.digits != 0);
        scaling.mod10k = formula.mod10k.or(scaling.mod10k);
        self.draft.power = formula.power.map(|row| (Column::Formula, row));
    }

    fn add_unit(&mut self, scaling: &mut Scaling) {
        let text = self.draft.text(Column::Unit).map(folded).unwrap_or_default();
        if text.contains(['=', ':']) && text.starts_with(|it: char| it.is_ascii_digit()) {
            return self.assume(Assumption::NotAUnit);
        }
        scaling.unit = self.read(Column::Unit, label);
        let Some((factor, unit)) = scaling.unit.as_deref().and_then(scale::split_unit) else {
            let is_signed = text
                .strip_prefix(['-', '±', '+'])
                .is_some_and(|it| scale::split_unit(it).is_some());
            if is_signed || text.contains("10^") || remark::scale(&text, false).is_some() {
                self.draft.refuse(Column::Unit, own_factor());
            }
            return;
        };
        // `V*10` is written both for a register that holds ten times the value, and a tenth.
        let is_bare = unit.is_empty() && factor.starts_with("10") && !factor.contains('^');
        let is_open = is_bare || factor.starts_with(['*', '×', 'x', 'X']);
        let read = |direction| self.layout.marks.scale(factor, direction).ok();
        let factor = match self.layout.options.factor {
            _ if unit.is_empty() && !factor.starts_with(['0', '1', '.']) && !is_open => None,
            _ if !is_open => read(Factor::Multiply),
            Some(direction) => read(direction),
            None if read(Factor::Multiply) == read(Factor::Divide) => read(Factor::Multiply),
            None => {
                let why = text!(
                    "holds a factor that may divide or multiply: give --factor divide or --factor multiply",
                    "带有系数，可能是除数也可能是乘数：请加 --factor divide 或 --factor multiply"
                );
                return self.draft.refuse(Column::Unit, why);
            }
        };
        let unit = Some(unit.to_owned()).filter(|it| !it.is_empty());
        match factor {
            Some(ONE) => scaling.unit = unit,
            Some(factor)
                if scaling.scale.is_none_or(|it| it.1 == factor) && self.draft.power.is_none() =>
            {
                self.assume(Assumption::ScaleFromUnit);
                (scaling.scale, scaling.unit) = (Some((Column::Unit, factor)), unit);
            }
            None if text.parse::<u8>().is_ok() => {
                let why = text!(
                    "is a number: give --column unit-id={argument} if it is the unit's address, or put a factor under \"scale\"",
                    "是数字：如果是从站地址，请加 --column unit-id={argument}；如果是系数，请填在“系数”列",
                    argument = self
                        .layout
                        .header
                        .argument(self.draft.index(Column::Unit).unwrap_or_default())
                );
                self.draft.refuse(Column::Unit, why);
            }
            _ => self.draft.refuse(Column::Unit, own_factor()),
        }
    }

    pub(super) fn apply(&mut self, scaling: Scaling, point: &mut Point) {
        let Scaling { scale, offset, mod10k, unit, limits } = scaling;
        let is_whole_pair =
            matches!(point.kind, Kind::Unsigned { words: 2 } | Kind::Signed { words: 2 });
        let is_number = point.kind.is_numeric();
        let misfits = [
            scale.filter(|it| !is_number && it.1 != ONE).map(|it| it.0),
            offset.filter(|_| !is_number).map(|it| it.0),
            self.draft.power.as_ref().filter(|_| !is_number).map(|it| it.0),
            mod10k
                .filter(|_| !is_whole_pair || point.order != Order::Abcd)
                .map(|_| Column::Formula),
        ];
        for column in misfits.into_iter().flatten() {
            let why = text!(
                "does not apply to the type {name}: empty this cell, or change the type",
                "不适用于 {name} 类型：请清空此单元格，或修改数据类型",
                name = types::name(point.kind)
            );
            self.draft.refuse(column, why);
        }
        if let [Some(min), Some(max)] = limits
            && min.exceeds(max)
        {
            self.draft.refuse(
                Column::Min,
                text!("is above the maximum: correct either", "大于最大值：请改正"),
            );
        }
        if let Some(is_reversed) = mod10k {
            point.kind = Kind::Mod10k { words: 2 };
            point.order = if is_reversed { Order::Cdab } else { Order::Abcd };
        }
        point.scale = scale.map_or(ONE, |it| it.1);
        (point.offset, point.unit) = (offset.map(|it| it.1), unit);
        point.limits = limits.map(|it| it.filter(|_| is_number));
    }
}

fn twice() -> Text {
    text!(
        "scales a value that another column scales too: put the whole of it in one column",
        "与另一列重复换算：请把完整的换算写在一列中"
    )
}

fn inexact() -> Text {
    text!(
        "gives a factor that no decimal holds exactly: write a rounded one",
        "得出的系数不能用小数精确表示：请填写取舍后的系数"
    )
}

fn own_factor() -> Text {
    text!(
        "holds a factor of its own: put the whole factor under \"scale\", and only the unit here",
        "本身带有系数：请把完整的系数填在“系数”列，这里只写单位"
    )
}
