//! Factors in prose, such as `x0.1`, `单位0.1V` and `divide by 10`.

use metergate_sheet::narrow;
use metergate_telemetry::Number;

use crate::scale::{ONE, reciprocal, shown_decimals, within_bounds};
use crate::words::{begins_with, ends_in, mentions, numbers};

const SIGNS: [char; 5] = ['x', '×', '*', '/', '÷'];
/// Each counts only with a number after it.
const TIMES_WORDS: &str = "multiplyby multipliedby multiplywith 乘以 乘 放大 扩大 放大了 扩大了";
const OVER_WORDS: &str = "divideby dividedby divby geteiltdurch 除以 除 缩小";
const FACTOR_WORDS: &str = "scaledby scale scaling factor faktor gain multiplier 系数 倍率";
const UNIT_WORDS: &str = "unit units unitof unitsof einheit 单位 单位为 单位是";
const STEP_WORDS: &str = "resolution resolutionof lsb 分辨率 分辨率为 系数 系数为";
const PHRASES: &str = "tenths hundredths thousandths 位小数 decimalplace onedecimal twodecimal \
    threedecimal decivolt centivolt nachkomma 十倍 百倍 千倍";
const MAX_DECIMALS: i16 = 4;
const EXAMPLE_WORDS: &[&str] = &["=", "表示", "代表", "即", "means", "represents"];
const MAX_UNIT_CHARS: usize = 6;

#[derive(Clone, PartialEq)]
pub(crate) enum Hint {
    /// As in `x0.1` or `(0.1V)`, which have one reading. With the unit, if it has one.
    Step(Number, Option<String>),
    /// The step of `2 decimal places`. Beside another scale, that is only how the value is shown.
    Decimals(Number),
    /// `x10`, which is written for a register that holds ten times the value, and for a tenth.
    Times(Number),
    /// The 0.1 of `divide by 10`.
    Over(Number),
    Unclear,
    /// A fraction with nothing to say what it is.
    Faint,
}

/// A float needs no factor, so a bare `0.1` beside one is its accuracy.
pub(crate) fn scale(text: &str, is_float: bool) -> Option<Hint> {
    let counts = [
        ("一位小数", "1位小数"),
        ("两位小数", "2位小数"),
        ("二位小数", "2位小数"),
        ("三位小数", "3位小数"),
    ];
    let shown = counts
        .iter()
        .fold(String::from_iter(text.chars().map(narrow)), |text, it| text.replace(it.0, it.1));
    let text = shown.to_ascii_lowercase();
    let hints = numbers(&text).filter_map(|(before, number, after)| {
        let around = (&shown[..before.len()], &shown[shown.len() - after.len()..]);
        Figure { head: before.trim_end(), before, number, after, around, is_float }.hint()
    });
    let hint = hints.reduce(|one, other| match (one, other) {
        (Hint::Faint, it) | (it, Hint::Faint) => it,
        (Hint::Step(step, unit), Hint::Decimals(same) | Hint::Step(same, _))
        | (Hint::Decimals(same), Hint::Step(step, unit))
            if step == same =>
        {
            Hint::Step(step, unit)
        }
        (one, other) if one == other => one,
        _ => Hint::Unclear,
    });
    match hint {
        None | Some(Hint::Faint)
            if !is_float && mentions(&text, PHRASES) && !text.contains("0位小数") =>
        {
            Some(Hint::Unclear)
        }
        None if !is_float && is_range(&text) && shown_decimals(&text) > 0 => Some(Hint::Faint),
        None if !is_float && has_example(&text) => Some(Hint::Faint),
        hint => hint,
    }
}

