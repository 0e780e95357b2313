//! The command API.

use std::time::Duration;

use serde_json::json;

use crate::event::detail;
use crate::secret::hmac_sha1;
use crate::{Answer, AnswerError, Progress, Request, Secret, http};

/// The longest that the cloud holds a command.
const MAX_TTL_S: u64 = 864_000;
const COMMAND: &str = "/aep_device_command/command";

/// Every call takes the time in Unix ms, which must be within about 30 s of the cloud's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Api {
    pub base_url: String,
    pub app_key: String,
    pub app_secret: Secret,
    pub master_key: Secret,
    pub product_id: u64,
}

impl Api {
    pub const DEFAULT_URL: &str = "https://ag-api.ctwing.cn";
    /// In the answer to [`Api::clock`], the header with the cloud's time in Unix ms.
    pub const CLOCK_HEADER: &str = "x-ag-timestamp";

    /// Bytes for a pass-through product. The cloud cannot tell a repeat of this call from a new one.
    pub fn send(&self, device_id: &str, payload: &[u8], ttl: Duration, now: i64) -> Request {
        let body = json!({
            "content": { "dataType": 2, "payload": hex::encode(payload) },
            "deviceId": device_id,
            "operator": "metergate",
            "productId": self.product_id,
            // At 0 the cloud would not hold it at all.
            "ttl": ttl.as_secs().clamp(1, MAX_TTL_S),
        });
        self.signed("POST", COMMAND, "20190712225145", &[], body.to_string(), now)
    }

    pub fn query(&self, device_id: &str, id: &str, now: i64) -> Request {
        let product_id = self.product_id.to_string();
        let query = [("commandId", id), ("deviceId", device_id), ("productId", &product_id)];
        self.signed("GET", COMMAND, "20190712225241", &query, String::new(), now)
    }

    pub fn clock(&self) -> Request {
        let url = http::url(&self.base_url, "/echo", &[]);
        Request { method: "GET", url, headers: Vec::new(), body: String::new() }
    }

    pub fn parse_sent(status: u16, body: &[u8]) -> Result<Answer, AnswerError> {
        Self::parse_state(status, body)?.taken(status)
    }

    /// The answer to a query.
    pub fn parse_state(status: u16, body: &[u8]) -> Result<Answer, AnswerError> {
        let result = &http::success(status, body)?["result"];
        let (state, code) = (&result["commandStatus"], &result["resultCode"]);
        let progress = match super::progress(state) {
            // Here a number is the device's own result, and not a state.
            Progress::Unknown if code.number().is_none() => super::progress(code),
            known => known,
        };
        let detail = detail(&[state, code, &result["resultMessage"]]);
        Ok(Answer { id: result["commandId"].id(), progress, detail })
    }

    /// `query` must be sorted by name.
    fn signed(
        &self,
        method: &'static str,
        path: &str,
        version: &str,
        query: &[(&str, &str)],
        body: String,
        now: i64,
    ) -> Request {
        let headers = vec![
            ("application", self.app_key.clone()),
            ("timestamp", now.to_string()),
            ("version", version.to_owned()),
            ("signature", self.signature(query, &body, now)),
            ("MasterKey", self.master_key.0.clone()),
            ("Content-Type", "application/json; charset=UTF-8".to_owned()),
        ];
        Request { method, url: http::url(&self.base_url, path, query), headers, body }
    }

    pub(crate) fn signature(&self, query: &[(&str, &str)], body: &str, now: i64) -> String {
        let (app_key, master_key) = (&self.app_key, &self.master_key.0);
        let mut text = format!("application:{app_key}\ntimestamp:{now}\nMasterKey:{master_key}\n");
        text.extend(query.iter().map(|(name, value)| format!("{name}:{value}\n")));
        if !body.is_empty() {
            text.extend([body, "\n"]);
        }
        hmac_sha1(self.app_secret.0.as_bytes(), &text)
    }
}
