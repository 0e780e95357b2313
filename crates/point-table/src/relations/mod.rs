//! Rows that are valid alone, and must also fit each other.

mod overlaps;
mod pairs;

use std::collections::BTreeMap;

use metergate_modbus::Kind;
use metergate_sheet::{folded, quoted};
use metergate_text::text;

pub(crate) use self::pairs::may_be_halves;
use crate::Options;
use crate::row::{Draft, MAX_NAME_BYTES};
use crate::titles::Column;

pub(crate) fn check(drafts: &mut [Draft], options: &Options) {
    pairs::join(drafts, options.joins_pairs);
    if !options.allows_overlaps {
        overlaps::refuse(drafts);
    }
    find_scale_registers(drafts);
    keep_names_apart(drafts, options.skips_bad_rows);
}

/// A formula names a row just as the table writes it, since only that shows how both count.
fn find_scale_registers(drafts: &mut [Draft]) {
    let mut rows = BTreeMap::new();
    for draft in drafts.iter() {
        let is_word =
            |kind| matches!(kind, Kind::Signed { words: 1 } | Kind::Unsigned { words: 1 });
        let register = draft.point.as_ref().filter(|it| is_word(it.kind)).map(|it| it.register);
        for key in [Column::Name, Column::Register].iter().filter_map(|it| draft.text(*it)) {
            let known = rows.entry(folded(key).replace(' ', "")).or_insert(register);
            *known = known.filter(|_| *known == register);
        }
    }
    for draft in drafts {
        let Some(((column, row), point)) = draft.power.take().zip(draft.point.as_mut()) else {
            continue;
        };
        point.scale_register =
            rows.get(&folded(&row)).copied().flatten().filter(|it| *it != point.register);
        if point.scale_register.is_none() {
            let row = quoted(&row);
            let why = text!(
                "takes its scale from {row}, and no single good row of 16 bits has just that name or address: write it as that row does",
                "的系数取自 {row}，但找不到名称或地址与之完全相同的唯一一行 16 位数据：请与该行写法保持一致"
            );
            draft.refuse(column, why);
        }
    }
}

/// A name that comes again spoils no value, so `--skip-bad-rows` keeps its row.
fn keep_names_apart(drafts: &mut [Draft], renames: bool) {
    let mut rows_by_name = BTreeMap::new();
    for draft in
        drafts.iter_mut().filter(|it| it.point.is_some() || !(renames || it.faults.is_empty()))
    {
        let name = draft.point.as_ref().map(|it| &it.name[..]).or(draft.text(Column::Name));
        let Some(name) = name.map(str::to_owned) else { continue };
        let number = draft.line.number;
        let first = *rows_by_name.entry(name.clone()).or_insert(number);
        if first == number {
            continue;
        }
        if let Some(point) = draft.point.as_mut().filter(|_| renames) {
            let suffix = format!(" {}", point.register);
            let new = name[..name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())].to_owned()
                + &suffix;
            if *rows_by_name.entry(new.clone()).or_insert(number) == number {
                point.name = new;
                draft.notes.push(text!(
                    "an earlier row has this name, so the register is added to it",
                    "与前面的行重名，已在名称后加上寄存器地址"
                ));
                continue;
            }
        }
        let why = text!(
            "is also the name in row {first}: rename one of them, or give --skip-bad-rows, which adds the register to this name",
            "与第 {first} 行重名：请修改其中一个，或加 --skip-bad-rows（会在此名称后加上寄存器地址）"
        );
        draft.refuse(Column::Name, why);
    }
}
