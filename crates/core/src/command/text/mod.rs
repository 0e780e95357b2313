//! Results as people read them, in English or Chinese. Only this text is ever multiplied.

mod amounts;
mod faults;
mod settings;
mod status_words;

use super::Target;
use super::task_runner::Ending;
use metergate_text::Text;
use std::time::Duration;

use jiff::Timestamp;
use metergate_telemetry::{
    Amount, Amounts, Change, ItemResult, Number, Step, Translation, Value, points,
};
use metergate_text::{Language, say};

use self::amounts::Ratios;
pub(super) use self::faults::{ending, leaves_doubt};
use crate::settings::{Gateway, MeteringPoint};
use crate::terminal::{Fault, PointValues};

pub(super) struct ResultFormatter<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) point: &'a MeteringPoint,
    pub(super) clock_is_synced: bool,
}

fn other(language: Language) -> Language {
    match language {
        Language::English => Language::Chinese,
        Language::Chinese => Language::English,
    }
}

/// A result in `language`, which keeps its words in the other one too.
fn in_both(language: Language, result: impl Fn(Language) -> ItemResult) -> ItemResult {
    let ItemResult { text, lines, amounts, .. } = result(other(language));
    let remark = amounts.map(|it| it.remark).unwrap_or_default();
    let translation = Translation { language: other(language), text, lines, remark };
    ItemResult { translation: Some(translation.into()), ..result(language) }
}

pub(super) fn translated_ending(end: &Ending, language: Language) -> Option<Box<Translation>> {
    let (_, text) = ending(end, other(language))?;
    Some(Translation { language: other(language), text, ..Translation::default() }.into())
}

/// A device's value as a result would show it. One from the past comes with its time, CT and PT.
pub fn amount(
    point: &MeteringPoint,
    past: Option<(i64, [Option<Number>; 2])>,
    name: &str,
    value: &Value,
    unit: Option<&str>,
) -> Amount {
    let ratios = match past {
        Some((ts, ratios)) => Ratios::known(ratios, point.billing.is_primary_at(ts)),
        None => Ratios::new(point, std::iter::empty()),
    };
    amounts::amount(name, value, unit, &ratios)
}

impl ResultFormatter<'_> {
    /// One for each result so far.
    pub(super) fn items(
        &self,
        steps: &[Step],
        results: &[Result<PointValues, Fault>],
    ) -> Vec<ItemResult> {
        let reads = steps.iter().zip(results).filter(|(step, _)| matches!(step, Step::Read(_)));
        let ratios = Ratios::new(self.point, reads.filter_map(|(_, result)| result.as_ref().ok()));
        let item = |(step, result)| {
            in_both(self.gateway.language, |language| self.item(step, result, &ratios, language))
        };
        steps.iter().zip(results).map(item).collect()
    }

    fn item(
        &self,
        step: &Step,
        result: &Result<PointValues, Fault>,
        ratios: &Ratios,
        language: Language,
    ) -> ItemResult {
        let (error, (text, amounts)) = match result {
            Ok(point_values) => (None, self.success(step, point_values, ratios, language)),
            Err(fault) => {
                let (code, text) = faults::fault(step, fault);
                (Some(code.to_owned()), (text.into_string(language), None))
            }
        };
        let (before, values) = match result {
            Ok(found) => (found.before.clone(), found.values()),
            Err(Fault::Shortfall(it)) => (it.before.clone(), it.after.clone()),
            Err(Fault::AfterReading(it)) => (it.1.clone(), Default::default()),
            Err(_) => Default::default(),
        };
        let lines = match result {
            Ok(found) => &found.lines[..],
            Err(Fault::Shortfall(it)) => &it.lines,
            Err(_) => &[],
        };
        ItemResult {
            lines: lines.iter().map(|it| printable(it.get(language))).collect(),
            before,
            item: step.item().to_owned(),
            ok: error.is_none(),
            error,
            text: printable(&text),
            values,
            source_ts: result.as_ref().ok().and_then(|point_values| point_values.source_ts),
            age_ms: result.as_ref().ok().and_then(|it| Some(it.age?.as_millis() as u64)),
            amounts: amounts.map(Box::new),
            translation: None,
        }
    }

    fn success(
        &self,
        step: &Step,
        point_values: &PointValues,
        ratios: &Ratios,
        language: Language,
    ) -> (String, Option<Amounts>) {
        if let Some(summary) = &point_values.summary {
            return (summary.get(language).to_owned(), None);
        }
        let item = match step {
            Step::Read(item) => item,
            Step::Change(_) => return (changed(step, point_values, language), None),
            Step::Refetch(_) => {
                let text = say!(
                    language,
                    "It is being fetched again, between the polls",
                    "已开始在轮询间隙补抄"
                );
                return (text, None);
            }
        };
        let special = match item.as_str() {
            "ratio" => ratios.describe(language),
            "tariff" => settings::tariff_periods(point_values, language),
            "clock" => settings::clocks(point_values, self, language),
            "status" => status_words::describe(point_values, language),
            _ => None,
        };
        let mut parts = Vec::new();
        let missing = point_values
            .points
            .iter()
            .filter(|it| it.value.is_none() && !it.name.ends_with("_time"));
        let missing: Vec<_> = missing.map(|point| points::label(&point.name, language)).collect();
        if !missing.is_empty() {
            parts.push(format!(
                "{}{}",
                say!(language, "not read: ", "未读到："),
                language.list(&missing)
            ));
        }
        if let Some(time) =
            point_values.source_ts.and_then(|ts| Timestamp::from_millisecond(ts).ok())
        {
            let time = self.gateway.timezone.to_datetime(time).strftime("%F %H:%M");
            parts.push(format!("{}{time}", say!(language, "meter read at ", "抄表时间 ")));
        }
        if let Some(age) = point_values.age {
            let age = settings::span(Duration::from_secs(age.as_secs()));
            parts.push(say!(language, "reported {age} ago", "{age}前上报"));
        }
        let semicolon = say!(language, "; ", "；");
        let table = special.is_none().then(|| {
            let conflict = amounts::conflict(point_values, ratios, language);
            let remark = format!("{conflict} {}", parts.join(&semicolon));
            Amounts { rows: amounts::rows(point_values, ratios), remark: printable(remark.trim()) }
        });
        let values =
            special.unwrap_or_else(|| amounts::describe(item, point_values, ratios, language));
        parts.insert(0, values);
        (parts.join(&semicolon), table)
    }
}

