//! Rows as the lines of a sheet, in the reader's language.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use metergate_sheet::Content;
use metergate_telemetry::{Number, points};
use metergate_text::{Language, say};

use crate::{Balance, Flag, Row, Segment};

pub(super) struct Lines {
    pub(super) language: Language,
    pub(super) timezone: TimeZone,
}

impl Lines {
    pub(super) fn row_header(&self) -> Vec<Content> {
        header(&say!(
            self.language,
            "Device\tName\tPoint\tUnit\tFrom\tTo\tMeter\tOpening\tClosing\tRatio\tConsumption\tPeriod total\tFlags",
            "设备编号\t名称\t计量项\t单位\t起始时间\t截止时间\t表号\t起始示数\t截止示数\t倍率\t用量\t本期合计\t备注"
        ))
    }

    pub(super) fn balance_header(&self) -> Vec<Content> {
        header(&say!(
            self.language,
            "Main meter\tName\tPoint\tUnit\tFrom\tTo\tIts consumption\tSub-meters\tLoss\tLoss %\tFlags",
            "总表编号\t名称\t计量项\t单位\t起始时间\t截止时间\t总表用量\t分表合计\t损耗\t损耗率 %\t备注"
        ))
    }

    /// One for each segment. Only the first has the row's total, so that the column can be summed.
    pub(super) fn of_row(&self, row: &Row) -> Vec<Vec<Content>> {
        let line = |(index, segment): (usize, Option<&Segment>)| {
            let times = segment.map_or([row.from_ts, row.to_ts], |it| [it.from_ts, it.to_ts]);
            let mut line = self.subject(&row.device_id, &row.name, &row.point, row.unit, times);
            line.push(
                segment.and_then(|it| it.meter_id.clone()).map_or(Content::Empty, Content::Text),
            );
            line.extend(
                segment
                    .map_or([None; 4], |it| {
                        [it.opening, it.closing, Some(it.ratio), it.consumption]
                    })
                    .map(number),
            );
            line.extend([number(row.consumption.filter(|_| index == 0)), self.flags(&row.flags)]);
            line
        };
        let segments = row.segments.iter().map(Some).chain(row.segments.is_empty().then_some(None));
        segments.enumerate().map(line).collect()
    }

    pub(super) fn of_balance(&self, it: &Balance) -> Vec<Content> {
        let mut line =
            self.subject(&it.device_id, &it.name, &it.point, it.unit, [it.from_ts, it.to_ts]);
        line.extend([it.consumption, it.sub_meters, it.loss, it.loss_percent].map(number));
        line.push(self.flags(&it.flags));
        line
    }

    fn subject(
        &self,
        id: &str,
        name: &Option<String>,
        point: &str,
        unit: &str,
        times: [i64; 2],
    ) -> Vec<Content> {
        let texts = [
            id.to_owned(),
            name.clone().unwrap_or_default(),
            points::label(point, self.language),
            unit.to_owned(),
        ];
        let time = |ts| {
            Timestamp::from_millisecond(ts)
                .map_or(Content::Empty, |it| Content::Time(self.timezone.to_datetime(it)))
        };
        texts.map(Content::Text).into_iter().chain(times.map(time)).collect()
    }

    fn flags(&self, flags: &BTreeSet<Flag>) -> Content {
        let words =
            Vec::from_iter(flags.iter().map(|flag| flag.words().into_string(self.language)));
        Content::Text(words.join(&say!(self.language, "; ", "；")))
    }
}

fn header(titles: &str) -> Vec<Content> {
    titles.split('\t').map(|title| Content::Text(title.to_owned())).collect()
}

fn number(number: Option<Number>) -> Content {
    number.map_or(Content::Empty, Content::Number)
}
