//! What titles, headings and footnotes say of the rows. Their scope is unclear, so each is a doubt.

use std::collections::BTreeMap;

use metergate_modbus::Table;
use metergate_sheet::{Row, folded};

use crate::remark::{self, Hint};
use crate::words::{begins_with, ends_in, mentions, numbers};
use crate::{notation, register};

const ADDRESS_WORDS: &str = "addr adress register reg 地址 寄存器";
const FROM_WORDS: &str = "from startat startsat startingat beginat beginsat beginningat startwith \
    startswith startingwith beginwith beginswith base 从 自 起始为 起始于 起始地址为";
const BASE_WORDS: &str = "base baseaddress baseregister startaddress startingaddress basisadresse \
    relativeto addressoffset registeroffset 基地址 基址 起始地址 首地址 地址偏移 地址偏移量";
const SHIFT_WORDS: &str = "subtract minus plus add 减 减去 加 加上";

/// Each with the first row that speaks of it.
#[derive(Default)]
pub(crate) struct Prose {
    pub(crate) order: Option<usize>,
    pub(crate) hex: Option<usize>,
    pub(crate) from_one: Option<usize>,
    pub(crate) bases: BTreeMap<u32, usize>,
    pub(crate) scale: Option<usize>,
    pub(crate) kind: Option<usize>,
    pub(crate) is_from_zero: bool,
    /// Whether anything speaks of input registers.
    pub(crate) has_inputs: bool,
}

impl Prose {
    pub(crate) fn add(&mut self, number: usize, row: &Row) {
        let text = folded(&Vec::from_iter(row.values().filter_map(|it| it.text())).join(" "));
        let is_of_addresses = mentions(&text, ADDRESS_WORDS);
        let origin = origin(&text).filter(|_| is_of_addresses || mentions(&text, "based"));
        let has_factor = remark::scale(&text, false).is_some_and(|it| it != Hint::Faint);
        for (first, is_said) in [
            (&mut self.order, remark::order(&text).is_some_and(remark::Said::is_unusual)),
            (&mut self.hex, mentions(&text, "hex hexadecimal hexadezimal 十六进制 16进制")),
            (&mut self.from_one, origin == Some(1) || (is_of_addresses && shifts_by_one(&text))),
            (&mut self.scale, has_factor || (!is_of_addresses && remark::has_offset(&text))),
            (&mut self.kind, remark::names_a_type(&text)),
        ] {
            *first = first.or(is_said.then_some(number));
        }
        if let Some(base) = base(&text) {
            self.bases.entry(base).or_insert(number);
        }
        self.is_from_zero |= origin == Some(0);
        self.has_inputs |= speaks_of_inputs(&text);
    }
}

pub(crate) fn speaks_of_inputs(text: &str) -> bool {
    notation::tables_within(text).is_some_and(|it| it.contains(&Table::Input))
}

/// The 0 or the 1 of `0-based`, `starting at 1` or `从1开始`.
pub(crate) fn origin(text: &str) -> Option<u8> {
    let text = folded(text).replace("zero", "0").replace("one", "1").replace("从零", "从0");
    numbers(&text).find_map(|(before, number, after)| {
        let is_range =
            after.trim_start().starts_with(['-', '~', '到', '至']) || after.starts_with(" to ");
        let is_origin = begins_with(after, "based indexed basiert origin 起 开始")
            || (ends_in(before, FROM_WORDS) && !is_range);
        number.parse().ok().filter(|it| *it <= 1 && is_origin)
    })
}

/// `Subtract 1`, `address - 1`.
fn shifts_by_one(text: &str) -> bool {
    numbers(text).any(|(before, number, _)| {
        let is_sum = before.trim_end().ends_with(['-', '+'])
            && ends_in(before, "address register number 地址 寄存器号 编号");
        number == "1"
            && (is_sum
                || ends_in(before, SHIFT_WORDS)
                || ends_in(before, "offset offsetof offsetby"))
    }) || mentions(text, "oneless minusone subtractone 减一")
}

fn base(text: &str) -> Option<u32> {
    let is_of_addresses = mentions(text, ADDRESS_WORDS);
    numbers(text).find_map(|(before, _, _)| {
        let head = before.trim_end().trim_end_matches(['为', '是']);
        let head = head.strip_suffix(" is").or(head.strip_suffix(" of")).unwrap_or(head);
        let is_added = ends_in(head, "add 加 加上") && is_of_addresses;
        (ends_in(head, BASE_WORDS) || is_added).then_some(())?;
        let number = text[before.len()..].split(|it: char| !it.is_ascii_alphanumeric()).next()?;
        register::position(number, None).filter(|it| *it > 1)
    })
}
