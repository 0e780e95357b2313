//! A request's parameters. One that no route has taken is refused, since ignoring it would widen the answer.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use metergate_consumption::midnight;
use metergate_telemetry::is_id;
use metergate_text::{Text, text};

use crate::refusal::Refusal;
use crate::store::END_OF_TIME;

const MAX_LIMIT: usize = 10_000;
const MAX_SEARCH_BYTES: usize = 256;

pub(super) struct Asked(Vec<(String, String)>);

/// Words in lower case, each of which must be found.
pub(super) struct Search(Vec<String>);

#[derive(Clone, Copy)]
pub(super) enum Time {
    /// Its 00:00, in the timezone of whatever is asked about.
    Date(Date),
    Instant(i64),
}

impl Asked {
    pub(super) fn new(query: Option<String>) -> Self {
        Self(
            url::form_urlencoded::parse(query.unwrap_or_default().as_bytes())
                .into_owned()
                .filter(|it| !it.1.is_empty())
                .collect(),
        )
    }

    pub(super) fn all(&mut self, name: &str, most: usize) -> Result<Vec<String>, Refusal> {
        let values = Vec::from_iter(self.0.extract_if(.., |it| it.0 == name).map(|it| it.1));
        if values.len() > most {
            Err(Refusal::bad(text!(
                "it may have {most} `{name}` at most",
                "`{name}` 最多只能有 {most} 个"
            )))
        } else {
            Ok(values)
        }
    }

    pub(super) fn one(&mut self, name: &str) -> Result<Option<String>, Refusal> {
        Ok(self.all(name, 1)?.pop())
    }

    pub(super) fn ids(&mut self, name: &str, most: usize) -> Result<Vec<String>, Refusal> {
        let ids = Some(self.all(name, most)?).filter(|all| all.iter().all(|it| is_id(it)));
        ids.ok_or_else(|| {
            Refusal::bad(text!(
                "`{name}` must have 1 to 128 bytes, and no control characters",
                "`{name}` 须为 1 至 128 字节，且不含控制字符"
            ))
        })
    }

    pub(super) fn id(&mut self, name: &str) -> Result<Option<String>, Refusal> {
        Ok(self.ids(name, 1)?.pop())
    }

    /// `form` says what it must be.
    pub(super) fn parsed<T>(
        &mut self,
        name: &str,
        form: Text,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        self.one(name)?
            .map(|it| {
                parse(&it).ok_or_else(|| {
                    Refusal::bad(text!("`{name}` must be {form}", "`{name}` 须为{form}"))
                })
            })
            .transpose()
    }

    pub(super) fn cursor<T>(
        &mut self,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        self.parsed("cursor", text!("the `next` of the page before", "上一页的 `next`"), parse)
    }

    /// Whether it is given, with the one value that it can have.
    pub(super) fn is(&mut self, name: &str, value: &str) -> Result<bool, Refusal> {
        Ok(self
            .parsed(name, text!("{value}", " `{value}`"), |it| (it == value).then_some(()))?
            .is_some())
    }

    pub(super) fn search(&mut self) -> Result<Search, Refusal> {
        let words = self.parsed(
            "search",
            text!("{MAX_SEARCH_BYTES} bytes at most", "不超过 {MAX_SEARCH_BYTES} 字节的文本"),
            |it| {
                let words = it.split_whitespace().map(str::to_lowercase);
                (it.len() <= MAX_SEARCH_BYTES).then(|| words.collect())
            },
        );
        Ok(Search(words?.unwrap_or_default()))
    }

    pub(super) fn limit(&mut self) -> Result<Option<usize>, Refusal> {
        self.parsed("limit", text!("from 1 to {MAX_LIMIT}", " 1 至 {MAX_LIMIT} 的整数"), |it| {
            it.parse().ok().filter(|it| (1..=MAX_LIMIT).contains(it))
        })
    }

    pub(super) fn time(&mut self, name: &str) -> Result<Option<Time>, Refusal> {
        let form = text!(
            "a date such as 2026-11-01, Unix ms, or a time such as 2026-11-01T00:00:00Z, with %2B for a plus",
            "日期（如 2026-11-01）、毫秒时间戳或时间（如 2026-11-01T00:00:00Z，加号写作 %2B）"
        );
        self.parsed(name, form, |text| {
            let instant = text
                .parse()
                .ok()
                .or_else(|| Some(text.parse::<Timestamp>().ok()?.as_millisecond()));
            // 20261101 is far more likely to be meant as a date than as a time in 1970.
            let instant = instant
                .filter(|_| text.len() != 8)
                .map(|it| Time::Instant(it.clamp(0, END_OF_TIME)));
            instant.or_else(|| Date::strptime("%Y-%m-%d", text).ok().map(Time::Date))
        })
    }

    pub(super) fn end(self) -> Result<(), Refusal> {
        let quoted = |name: &String| {
            let name = name.chars().take(50).collect::<String>();
            text!("this route takes no {name:?}", "此接口不接受参数 {name:?}")
        };
        self.0.first().map_or(Ok(()), |it| Err(Refusal::bad(quoted(&it.0))))
    }
}

impl Search {
    pub(super) fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        self.0.is_empty() || {
            let text = Vec::from_iter(texts).join(" ").to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }
}

impl Time {
    pub(super) fn at(self, timezone: &TimeZone) -> i64 {
        match self {
            Self::Date(date) => midnight(date, timezone),
            Self::Instant(ts) => ts,
        }
    }
}