/// What each step would send, and to whom.
pub(super) fn dry_run(
    target: &Target,
    steps: &[Step],
    language: Language,
    hide_secrets: fn(&mut [u8]),
) -> Vec<ItemResult> {
    let device = target.device();
    let name = device.point.billing.name.as_deref().unwrap_or(device.id());
    let address = device.origin.source.as_deref().unwrap_or_default();
    let item = |step: &Step, language: Language| {
        let lines = step.change().into_iter().flat_map(|change| match change {
            Change::Write(point, value) => vec![Text::of(format_args!("{point} = {value}"))],
            Change::Downlink(downlink) => {
                let mut payload = downlink.payload.clone();
                hide_secrets(&mut payload);
                vec![Text::of(hex::encode_upper(payload))]
            }
            _ => target.terminal.capabilities.preview(target.index, change),
        });
        ItemResult {
            item: step.item().to_owned(),
            ok: true,
            text: printable(&say!(
                language,
                "It would go to {name} ({address})",
                "将发往 {name}（{address}）"
            )),
            lines: lines.map(|it| printable(it.get(language))).collect(),
            ..ItemResult::default()
        }
    };
    steps.iter().map(|step| in_both(language, |language| item(step, language))).collect()
}

fn changed(step: &Step, point_values: &PointValues, language: Language) -> String {
    let Some((point, held)) =
        point_values.points.first().and_then(|it| Some((it, it.value.as_ref()?)))
    else {
        return say!(language, "The device has received it", "设备已确认收到");
    };
    let amount = match step {
        Step::Change(Change::SetClock | Change::WriteClock) => held.to_string().replace('T', " "),
        _ => amounts::with_unit(held, point.unit.as_deref().unwrap_or_default()),
    };
    let rounded = match (step, held) {
        (Step::Change(Change::Write(_, asked)), Value::Number(held))
            if asked.to_string().parse().map(metergate_telemetry::Number::normalized)
                != Ok(held.normalized()) =>
        {
            say!(language, ", the nearest to {asked}", "（{asked} 的最接近值）")
        }
        (Step::Change(Change::SetClock), _) if point_values.value("broadcast").is_some() => say!(
            language,
            ", by a broadcast that reaches every meter on the bus",
            "（广播校时，总线上的所有电表都会收到）"
        ),
        _ => String::new(),
    };
    format!("{}{amount}{rounded}", say!(language, "Set to ", "已设为 "))
}

/// Text from a device or a caller must not steer a terminal or forge a line.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}
