//! Gathers problems and notes, and words their places.

use std::collections::{BTreeMap, BTreeSet};

use metergate_sheet::{column_letters, quoted};
use metergate_text::{Text, text};

use crate::Problems;
use crate::header::Header;

const MAX_ROWS_IN_A_NOTE: usize = 8;
const MAX_FAULTS_AFTER_A_STOP: usize = 10;

/// Why a cell is refused.
pub(crate) struct Fault {
    pub(crate) why: Text,
    pub(crate) question: Option<Question>,
}

/// A doubt about the whole table, which one row brings to light. Skipping that row would leave the
/// others misread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Question {
    Addresses,
    Radix,
    Function,
    Access,
    Type,
    Order,
    Pairs,
    Length,
    Scale,
}

impl From<Text> for Fault {
    fn from(why: Text) -> Self {
        Self { why, question: None }
    }
}

impl Question {
    pub(crate) fn ask(self, why: Text) -> Fault {
        Fault { why, question: Some(self) }
    }
}

struct Problem {
    place: (usize, usize),
    message: Text,
    stops_import: bool,
}

#[derive(Default)]
pub(crate) struct Report {
    problems: Vec<Problem>,
    asked: BTreeSet<Question>,
    pub(crate) notes: Vec<Text>,
    /// By rank and wording, with the rows that each is about.
    row_notes: BTreeMap<(usize, String), (Text, Vec<usize>)>,
}

impl Report {
    /// Each question is asked once.
    pub(crate) fn refuse(&mut self, header: &Header, row: usize, index: usize, fault: Fault) {
        if fault.question.is_none_or(|it| self.asked.insert(it)) {
            self.add((row, index), header.title_at(index), &fault.why, fault.question.is_some());
        }
    }

    /// For a question that a better one has made needless.
    pub(crate) fn withhold(&mut self, question: Question) {
        self.asked.insert(question);
    }

    pub(crate) fn refuse_column(&mut self, header: &Header, index: usize, why: &Text) {
        self.add((header.row.max(1), index), header.title_at(index), why, true);
    }

    pub(crate) fn refuse_table(&mut self, message: Text) {
        self.problems.push(Problem { place: (0, 0), message, stops_import: true });
    }

    pub(crate) fn add(
        &mut self,
        place: (usize, usize),
        title: &str,
        why: &Text,
        stops_import: bool,
    ) {
        let (row, letters, title) = (place.0, column_letters(place.1), quoted(title));
        let title = match &title[1..title.len() - 1] {
            "" => Text::default(),
            title => text!(" ({title})", "（{title}）"),
        };
        let message = text!(
            "row {row}, column {letters}{title}: {why}",
            "第 {row} 行，{letters} 列{title}：{why}"
        );
        self.problems.push(Problem { place, message, stops_import });
    }

    /// Rows with the same note share a line. A lower `rank` is told earlier.
    pub(crate) fn note_row(&mut self, rank: usize, row: usize, what: Text) {
        self.row_notes.entry((rank, what.to_string())).or_insert((what, Vec::new())).1.push(row);
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }

    /// The notes, unless the table is refused.
    pub(crate) fn finish(mut self, good_rows: usize, skips: bool) -> Result<Vec<Text>, Problems> {
        self.problems.sort_by_key(|it| (!it.stops_import, it.place));
        let is_stopped = self.problems.iter().any(|it| it.stops_import);
        let bad = self.problems.iter().filter(|it| !it.stops_import).map(|it| it.place.0);
        let bad_rows = BTreeSet::from_iter(bad).len();
        if is_stopped {
            // The rows' own faults must not push the table's off the screen.
            let stops = self.problems.iter().filter(|it| it.stops_import).count();
            self.problems.truncate(stops + if skips { 0 } else { MAX_FAULTS_AFTER_A_STOP });
        }
        let mut problems = Vec::from_iter(self.problems.into_iter().map(|it| it.message));
        if is_stopped || (bad_rows > 0 && (!skips || good_rows == 0)) {
            problems.extend((!skips && bad_rows > 0 && good_rows > 0).then(|| {
                text!(
                    "to go on without the rows that are refused for their own cells ({bad_rows}), give --skip-bad-rows",
                    "如要略过本身有问题的 {bad_rows} 行并导入其余各行，请加 --skip-bad-rows"
                )
            }));
            problems.extend((skips && !is_stopped).then(|| {
                text!(
                    "--skip-bad-rows leaves no row: settle at least one of the above",
                    "加 --skip-bad-rows 后没有剩下任何一行：请至少解决上面的一个问题"
                )
            }));
            return Err(Problems(problems));
        }
        let mut seen = BTreeSet::new();
        self.notes.retain(|note| seen.insert(note.to_string()));
        let mut row_notes = Vec::from_iter(self.row_notes);
        row_notes.sort_by_key(|((rank, _), (_, rows))| (*rank, rows[0]));
        self.notes.extend(row_notes.iter().map(|(_, (what, rows))| about_rows(rows, what)));
        self.notes.extend(problems.iter().map(|it| text!("left out: {it}", "已略过：{it}")));
        self.notes.extend((bad_rows > 0).then(|| {
            text!(
                "rows imported: {good_rows}; bad rows left out: {bad_rows}",
                "已导入 {good_rows} 行，略过有问题的 {bad_rows} 行"
            )
        }));
        Ok(self.notes)
    }
}

fn about_rows(rows: &[usize], what: &Text) -> Text {
    let rows = BTreeSet::from_iter(rows);
    let shown = Vec::from_iter(rows.iter().take(MAX_ROWS_IN_A_NOTE).map(|it| it.to_string()));
    let (shown, count) = (shown.join(", "), rows.len());
    match count {
        1 => text!("row {shown}: {what}", "第 {shown} 行：{what}"),
        ..=MAX_ROWS_IN_A_NOTE => text!("rows {shown}: {what}", "第 {shown} 行：{what}"),
        _ => text!(
            "rows {shown}, ... ({count} in all): {what}",
            "第 {shown} 行等共 {count} 行：{what}"
        ),
    }
}
