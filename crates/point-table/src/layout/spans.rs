//! Four columns that map a raw range, such as 4000 to 20000, onto a range of values.

use std::collections::BTreeSet;

use metergate_text::text;

use super::Survey;
use crate::report::Report;
use crate::titles::Column;
use crate::words::mentions;

const RAW_WORDS: &str = "raw rawlow rawhigh rawmin rawmax adc ad counts 原始 码值 采集 裸数据";
const LOW_WORDS: &str = "low lo min minimum rawlow rawmin zero 下限 最小 零";
const HIGH_WORDS: &str = "high hi max maximum rawmax full 上限 最大 满";

impl Survey<'_> {
    /// Gives the columns that it has asked about.
    pub(super) fn check_span(&self, report: &mut Report) -> Vec<usize> {
        let header = self.header;
        let filled =
            BTreeSet::from_iter(self.lines.iter().flat_map(|line| line.cells.keys().copied()));
        let find = |(column, is_raw, words)| {
            let is_it = |index: &usize| {
                let title = header.title_at(*index);
                header.column_at(*index).is_none()
                    && mentions(title, words)
                    && mentions(title, RAW_WORDS) == is_raw
            };
            header.index(column).or_else(|| filled.iter().copied().find(is_it))
        };
        let wanted = [
            (Column::RawMin, true, LOW_WORDS),
            (Column::RawMax, true, HIGH_WORDS),
            (Column::Min, false, LOW_WORDS),
            (Column::Max, false, HIGH_WORDS),
        ];
        let [Some(a), Some(b), Some(c), Some(d)] = wanted.map(find) else { return Vec::new() };
        if wanted.iter().all(|it| header.index(it.0).is_some()) {
            return Vec::new();
        }
        let [raw_min, raw_max, min, max] = [a, b, c, d].map(|it| header.argument(it));
        let flags = format!(
            "--column raw-min={raw_min} --column raw-max={raw_max} --column min={min} --column max={max}"
        );
        let why = text!(
            "seems to be part of a raw range that stands for a range of values: give {flags} if it is, or --column ignore={raw_min} --column ignore={raw_max}",
            "似乎是与量程对应的原始值范围：如果是，请加 {flags}；如果无关，请加 --column ignore={raw_min} --column ignore={raw_max}"
        );
        report.refuse_column(header, a, &why);
        vec![a, b, c, d]
    }
}
