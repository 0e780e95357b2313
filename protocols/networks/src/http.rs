//! Calls to a cloud, and its answers.

use std::fmt;

use metergate_text::{Text, text};

use crate::Progress;
use crate::event::detail;
use crate::json::Json;

#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    pub method: &'static str,
    pub url: String,
    /// They hold credentials.
    pub headers: Vec<(&'static str, String)>,
    /// To be sent exactly so, as it may be signed. Empty if there is none.
    pub body: String,
}

/// What a cloud says of one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The cloud's id for it, as in the pushes that follow. Always there in the answer to a send.
    pub id: Option<String>,
    pub progress: Progress,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    /// The call had no effect.
    #[error("{}", text!("the cloud refused: {_0}", "云平台拒绝：{_0}"))]
    Refused(Text),
    /// The call may have had its effect, so repeating it may send a command twice.
    #[error("{}", text!("the cloud's answer, with HTTP status {_0}, is not understood", "无法解析云平台的应答（HTTP 状态码 {_0}）"))]
    Unclear(u16),
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Request({} {})", self.method, self.url)
    }
}

pub(crate) fn url(base: &str, path: &str, query: &[(&str, &str)]) -> String {
    let pairs = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    format!(
        "{}{path}{}{pairs}",
        base.trim_end_matches('/'),
        if query.is_empty() { "" } else { "?" }
    )
}

/// The body of an answer whose own code says success. The clouds refuse with any HTTP status, but
/// a 5xx may come from a proxy that gave up waiting.
pub(crate) fn success(status: u16, body: &[u8]) -> Result<Json, AnswerError> {
    let json = Json::parse(body).unwrap_or(Json::Null);
    let code = json["code"].or(&json["errno"]).or(&json["error_code"]);
    let reason = json["msg"].or(&json["error"]).or(&json["error_desc"]);
    match (status, code.integer::<i64>()) {
        (200..=299, Some(0)) => Ok(json),
        (408 | 500.., _) | (_, Some(0)) => Err(AnswerError::Unclear(status)),
        _ if !code.is_null() => Err(AnswerError::Refused(Text::of(detail(&[code, reason])))),
        (400..=499, _) => {
            Err(AnswerError::Refused(text!("HTTP status {status}", "HTTP 状态码 {status}")))
        }
        _ => Err(AnswerError::Unclear(status)),
    }
}

impl Answer {
    /// A command that was taken without an id cannot be followed.
    pub(crate) fn taken(self, status: u16) -> Result<Self, AnswerError> {
        let progress =
            if self.progress == Progress::Unknown { Progress::Queued } else { self.progress };
        self.id.as_ref().ok_or(AnswerError::Unclear(status))?;
        Ok(Self { progress, ..self })
    }
}