/// `2301 = 230.1V` or `1 = 100 W`, and not a list of states.
fn has_example(text: &str) -> bool {
    let mut splits = EXAMPLE_WORDS.iter().flat_map(|word| text.match_indices(word));
    let (Some((at, word)), None) = (splits.next(), splits.next()) else { return false };
    let raw = numbers(&text[..at]).last().filter(|it| it.2.trim().is_empty());
    let value =
        numbers(&text[at + word.len()..]).next().filter(|it| matches!(it.0.trim(), "" | "-"));
    raw.zip(value).is_some_and(|((_, raw, _), (_, value, after))| {
        raw != value && (value.contains('.') || after.trim_start().starts_with(is_in_unit))
    })
}

fn is_range(text: &str) -> bool {
    numbers(text).any(|(_, _, after)| {
        let rest = ["~", "-", "to ", "…", "..", "至"]
            .iter()
            .find_map(|it| after.trim_start().strip_prefix(it));
        let rest = rest.unwrap_or_default().trim_start_matches([' ', '+', '.']);
        rest.starts_with(|it: char| it.is_ascii_digit())
    })
}

/// One number of a text.
struct Figure<'a> {
    before: &'a str,
    /// `before`, without its last spaces.
    head: &'a str,
    number: &'a str,
    after: &'a str,
    /// `before` and `after` in their own letter case.
    around: (&'a str, &'a str),
    is_float: bool,
}

