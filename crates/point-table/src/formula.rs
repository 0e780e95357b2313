//! Formulas such as `x * 0.1 - 40`, `raw / 100`, `scale(0.1)` and `x * pow(10, sf['40075'])`.
//!
//! Only what a profile can say exactly is accepted: a factor, a power of ten from another
//! register, and a sum.

use metergate_sheet::{folded, position_in};
use metergate_telemetry::Number;

use crate::scale::{ONE, reciprocal, within_bounds};

/// This also bounds the depth of the recursion.
const MAX_FORMULA_BYTES: usize = 200;
const VARIABLES: &str = "x raw rawvalue value val v data reading register registervalue 原始值 \
    原始数据 寄存器值 寄存器数值 读数 读值 读取值";
const PLACEHOLDERS: &[&str] = &["%s", "${value}", "{value}", "{x}"];
const ZERO: Number = Number::integer(0);

/// raw × `scale` × 10^`power` + `offset`.
#[derive(Clone, Debug)]
pub(crate) struct Formula {
    pub(crate) scale: Number,
    pub(crate) offset: Number,
    /// The name or the address of the row that holds it.
    pub(crate) power: Option<String>,
    /// If each register holds four digits: whether the low ones come first.
    pub(crate) mod10k: Option<bool>,
}

/// `factor` × `of` + `sum`.
#[derive(Clone)]
struct Term {
    factor: Number,
    of: Unknown,
    sum: Number,
}

#[derive(Clone, PartialEq)]
enum Unknown {
    Nothing,
    Raw,
    Row(String),
    PowerOfRow(String),
    RawTimesPowerOfRow(String),
}

pub(crate) fn parse(text: &str) -> Option<Formula> {
    let text = Some(text).filter(|it| it.len() <= MAX_FORMULA_BYTES).map(folded)?;
    let text = text.replace(' ', "").replace('×', "*").replace('÷', "/").replace("**", "^");
    let text = PLACEHOLDERS.iter().fold(text, |text, it| text.replace(it, "x"));
    let text = text.strip_prefix("y=").or(text.strip_prefix('=')).unwrap_or(&text);
    let plain = Formula { scale: ONE, offset: ZERO, power: None, mod10k: None };
    let call = text.strip_suffix(')').and_then(|it| it.split_once('('));
    let text = match call {
        Some(("mod10k", reversed @ ("" | "false" | "true"))) => {
            return Some(Formula { mod10k: Some(reversed == "true"), ..plain });
        }
        Some(("scale_reg_pow_10", row)) => {
            return Some(Formula { power: Some(row.to_owned()), ..plain });
        }
        Some(("scale", factor)) => format!("x*({factor})"),
        _ if text.starts_with(['*', '/']) => format!("x{text}"),
        _ => text.to_owned(),
    };
    let mut parser = Parser { rest: &text };
    let term = parser.sum().filter(|it| parser.rest.is_empty() && it.factor.digits != 0)?;
    let power = match term.of {
        Unknown::Raw => None,
        Unknown::RawTimesPowerOfRow(row) => Some(row),
        _ => return None,
    };
    Some(Formula {
        scale: within_bounds(term.factor)?,
        offset: within_bounds(term.sum)?,
        power,
        ..plain
    })
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|it| !belongs(it)).unwrap_or(self.rest.len()));
        taken
    }

    fn sum(&mut self) -> Option<Term> {
        let mut term = self.product()?;
        // A minus is read as the sign of what follows it.
        while self.eat("+") || self.rest.starts_with('-') {
            term = term.plus(self.product()?)?;
        }
        Some(term)
    }

    fn product(&mut self) -> Option<Term> {
        let mut term = self.signed()?;
        loop {
            if self.eat("*") {
                term = term.times(self.signed()?)?;
            } else if self.eat("/") {
                let divisor = within_bounds(self.signed()?.constant()?)?;
                term = term.scaled(reciprocal(divisor)?)?;
            } else {
                return Some(term);
            }
        }
    }

    fn signed(&mut self) -> Option<Term> {
        if self.eat("-") {
            self.signed()?.scaled(Number::integer(-1))
        } else if self.eat("10^") {
            self.signed()?.power_of_ten()
        } else if self.eat("math.pow(10,") || self.eat("pow(10,") {
            self.closed()?.power_of_ten()
        } else if self.eat("(") {
            self.closed()
        } else if self.eat("sf[") {
            let row = self.take(|it| it != ']').trim_matches(['\'', '"']);
            self.eat("]").then(|| Term::of(Unknown::Row(row.to_owned())))
        } else if self.rest.starts_with(|it: char| it.is_ascii_digit()) {
            let number = self.take(|it| it.is_ascii_digit() || it == '.').parse().ok()?;
            let number = Term::number(within_bounds(number)?);
            if self.eat("x") { number.times(Term::of(Unknown::Raw)) } else { Some(number) }
        } else {
            let word = Some(self.take(|it| it.is_alphanumeric() || it == '_'));
            let word = word.filter(|it| !it.is_empty())?;
            let is_raw = position_in(VARIABLES, word).is_some();
            Some(Term::of(if is_raw { Unknown::Raw } else { Unknown::Row(word.to_owned()) }))
        }
    }

    fn closed(&mut self) -> Option<Term> {
        self.sum().filter(|_| self.eat(")"))
    }
}

impl Term {
    fn of(of: Unknown) -> Self {
        Self { factor: ONE, of, sum: ZERO }
    }

    fn number(sum: Number) -> Self {
        Self { factor: ZERO, of: Unknown::Nothing, sum }
    }

    fn constant(&self) -> Option<Number> {
        (self.of == Unknown::Nothing).then_some(self.sum)
    }

    fn scaled(self, by: Number) -> Option<Self> {
        let times = |number: Number| within_bounds(number.checked_mul(by)?);
        Some(Self { factor: times(self.factor)?, sum: times(self.sum)?, of: self.of })
    }

    fn plus(self, other: Self) -> Option<Self> {
        let (term, number) =
            if self.of == Unknown::Nothing { (other, self) } else { (self, other) };
        Some(Self { sum: within_bounds(term.sum.checked_add(number.constant()?)?)?, ..term })
    }

    fn times(self, other: Self) -> Option<Self> {
        match (&self.of, &other.of) {
            (Unknown::Nothing, _) => other.scaled(self.sum),
            (_, Unknown::Nothing) => self.scaled(other.sum),
            (Unknown::Raw, Unknown::PowerOfRow(row)) | (Unknown::PowerOfRow(row), Unknown::Raw)
                if self.sum.digits == 0 && other.sum.digits == 0 =>
            {
                let product = Self::of(Unknown::RawTimesPowerOfRow(row.clone()));
                product.scaled(self.factor)?.scaled(other.factor)
            }
            _ => None,
        }
    }

    fn power_of_ten(self) -> Option<Self> {
        let factor =
            within_bounds(Number::new(1, self.sum.to_string().parse::<i8>().ok()?.into()))?;
        match self.of {
            Unknown::Nothing => Some(Self::number(factor)),
            Unknown::Row(row) if self.factor == ONE => {
                Some(Self { factor, of: Unknown::PowerOfRow(row), sum: ZERO })
            }
            _ => None,
        }
    }
}
