//! A device as a place where something is metered: its name, its meters over time, and its alarms.

use std::time::Duration;

use jiff::civil::DateTime;
use metergate_consumption::{self as consumption, Meter, Noted, total_of};
use metergate_telemetry::Number;
use metergate_text::text;

use super::field::{Field, Table};
use super::{Result, values};

pub const KEYS: &[&str] = &[
    "name",
    "groups",
    "enabled",
    "meter",
    "meters",
    "ct",
    "pt",
    "values",
    "max_power",
    "parent",
    "alarms",
];
const MAX_GROUPS: usize = 32;
const MAX_METERS: usize = 100;
const MAX_ALARMS: usize = 64;
const MAX_NAME_CHARS: usize = 200;
const MAX_RATIO_DECIMALS: i16 = 12;

#[derive(Clone, Default)]
pub struct MeteringPoint {
    /// What a report needs of it.
    pub billing: consumption::Device,
    pub groups: Vec<String>,
    pub is_disabled: bool,
    /// Where it has no `meters`.
    pub meter: Meter,
    pub alarms: Vec<Alarm>,
}

#[derive(Clone)]
pub struct Alarm {
    pub point: String,
    pub below: Option<Number>,
    pub above: Option<Number>,
    /// How long the value must stay out of its limits, or back within them.
    pub patience: Duration,
}

impl MeteringPoint {
    pub(super) fn read(id: &str, table: Table<'_>) -> Result<Self> {
        let meters = table.read("meters", meters)?.unwrap_or_default();
        if !meters.is_empty() {
            table.forbid(
                &["meter", "ct", "pt"],
                text!(
                    "a device with `meters`, whose entries give it",
                    "设置了 `meters` 的设备，请写在其中的各项里"
                ),
            )?;
        }
        let billing = consumption::Device {
            id: id.to_owned(),
            name: table.read("name", name)?,
            parent: table.read("parent", Field::id)?,
            is_primary: table.read("values", is_primary)?.unwrap_or(false),
            max_power: table.read("max_power", positive)?,
            meters,
            ..Default::default()
        };
        Ok(Self {
            billing,
            groups: table.read("groups", |it| list(it, MAX_GROUPS, Field::id))?.unwrap_or_default(),
            is_disabled: table.read("enabled", Field::flag)? == Some(false),
            meter: meter(table, "meter")?,
            alarms: table
                .read("alarms", |it| list(it, MAX_ALARMS, Alarm::read))?
                .unwrap_or_default(),
        })
    }

    /// By the file. `None` before the first of its `meters`.
    pub fn meter_at(&self, ts: i64) -> Option<&Meter> {
        if self.billing.meters.is_empty() { Some(&self.meter) } else { self.billing.meter_at(ts) }
    }

    /// CT and PT, by which its values are to be multiplied at present.
    pub fn present_ratios(&self) -> [Option<Number>; 2] {
        let now = metergate_support::clock::unix_ms();
        let meter = self.nearest_meter(now);
        [meter.ct, meter.pt].map(|it| it.filter(|_| !self.billing.is_primary_at(now)))
    }

    /// As [`MeteringPoint::meter_at`], or else the first.
    pub fn nearest_meter(&self, ts: i64) -> &Meter {
        self.meter_at(ts).unwrap_or_else(|| &self.billing.meters[0])
    }
}

impl Alarm {
    /// Each with its key.
    pub(crate) fn limits(&self) -> impl Iterator<Item = (&'static str, Number)> + use<> {
        [("below", self.below), ("above", self.above)]
            .into_iter()
            .filter_map(|(side, it)| Some((side, it?)))
    }

    fn read(field: Field<'_>) -> Result<Self> {
        let table = field.table(&["point", "below", "above", "for"])?;
        let (below, above) =
            (table.read("below", values::factor)?, table.read("above", values::factor)?);
        if below.or(above).is_none()
            || below.zip(above).is_some_and(|(below, above)| !above.exceeds(below))
        {
            return Err(field.error(text!(
                "needs `below`, `above`, or both with `below` the smaller",
                "须设置 `below` 或 `above`；两者都设置时，`below` 须较小"
            )));
        }
        let patience =
            table.read("for", |it| it.duration(Duration::ZERO..=Duration::from_hours(31 * 24)))?;
        Ok(Self {
            point: values::name(table.require("point")?)?,
            below,
            above,
            patience: patience.unwrap_or_default(),
        })
    }
}

pub fn is_primary(field: Field<'_>) -> Result<bool> {
    field.choice(&[("secondary", false), ("primary", true)])
}

fn list<'a, T>(
    field: Field<'a>,
    most: usize,
    read: impl FnMut(Field<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let items = field.list()?;
    if items.len() > most {
        return Err(field.error(text!("more than {most}", "数量超过 {most}")));
    }
    items.into_iter().map(read).collect()
}

fn name(field: Field<'_>) -> Result<String> {
    let name = field.text()?;
    if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(field.refuse(text!(
            "must be one line of at most {MAX_NAME_CHARS} characters",
            "不得超过 {MAX_NAME_CHARS} 个字符，且不能换行"
        )));
    }
    Ok(name)
}

fn meter(table: Table<'_>, number_key: &str) -> Result<Meter> {
    let (ct, pt) = (table.read("ct", ratio)?, table.read("pt", ratio)?);
    Ok(Meter { number: table.read(number_key, values::name)?, ct, pt, ..Meter::default() })
}