impl Figure<'_> {
    fn hint(&self) -> Option<Hint> {
        if begins_with(self.after, "位小数 decimal nachkomma")
            && self.after.trim_start().starts_with(char::is_alphabetic)
        {
            let count = self.number.parse::<i16>().ok().filter(|it| *it > 0 && !self.is_float)?;
            let is_clear = count <= MAX_DECIMALS && !ends_in(self.head, "upto max 最多 高 低");
            return Some(if is_clear {
                Hint::Decimals(Number::new(1, -count))
            } else {
                Hint::Unclear
            });
        }
        let value = self.number.replace(',', ".").parse().ok().and_then(within_bounds)?;
        let may_be_thousand = matches!(self.number, "1,000" | "1.000") && self.sign().is_some();
        let is_exponential = matches!(self.number, "1" | "10") && self.after.starts_with("e-");
        if may_be_thousand || is_exponential || (self.number == "10" && self.after.starts_with('^'))
        {
            return Some(Hint::Unclear);
        }
        (value.digits != 0 && value != ONE).then_some(())?;
        self.operation(value).or_else(|| self.step(value))
    }

    /// Not that of `max 10`, `0x10`, `5/10` or a path.
    fn sign(&self) -> Option<char> {
        let sign = self.head.chars().next_back().filter(|it| SIGNS.contains(it))?;
        let glued = self.head[..self.head.len() - sign.len_utf8()].chars().next_back();
        let is_part = |it: char| it.is_ascii_digit() || (sign == 'x' && it.is_ascii_alphabetic());
        let is_in_path = sign == '/' && self.after.starts_with('/');
        (!glued.is_some_and(is_part) && !is_in_path).then_some(sign)
    }

    fn is_last(&self) -> bool {
        self.after.trim_start_matches([' ', ')', ']', '.', '。']).is_empty()
    }

    fn operation(&self, value: Number) -> Option<Hint> {
        let (is_power, is_fraction) = (value.digits == 1, value.exponent < 0);
        // `Input X2` is a terminal, and `kWh/15min` a unit.
        let sign = self.sign().filter(|sign| {
            is_power || is_fraction || (*sign != 'x' && (*sign != '/' || self.is_last()))
        });
        let over = || reciprocal(value).filter(|_| !is_fraction).map_or(Hint::Unclear, Hint::Over);
        let times = || if is_fraction { Hint::Unclear } else { Hint::Times(value) };
        Some(match sign {
            Some('/' | '÷') => match (over(), self.unit_in_brackets()) {
                (Hint::Over(step), unit @ Some(_)) if is_power => Hint::Step(step, unit),
                (hint, _) => hint,
            },
            Some(_) if is_fraction && self.is_last() => Hint::Step(value, None),
            Some(_) => times(),
            None if ends_in(self.head, OVER_WORDS) || (is_power && self.head.ends_with("1/")) => {
                over()
            }
            None if ends_in(self.head, TIMES_WORDS) && is_fraction && self.is_last() => {
                Hint::Step(value, None)
            }
            None if ends_in(self.head, TIMES_WORDS)
                || (is_power && self.after.starts_with('倍')) =>
            {
                times()
            }
            None if is_power && !is_fraction && ends_in(self.head, FACTOR_WORDS) => times(),
            None if is_power
                && !is_fraction
                && (self.after.starts_with("ths") || self.after.trim_end_matches(')') == "x") =>
            {
                times()
            }
            None => return None,
        })
    }

    /// The A of `[A/100]`.
    fn unit_in_brackets(&self) -> Option<String> {
        let (_, unit) =
            self.around.0.strip_suffix('/').filter(|_| self.is_last())?.rsplit_once(['(', '['])?;
        let is_unit = (1..=4).contains(&unit.len()) && unit.chars().all(is_in_unit);
        (is_unit && !mentions(unit, "x raw val data")).then(|| unit.to_owned())
    }

    /// The unit after the number, which may be empty, if the clause ends there.
    fn unit(&self) -> Option<&str> {
        let after = self.around.1.trim_start();
        let (unit, rest) = after.split_at(after.find(|it| !is_in_unit(it)).unwrap_or(after.len()));
        let is_end = rest.trim_start().chars().next().is_none_or(|it| ")],;。.".contains(it));
        let unit = ["/bit", "/LSB"].iter().find_map(|it| unit.strip_suffix(it)).unwrap_or(unit);
        (is_end && unit.chars().count() <= MAX_UNIT_CHARS).then_some(unit)
    }

    fn is_per_bit(&self) -> bool {
        let rest = self.after.trim_start().trim_start_matches(|it| it != '/' && is_in_unit(it));
        rest.starts_with("/bit") || rest.starts_with("/lsb")
    }

    fn step(&self, value: Number) -> Option<Hint> {
        let (is_power, is_fraction) = (value.digits == 1, value.exponent < 0);
        let (unit, head) = (self.unit(), self.head);
        let has_unit = unit.is_some_and(|it| !it.is_empty());
        let is_signed = head.ends_with(['-', '~', '<', '>', '≤', '≥', '±']);
        // `Unit 10` is a device.
        let is_named =
            ends_in(head, UNIT_WORDS) && (is_fraction || (has_unit && !head.ends_with("unit")));
        let is_alone = has_unit && (head.is_empty() || head.ends_with(['(', '[']));
        let is_step = is_named
            || (is_fraction && (ends_in(head, STEP_WORDS) || (is_alone && is_power)))
            || (has_unit && self.is_per_bit());
        let is_range =
            self.after.trim_start().starts_with(['-', '~']) || self.after.starts_with(" to ");
        let is_glued = self.before.ends_with(|it: char| it.is_ascii_alphabetic());
        match unit {
            _ if self.is_float => {
                (is_named || (is_power && ends_in(head, FACTOR_WORDS))).then_some(Hint::Unclear)
            }
            Some(unit) if is_step && !is_signed => {
                Some(Hint::Step(value, has_unit.then(|| unit.to_owned())))
            }
            _ if is_named || (is_fraction && !is_range && ends_in(head, FACTOR_WORDS)) => {
                Some(Hint::Unclear)
            }
            _ => {
                let is_bare = is_power && is_fraction && !is_range && !is_glued && !is_signed;
                let is_like_a_step =
                    is_alone && (is_fraction || (is_power && !matches!(unit, Some("%" | "min"))));
                (is_bare || is_like_a_step).then_some(Hint::Faint)
            }
        }
    }
}

fn is_in_unit(character: char) -> bool {
    character.is_ascii_alphabetic() || "%°℃℉Ωμ³/".contains(character)
}
