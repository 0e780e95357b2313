//! The `time` and the `clock` of a record.

use metergate_telemetry::Number;
use metergate_telemetry::encoding::Coding;
use metergate_text::{Text, text};
use toml::Spanned;

use super::{Checked, Checker, ensure, shape, within};
use crate::field::{Field, Kind, Order};
use crate::time::TimeField;

const PARTS: [&str; 6] = ["YY", "MM", "DD", "hh", "mm", "ss"];
const FORMAT: Text = Text::fixed(
    "`format` must give the order of the bytes, such as \"YYMMDDhhmmss\": YY or YYYY, MM, DD, then if present hh, mm, ss, each once, and ?? for a byte to skip",
    "`format` 须按字节顺序书写，如 \"YYMMDDhhmmss\"：YY 或 YYYY、MM、DD，以及可选的 hh、mm、ss，各出现一次；?? 表示跳过一个字节",
);

impl Checker<'_> {
    pub(super) fn time(&self, time: Option<&Spanned<shape::Time>>) -> Checked<Option<TimeField>> {
        time.map(|time| within(time, |time| self.time_field(time))).transpose()
    }

    fn time_field(&self, time: &shape::Time) -> Checked<TimeField> {
        if let Some(format) = &time.format {
            return self.calendar(time, format);
        }
        let field = self.field(time.at, time.r#type.as_deref().or(Some("u32")), time.order)?;
        match (field.kind, field.size, field.order) {
            (Kind::Integer(Coding::Unsigned | Coding::Signed), ..) => {
                Ok(TimeField::Count(self.scaled(field, &time.scale, &time.offset)?.into()))
            }
            (Kind::Integer(Coding::Bcd), 6, Order::Big) => self.calendar(time, "YYMMDDhhmmss"),
            (Kind::Integer(Coding::Bcd), 6, Order::Little) => self.calendar(time, "ssmmhhDDMMYY"),
            (Kind::Integer(Coding::Bcd), 7, Order::Big) => self.calendar(time, "YYYYMMDDhhmmss"),
            (Kind::Integer(Coding::Bcd), 7, Order::Little) => self.calendar(time, "ssmmhhDDMMYYYY"),
            _ => Err(text!(
                "a time must be a count since 1970, with a `type` such as u32, or have a `format` such as \"YYMMDDhhmm\"",
                "时间须为自 1970 年起的计数（`type` 如 u32），或设置 `format`（如 \"YYMMDDhhmm\"）"
            )
            .into()),
        }
    }

    fn calendar(&self, time: &shape::Time, format: &str) -> Checked<TimeField> {
        let size = format.len() / 2;
        let family = match time.r#type.as_deref() {
            None => "bcd",
            Some(name) if name == format!("bcd{}", 8 * size) => "bcd",
            Some(name) if name == format!("u{}", 8 * size) => "u",
            Some(_) => {
                return Err(text!(
                    "with this `format`, `type` must be bcd{bits} or u{bits}",
                    "使用此 `format` 时，`type` 须为 bcd{bits} 或 u{bits}",
                    bits = 8 * size
                )
                .into());
            }
        };
        ensure(
            time.scale.is_none() && time.offset.is_none(),
            text!("a date takes no `scale` or `offset`", "日期不能设置 `scale` 或 `offset`"),
        )?;
        let (mut parts, mut rest) = (<[Option<Field>; 6]>::default(), format);
        while !rest.is_empty() {
            let (at, width) =
                ((format.len() - rest.len()) / 2, 1 + usize::from(rest.starts_with("YYYY")));
            let (letters, after) = rest.split_at_checked(2 * width).ok_or(FORMAT)?;
            rest = after;
            if letters == "??" {
                continue;
            }
            let index = PARTS.iter().position(|it| letters.starts_with(it)).ok_or(FORMAT)?;
            let field = self.field(time.at, Some(&format!("{family}{}", 8 * width)), time.order)?;
            let offset = (letters == "YY").then_some(Number::integer(2000));
            let earlier = parts[index].replace(Field { at: field.at + at, offset, ..field });
            ensure(earlier.is_none(), FORMAT)?;
        }
        let count = parts.iter().flatten().count();
        ensure(count >= 3 && parts[..count].iter().all(Option::is_some), FORMAT)?;
        Ok(TimeField::Calendar { parts: parts.into(), end: usize::from(time.at) + size })
    }
}
