//! Tables that stand side by side, under the same titles.

use std::collections::BTreeSet;

use metergate_sheet::{Row, keyword};

use super::Unfolded;
use crate::sections::{Section, Title};
use crate::titles::Column;

pub(super) fn cut(section: Section<'_>) -> Vec<Unfolded<'_>> {
    let starts = starts(&section.titles);
    let ends = starts.iter().skip(1).chain(&[usize::MAX]);
    let parts = starts.iter().zip(ends).map(|(&start, &end)| {
        let titles = section.titles.iter().filter(|it| (start..end).contains(&it.index));
        let own =
            |row: &Row| row.range(start..end).map(|(index, it)| (*index, it.clone())).collect();
        Unfolded {
            rows: section.lines.iter().map(|line| own(line.cells)).collect(),
            section: Section {
                titles: titles.cloned().collect(),
                lines: section.lines.clone(),
                ..section
            },
        }
    });
    parts.collect()
}

/// A table begins where a title comes again, if it has its own name and the same register title.
fn starts(titles: &[Title]) -> Vec<usize> {
    let mut titles = Vec::from_iter(titles);
    titles.sort_by_key(|it| it.index);
    let (mut parts, mut seen) = (vec![Vec::new()], BTreeSet::new());
    for title in titles {
        if !seen.insert(keyword(&title.text)) {
            parts.push(Vec::new());
            seen = BTreeSet::from([keyword(&title.text)]);
        }
        parts.last_mut().into_iter().for_each(|part| part.push(title));
    }
    let register = |part: &[&Title]| {
        part.iter().find(|it| it.claims(Column::Name) || it.claims(Column::Remark))?;
        part.iter().find(|it| it.claims(Column::Register)).map(|it| keyword(&it.text))
    };
    let first = register(&parts[0]);
    let are_tables = first.is_some() && parts.iter().all(|it| register(it) == first);
    let later = parts.iter().skip(1).filter(|_| are_tables).map(|it| it[0].index);
    std::iter::once(0).chain(later).collect()
}
