//! One value of 32 bits that a table lists as two rows, such as `Energy H` and `Energy L`.

use metergate_modbus::{Kind, Order};
use metergate_text::text;

use crate::header::Header;
use crate::report::Question;
use crate::row::{Assumption, Draft};
use crate::scale::ONE;
use crate::sections::Line;
use crate::titles::{self, Column};

/// How the high and the low row end.
const ENDINGS: &[(&str, &str, Doubt)] = &[
    ("high word", "low word", Doubt::None),
    ("high_word", "low_word", Doubt::None),
    ("hi word", "lo word", Doubt::None),
    ("high 16 bits", "low 16 bits", Doubt::None),
    ("msw", "lsw", Doubt::None),
    ("高16位", "低16位", Doubt::None),
    ("高字", "低字", Doubt::None),
    ("高位", "低位", Doubt::Some),
    ("高字节", "低字节", Doubt::Some),
    ("msb", "lsb", Doubt::Some),
    ("h", "l", Doubt::Some),
    ("高", "低", Doubt::Much),
    ("high", "low", Doubt::Much),
    ("hi", "lo", Doubt::Much),
];
/// A high and a low one of these are two values.
const LIMIT_WORDS: &[&str] = &["limit", "alarm", "threshold", "warn", "限", "警", "阈"];

/// That two rows with these endings are halves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    None,
    Some,
    Much,
}

struct Pair {
    is_high_first: bool,
    doubt: Doubt,
}

pub(super) fn join(drafts: &mut [Draft], told: Option<bool>) {
    let pairs = Vec::from_iter(drafts.windows(2).map(|rows| pair(&rows[0], &rows[1])));
    let has_clearer = pairs.iter().flatten().any(|it| it.doubt < Doubt::Much);
    let mut at = 0;
    while let Some([first, second]) = drafts.get_mut(at..at + 2) {
        at += 1;
        let Some(pair) = pairs[at - 1].as_ref().filter(|_| told != Some(false)) else { continue };
        at += 1;
        let other = second.line.number;
        if pair.doubt == Doubt::Much && has_clearer {
            // One answer cannot do for `Energy H` and for `Voltage high`.
            for draft in [first, second] {
                let why = text!(
                    "may be half of a value, or a limit, unlike the table's other halves: rename it",
                    "可能是某数值的一半，也可能是限值，写法与表中其他高低位不同：请改名"
                );
                draft.refuse(Column::Name, why);
            }
        } else if pair.doubt == Doubt::None || told.is_some() {
            merge(first, second, pair.is_high_first);
        } else {
            let why = text!(
                "and row {other} may be the two halves of one value: give --pairs join if they are, or --pairs apart",
                "与第 {other} 行可能是同一数值的高低两半：如果是，请加 --pairs join，否则请加 --pairs apart"
            );
            first.refuse(Column::Name, Question::Pairs.ask(why));
        }
    }
}

fn pair(first: &Draft, second: &Draft) -> Option<Pair> {
    let (own, next) = first.register.zip(second.register)?;
    let is_word =
        |it: &Draft| it.point.as_ref().is_none_or(|it| it.kind.is_numeric() && it.bits.is_none());
    if own.table != next.table
        || own.offset.checked_add(1) != Some(next.offset)
        || !is_word(first)
        || !is_word(second)
    {
        return None;
    }
    by_names(first.header, &first.line, &second.line)
}

pub(crate) fn may_be_halves(header: &Header, first: &Line, second: &Line) -> bool {
    by_names(header, first, second).is_some()
}

fn by_names(header: &Header, first: &Line, second: &Line) -> Option<Pair> {
    let names = header
        .indexes(Column::Name)
        .filter_map(|index| Some((first.text(index)?.to_owned(), second.text(index)?.to_owned())));
    // Under a name that is merged over both rows, the remarks tell them apart.
    let name =
        header.text(first, Column::Name).filter(|it| header.text(second, Column::Name) == Some(it));
    let remarks = header.indexes(Column::Remark).filter_map(|index| {
        let with_name = |line: &Line| Some(format!("{} {}", name?, line.text(index)?));
        with_name(first).zip(with_name(second))
    });
    let pairs = names.chain(remarks).filter_map(|(own, next)| {
        let (own, next) = (&own[..], &next[..]);
        ENDINGS.iter().find_map(|&(high, low, doubt)| {
            let ends = |a, b| stem(own, a).is_some_and(|it| Some(it) == stem(next, b));
            let is_high_first = ends(high, low);
            let is_pair = is_high_first || ends(low, high);
            (is_pair && (doubt == Doubt::None || !titles::says(own, LIMIT_WORDS)))
                .then_some(Pair { is_high_first, doubt })
        })
    });
    pairs.min_by_key(|it| it.doubt)
}

/// The name without its ending, which must stand apart from it as in `Energy_H` or `EnergyH`.
fn stem<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let name = name.trim_end_matches([')', '）', ']']);
    let (stem, own) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    let is_glued = stem.ends_with(|it: char| it.is_ascii_alphabetic())
        && own.starts_with(|it: char| it.is_ascii_lowercase());
    let stem = stem.trim_end_matches([' ', '_', '-', ',', '(', '（', '[']);
    (own.eq_ignore_ascii_case(ending) && !is_glued && !stem.is_empty()).then_some(stem)
}

/// Half of a value is a wrong value, so a fault of either row costs both.
fn merge<'a>(first: &mut Draft<'a>, second: &mut Draft<'a>, is_high_first: bool) {
    let joined = first.point.take().zip(second.point.take()).and_then(|(mut point, next)| {
        let high = if is_high_first { point.kind } else { next.kind };
        point.kind = match high {
            Kind::Unsigned { words: 1 } => Kind::Unsigned { words: 2 },
            Kind::Signed { words: 1 } => Kind::Signed { words: 2 },
            kind => Some(kind).filter(|it| it.width() == 2)?,
        };
        let is_silent =
            next.scale == ONE && next.unit.is_none() && second.text(Column::Scale).is_none();
        let agrees = (is_silent || (next.scale, &next.unit) == (point.scale, &point.unit))
            && next.offset.is_none_or(|it| Some(it) == point.offset)
            && matches!(point.order, Order::Abcd | Order::Cdab);
        point.order = if is_high_first { Order::Abcd } else { Order::Cdab };
        let endings = ENDINGS.iter().map(|it| if is_high_first { it.0 } else { it.1 });
        let name = endings.into_iter().find_map(|it| stem(&point.name, it)).map(str::to_owned);
        point.name = name.unwrap_or(point.name);
        agrees.then_some(point)
    });
    if joined.is_some() {
        first.point = joined;
        first
            .assumptions
            .retain(|it| !matches!(it, Assumption::Unsigned16 | Assumption::HighByteFirst));
        let kind = first.point.as_ref().map_or("", |it| crate::types::name(it.kind));
        first
            .notes
            .push(text!("joined with the next row into one {kind}", "已与下一行合并为一个 {kind}"));
        return;
    }
    let numbers = [second.line.number, first.line.number];
    for (draft, other) in
        [first, second].into_iter().zip(numbers).filter(|it| it.0.faults.is_empty())
    {
        let why = text!(
            "is half of a value, and row {other} is refused or differs from it: write one row with a type of 32 bits",
            "是某数值的一半，而第 {other} 行有问题或与本行不一致：请合写为一行，并使用 32 位类型"
        );
        draft.refuse(Column::Name, why);
    }
}
