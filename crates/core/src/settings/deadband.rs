//! `deadband` and `max_silence`: which polled values are worth a record.

use std::collections::HashMap;
use std::time::Duration;

use metergate_telemetry::Number;
use metergate_text::text;

use super::Result;
use super::field::{Field, Table, nearest};

const USUAL_SILENCE: Duration = Duration::from_mins(15);

#[derive(Clone, Default)]
pub struct Deadbands {
    pub by_point: HashMap<String, Band>,
    /// After this long a value is reported even if it has not moved.
    pub max_silence: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Band {
    Absolute(Number),
    /// Of the value that was last reported.
    Percent(Number),
}

impl Deadbands {
    /// `of_points` are those that stand in the points themselves. `names` are the device's own
    /// points, and `is_known` tells any other name that it can give.
    pub fn read<'a>(
        device: Table<'_>,
        of_points: impl IntoIterator<Item = (String, Band)>,
        names: impl Iterator<Item = &'a str> + Clone,
        is_known: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut by_point = HashMap::from_iter(of_points);
        for field in device.read("deadband", Field::open_table)?.into_iter().flat_map(Table::fields)
        {
            if !is_known(field.key) && !names.clone().any(|name| name == field.key) {
                return Err(field.error(match nearest(field.key, names) {
                    Some(name) => text!(
                        "the device has no such point; the nearest is `{name}`",
                        "设备没有这个点位，最接近的是 `{name}`"
                    ),
                    None => text!("the device has no such point", "设备没有这个点位"),
                }));
            }
            by_point.insert(field.key.to_owned(), Band::read(field)?);
        }
        if by_point.is_empty() {
            device.forbid(
                &["max_silence"],
                text!("a device without a `deadband`", "未设置 `deadband` 的设备"),
            )?;
        }
        let max_silence = device.read("max_silence", Field::interval)?.unwrap_or(USUAL_SILENCE);
        Ok(Self { by_point, max_silence })
    }

    /// For a point whose values are converted, since its band is in the file's unit.
    pub fn convert(&mut self, point: &str, factor: Number) {
        if let Some(Band::Absolute(width)) = self.by_point.get_mut(point) {
            *width = width.checked_mul(factor).unwrap_or(*width);
        }
    }
}

impl Band {
    pub fn read(field: Field<'_>) -> Result<Self> {
        let text = field.text()?;
        let amount = |text: &str| text.trim().parse::<Number>().ok().filter(|it| it.digits >= 0);
        let band = match text.trim().strip_suffix(['%', '％']) {
            Some(percent) => amount(percent).map(Self::Percent),
            None => amount(&text).map(Self::Absolute),
        };
        band.ok_or_else(|| {
            field.refuse(text!(
                "is not an amount such as 0.5, or a share such as \"2%\"",
                "须为 0.5 这样的数值，或 \"2%\" 这样的百分比"
            ))
        })
    }
}
