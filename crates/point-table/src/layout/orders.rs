//! What a whole table says of its byte orders.

use std::collections::BTreeSet;

use metergate_modbus::Order;
use metergate_sheet::folded;

use super::Survey;
use crate::notation;
use crate::remark::{self, Said};
use crate::sections::Line;
use crate::titles::Column;

pub(crate) struct Orders {
    /// The words in the order column that nothing explains.
    pub(crate) unclear: BTreeSet<String>,
    /// Whether a bare `--order` can only be meant for one such word.
    pub(crate) is_one_enough: bool,
    /// As in `Data type (low word first)`.
    pub(crate) of_title: Option<Order>,
    /// One that speaks of an unusual order, which may hold for the others too.
    pub(crate) row_about_one: Option<usize>,
}

impl Survey<'_> {
    pub(super) fn orders(&self, remarks: &[(usize, &str)]) -> Orders {
        let title = self.header.title(Column::Order);
        let is_unclear = |it: &&str| {
            notation::order_under(title, it).or(self.options.order_of(Some(it))).is_none()
        };
        let unclear = BTreeSet::from_iter(
            self.cells(Column::Order).into_iter().filter(is_unclear).map(folded),
        );
        let is_silent = |line: &Line| {
            let kind = self.type_of(line).and_then(|it| it.kind());
            kind.is_some_and(|it| it.is_numeric() && it.width() > 1)
                && self.header.text(line, Column::Order).is_none()
        };
        let titles = [Column::Type, Column::Register, Column::Name, Column::Length, Column::Remark];
        let of_title = titles.iter().find_map(|it| remark::order(self.header.title(*it)));
        let remarked = remarks.iter().find(|it| remark::order(it.1).is_some_and(Said::is_unusual));
        Orders {
            is_one_enough: unclear.len() == 1 && !self.lines.iter().any(is_silent),
            unclear,
            of_title: match of_title {
                Some(Said::Clear(order)) => Some(order),
                _ => None,
            },
            row_about_one: (self.prose.order)
                .or(of_title.map(|_| self.header.row))
                .or(remarked.map(|it| it.0)),
        }
    }
}
