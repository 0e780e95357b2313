//! A row's byte order, which its own cells, its type's name and its remarks may speak of.

use metergate_modbus::{Kind, Order};
use metergate_text::text;

use super::RowReader;
use crate::layout::Orders;
use crate::notation;
use crate::remark::{self, Said};
use crate::report::{Fault, Question};
use crate::titles::Column;
use crate::types::{self, Suffix, Type};
use crate::words::argument;

const MAX_LISTED_WORDS: usize = 8;

impl RowReader<'_, '_> {
    /// `None` if nothing says.
    pub(super) fn order(&mut self, stated: Option<Type>, kind: Kind) -> Option<Order> {
        let is_wide = kind.is_numeric() && kind.width() > 1;
        let told = self.layout.options.order_of(None);
        let of_row = self.layout.options.order_of(Some(&self.word()));
        let own = of_row.or_else(|| self.own_order(is_wide));
        let named = match stated.map_or(Suffix::Absent, |it| it.order) {
            Suffix::Absent => None,
            Suffix::Clear(order) => Some(order),
            Suffix::Unclear if own.is_some() => None,
            Suffix::Unclear if told.is_some() && is_wide => told,
            Suffix::Unclear => {
                let word = argument(self.draft.text(Column::Type).unwrap_or_default());
                let (name, order) = (types::name(kind), if is_wide { "CDAB" } else { "BADC" });
                let why = text!(
                    "has no clear byte order: say which it is, as with --type {word}={name}_{order} (CDAB swaps words, BADC bytes, and DCBA both)",
                    "字节序不明确：请指定，如加 --type {word}={name}_{order}（CDAB 为字交换，BADC 为字节交换，DCBA 为两者都交换）"
                );
                self.draft.refuse(Column::Type, why);
                None
            }
        };
        let order = named.or(own).or_else(|| self.order_from_prose(kind))?;
        let why = if own.is_some_and(|own| own != order) && is_wide {
            text!(
                "differs from the order in the type's name: correct one of them",
                "与数据类型中的字节序不一致：请改正其中一个"
            )
        } else if matches!(kind, Kind::Text { .. }) && order.reverses_words() {
            text!(
                "does not apply to the type string: empty this cell, or change the type",
                "不适用于 string 类型：请清空此单元格，或修改数据类型"
            )
        } else {
            return Some(order);
        };
        self.draft.refuse(if own.is_some() { Column::Order } else { Column::Type }, why);
        None
    }

    fn own_order(&mut self, is_wide: bool) -> Option<Order> {
        let layout = self.layout;
        let (header, options) = (layout.header, layout.options);
        // Swapping a single register's bytes is rare, and `--order DCBA` is not meant to.
        let told = options.order_of(None).filter(|_| layout.orders.is_one_enough);
        let told = told.map(|it| if is_wide { it } else { Order::Abcd });
        let title = header.title(Column::Order);
        let own = self.read(Column::Order, |cell| {
            let own = options.order_of(Some(cell)).or(notation::order_under(title, cell));
            own.or(told).ok_or_else(|| unclear(&layout.orders))
        });
        let title = header.title(Column::ByteSwap);
        match self.draft.text(Column::ByteSwap).and_then(|it| notation::swaps_bytes(title, it)) {
            Some(true) if own.is_some_and(Order::reverses_words) => Some(Order::Dcba),
            Some(true) => Some(Order::Badc),
            _ => own,
        }
    }

    /// For a row whose type and order cells are silent.
    fn order_from_prose(&mut self, kind: Kind) -> Option<Order> {
        let remarked = self.remarks().into_iter().find_map(|it| Some((it.0, remark::order(it.1)?)));
        let (orders, told) = (&self.layout.orders, self.layout.options.order_of(None));
        match remarked {
            _ if !kind.is_numeric() || self.failed(Column::Order) || self.failed(Column::Type) => {
                None
            }
            Some((index, Said::LowByteFirst | Said::Clear(Order::Badc | Order::Dcba)))
                if kind.width() == 1 =>
            {
                let why = text!(
                    "seems to swap the register's bytes: give --order {row}=BADC if it does, or --order {row}=ABCD",
                    "似乎表示寄存器的高低字节互换：如果是，请加 --order {row}=BADC，否则请加 --order {row}=ABCD",
                    row = self.word()
                );
                self.draft.refuse_at(index, Fault::from(why));
                None
            }
            _ if kind.width() == 1 => None,
            Some((_, Said::Clear(order))) => Some(order),
            _ if told.is_some() => told,
            None if orders.of_title.is_some() => orders.of_title,
            _ => {
                let row = remarked.map(|_| self.draft.line.number).or(orders.row_about_one)?;
                let why = text!(
                    "has no byte order, and row {row} speaks of one: give --order with ABCD (high word first), CDAB (low word first), BADC or DCBA",
                    "没有字节序，而第 {row} 行提到了字节序：请用 --order 指定 ABCD（高字在前）、CDAB（低字在前）、BADC 或 DCBA"
                );
                self.draft.refuse(Column::Type, Question::Order.ask(why));
                None
            }
        }
    }
}

fn unclear(orders: &Orders) -> Fault {
    let words = orders.unclear.iter().take(MAX_LISTED_WORDS);
    let flags = Vec::from_iter(words.map(|it| format!("--order {}=ORDER", argument(it)))).join(" ");
    Question::Order.ask(text!(
        "is not a clear byte order: give {flags}, where ORDER is ABCD (high byte first), CDAB (words swapped), BADC (bytes swapped) or DCBA (both)",
        "不是明确的字节序：请加 {flags}，其中 ORDER 为 ABCD（高字节在前）、CDAB（字交换）、BADC（字节交换）或 DCBA（两者都交换）"
    ))
}
