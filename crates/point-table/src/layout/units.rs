//! A profile is for one unit, and a table may hold several.

use std::collections::BTreeSet;

use metergate_sheet::{folded, quoted};
use metergate_text::text;

use crate::header::Header;
use crate::register;
use crate::report::Report;
use crate::sections::Line;
use crate::titles::Column;

const MAX_LISTED: usize = 12;

/// The units that the sections name, which one table may spread over several of them.
#[derive(Default)]
pub(crate) struct Units {
    named: BTreeSet<String>,
}

impl Units {
    pub(crate) fn add(&mut self, header: &Header, lines: &[Line]) {
        self.named.extend(lines.iter().filter_map(|line| unit_of(header, line)));
    }

    /// Tells whether the choice stands.
    pub(crate) fn check(
        &self,
        header: Option<&Header>,
        wanted: Option<&str>,
        report: &mut Report,
    ) -> bool {
        let listed =
            Vec::from_iter(self.named.iter().take(MAX_LISTED).map(|it| quoted(it))).join(", ");
        let why = match (self.named.first(), wanted) {
            (None, Some(_)) => text!(
                "no column names a unit: leave out --unit-id, or add --column unit-id=TITLE",
                "没有从站地址列：请去掉 --unit-id，或加 --column unit-id=列名"
            ),
            (Some(_), Some(wanted)) if !self.named.contains(&id(wanted)) => text!(
                "there is no unit {wanted}: give --unit-id one of {listed}",
                "没有从站 {wanted}：请用 --unit-id 指定 {listed} 之一",
                wanted = quoted(wanted)
            ),
            (Some(first), None) if self.named.len() > 1 => text!(
                "there are several units ({listed}), and a profile is for one: import each by itself, as with --unit-id {first}",
                "有多个从站（{listed}），而一个 profile 只对应一个：请分别导入，如加 --unit-id {first}",
                first = if first.parse::<u32>().is_ok() { first.clone() } else { quoted(first) }
            ),
            _ => return true,
        };
        match header.and_then(|it| Some((it, it.index(Column::UnitId)?))) {
            Some((header, index)) => report.refuse_column(header, index, &why),
            None => report.refuse_table(why),
        }
        false
    }

    /// `None` if the row does not say, and that matters.
    pub(crate) fn includes(
        &self,
        header: &Header,
        line: &Line,
        wanted: Option<&str>,
    ) -> Option<bool> {
        let wanted = wanted.map(id).or(self.named.first().cloned());
        match unit_of(header, line) {
            Some(own) => Some(Some(own) == wanted),
            None => (self.named.len() <= 1).then_some(true),
        }
    }
}

fn unit_of(header: &Header, line: &Line) -> Option<String> {
    header.text(line, Column::UnitId).map(id).or(line.unit_id.map(|it| it.to_string()))
}

/// The same for `1`, `01` and `0x01`.
fn id(cell: &str) -> String {
    let number = register::position(cell, None).filter(|_| !cell.contains(['-', '~', ':']));
    number.map_or_else(|| folded(cell), |it| it.to_string())
}