fn meters(field: Field<'_>) -> Result<Vec<Meter>> {
    let mut last_from = i64::MIN;
    list(field, MAX_METERS, |field| {
        let table = field.table(&["from", "number", "ct", "pt", "opening", "closing", "values"])?;
        let from = table.require("from")?;
        let from_ts = instant(from)?;
        if std::mem::replace(&mut last_from, from_ts) >= from_ts {
            return Err(from.refuse(text!(
                "must be later than the `from` before it",
                "须晚于上一项的 `from`"
            )));
        }
        let [opening, closing] =
            ["opening", "closing"].map(|key| table.read(key, noted).map(Option::unwrap_or_default));
        Ok(Meter {
            from_ts,
            is_primary: table.read("values", is_primary)?,
            opening: opening?,
            closing: closing?,
            ..meter(table, "number")?
        })
    })
}

fn instant(field: Field<'_>) -> Result<i64> {
    let text = field.text()?;
    let local = || {
        super::gateway::timezone_of(field.document)
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    let time = text.parse::<jiff::Timestamp>().ok().or_else(local);
    time.map(|it| it.as_millisecond()).ok_or_else(|| {
        field.refuse(text!(
            "is not a time such as \"2026-12-10\" or \"2026-12-10T14:30\"",
            "不是时间，应形如 \"2026-12-10\" 或 \"2026-12-10T14:30\""
        ))
    })
}

/// A `from`, in the gateway's timezone.
pub fn local_time(field: Field<'_>) -> Option<DateTime> {
    let time = jiff::Timestamp::from_millisecond(instant(field).ok()?).ok()?;
    Some(super::gateway::timezone_of(field.document).to_datetime(time))
}

fn noted(field: Field<'_>) -> Result<Noted> {
    let Ok(table) = field.open_table() else { return Ok(Noted::MainTotal(values::factor(field)?)) };
    let point = |field: Field<'_>| match total_of(field.key) {
        Some(_) => Ok((field.key.to_owned(), values::factor(field)?)),
        None => Err(field.error(text!(
            "is not a cumulative point, such as energy_import or energy_import_t1",
            "不是累计量点位，应形如 energy_import 或 energy_import_t1"
        ))),
    };
    table.fields().map(point).collect::<Result<_>>().map(Noted::ByPoint)
}

fn positive(field: Field<'_>) -> Result<Number> {
    let number = values::factor(field)?;
    if number.digits > 0 {
        Ok(number)
    } else {
        Err(field.refuse(text!("must be above 0", "须大于 0")))
    }
}

fn ratio(field: Field<'_>) -> Result<Number> {
    parse_ratio(&field.text()?).ok_or_else(|| {
        field.refuse(text!(
            "is not a ratio above 0, such as 40, \"200/5\" or \"10kV/100V\"",
            "不是大于 0 的变比，应形如 40、\"200/5\" 或 \"10kV/100V\""
        ))
    })
}

/// One number, or two as on a nameplate. Their quotient must be an exact decimal.
pub fn parse_ratio(text: &str) -> Option<Number> {
    let is_modest = |it: &Number| {
        (1..10i128.pow(18)).contains(&{ it.digits }) && (-24..=18).contains(&it.exponent)
    };
    let side = |text: &str| {
        let text = text.trim().to_lowercase();
        let unit_at = text.find(['k', 'a', 'v']).unwrap_or(text.len());
        let exponent = match &text[unit_at..] {
            "" => None,
            "a" | "v" => Some(0),
            "ka" | "kv" => Some(3),
            _ => return None,
        };
        Some((text[..unit_at].trim().parse().ok().filter(is_modest)?, exponent))
    };
    let Some((top, bottom)) = text.split_once(['/', ':', '／', '：']) else {
        return text.parse().ok().filter(is_modest);
    };
    let ((top, top_unit), (bottom, bottom_unit)) = (side(top)?, side(bottom)?);
    // In 10/0.1kV one unit serves both. In 10kV/100 it is not clear that it does.
    let shift = match (top_unit, bottom_unit) {
        (Some(3), None) => return None,
        (top, bottom) => top.zip(bottom).map_or(0, |(top, bottom)| top - bottom),
    };
    let top = top.checked_mul(Number::new(1, shift))?;
    let digits = top.checked_mul(Number::new(1, MAX_RATIO_DECIMALS))?.rounded_quotient(bottom)?;
    let quotient = Number::new(digits, -MAX_RATIO_DECIMALS).plain();
    (quotient.checked_mul(bottom)?.normalized() == top.normalized())
        .then_some(quotient)
        .filter(is_modest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn ratios_are_read_as_nameplates_give_them_or_not_at_all() {
        for (text, expected) in [
            ("200/5", "40"),
            ("200／5A", "40"),
            ("75:5", "15"),
            ("10kV/100V", "100"),
            ("10/0.1kV", "100"),
            ("380/100", "3.8"),
            ("40.0", "40.0"),
        ] {
            assert_eq!(super::parse_ratio(text).unwrap().to_string(), expected, "{text}");
        }
        for text in ["100/3", "200/0", "-200/5", "10kV/100", "200/5/1", "40A", "1e30/1", ""] {
            assert_eq!(super::parse_ratio(text), None, "{text}");
        }
    }
}
