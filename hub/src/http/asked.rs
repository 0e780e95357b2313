//! A request's parameters. One that no route has taken is refused, since ignoring it would widen the answer.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use metergate_consumption::midnight;
use metergate_telemetry::is_id;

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
            Err(Refusal::bad(format!("it may have {most} `{name}` at most")))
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
            Refusal::bad(format!("`{name}` must have 1 to 128 bytes, and no control characters"))
        })
    }

    pub(super) fn id(&mut self, name: &str) -> Result<Option<String>, Refusal> {
        Ok(self.ids(name, 1)?.pop())
    }

    /// `form` says what it must be.
    pub(super) fn parsed<T>(
        &mut self,
        name: &str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        self.one(name)?
            .map(|it| parse(&it).ok_or_else(|| Refusal::bad(format!("`{name}` must be {form}"))))
            .transpose()
    }

    /// Whether it is given, with the one value that it can have.
    pub(super) fn is(&mut self, name: &str, value: &str) -> Result<bool, Refusal> {
        Ok(self.parsed(name, value, |it| (it == value).then_some(()))?.is_some())
    }

    pub(super) fn search(&mut self) -> Result<Search, Refusal> {
        let words = self.parsed("search", &format!("{MAX_SEARCH_BYTES} bytes at most"), |it| {
            let words = it.split_whitespace().map(str::to_lowercase);
            (it.len() <= MAX_SEARCH_BYTES).then(|| words.collect())
        });
        Ok(Search(words?.unwrap_or_default()))
    }

    pub(super) fn limit(&mut self) -> Result<Option<usize>, Refusal> {
        self.parsed("limit", &format!("from 1 to {MAX_LIMIT}"), |it| {
            it.parse().ok().filter(|it| (1..=MAX_LIMIT).contains(it))
        })
    }

    pub(super) fn time(&mut self, name: &str) -> Result<Option<Time>, Refusal> {
        let form = "a date such as 2026-11-01, Unix ms, or a time such as 2026-11-01T00:00:00Z, with %2B for a plus";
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
            format!("this route takes no {:?}", name.chars().take(50).collect::<String>())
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
