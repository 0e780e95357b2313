//! The API for commands that the cloud holds until the device wakes.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use jiff::Timestamp;
use jiff::tz::Offset;
use metergate_text::text;
use serde_json::json;

use crate::secret::hmac_sha1;
use crate::{Answer, AnswerError, KeyError, Request, Secret, http};

const VERSION: &str = "2022-05-01";
/// Long enough to outlast a clock that is somewhat behind.
const TOKEN_LIFE_S: i64 = 3600;
/// The API's times have no zone. They are taken to be China's.
const ZONE: Offset = Offset::constant(8);

/// Every call takes the time in Unix ms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Api {
    /// Without `/nbiot` or `/nb-iot`.
    pub base_url: String,
    pub auth: Auth,
}

/// The credentials, whose kind also says which platform it is.
#[derive(Clone, PartialEq, Eq)]
pub struct Auth(Credentials);

#[derive(Clone, PartialEq, Eq)]
enum Credentials {
    Legacy(Secret),
    Current { scope: String, access_key: Vec<u8> },
}

/// An LwM2M resource, written `3200_0_5505` or `3200/0/5505`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub object: u16,
    pub instance: u16,
    pub resource: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("must be an object, an instance and a resource, such as 3200_0_5505", "须由对象、实例和资源组成，如 3200_0_5505"))]
pub struct ResourceError;

impl Auth {
    pub fn legacy(api_key: Secret) -> Self {
        Self(Credentials::Legacy(api_key))
    }

    /// `scope` is `products/<id>` or `userid/<id>`, whichever the key belongs to.
    pub fn current(scope: &str, access_key: &Secret) -> Result<Self, KeyError> {
        let access_key = BASE64.decode(&access_key.0).ok().filter(|key| !key.is_empty());
        let access_key = access_key.ok_or(KeyError(text!(
            "must be the access key in base64",
            "须为 base64 形式的访问密钥"
        )))?;
        Ok(Self(Credentials::Current { scope: scope.to_owned(), access_key }))
    }

    pub fn default_url(&self) -> &'static str {
        match self.0 {
            Credentials::Legacy(_) => "https://api.heclouds.com",
            Credentials::Current { .. } => "https://iot-api.heclouds.com",
        }
    }

    /// The start of every path, and the header that authorises a call.
    fn at(&self, now: i64) -> (&'static str, (&'static str, String)) {
        match &self.0 {
            Credentials::Legacy(api_key) => ("/nbiot", ("api-key", api_key.0.clone())),
            Credentials::Current { scope, access_key } => {
                let expiry = now / 1000 + TOKEN_LIFE_S;
                let sign = hmac_sha1(access_key, &format!("{expiry}\nsha1\n{scope}\n{VERSION}"));
                let (scope, sign) = (escaped(scope), escaped(&sign));
                let token =
                    format!("version={VERSION}&res={scope}&et={expiry}&method=sha1&sign={sign}");
                ("/nb-iot", ("authorization", token))
            }
        }
    }
}

impl Api {
    /// The most that the cloud takes: 2 kB of hex.
    pub const MAX_PAYLOAD_BYTES: usize = 1024;

    /// Writes bytes to a resource. Unless it `is_repeatable`, the cloud is told not to try again.
    pub fn send(
        &self,
        imei: &str,
        to: Resource,
        payload: &[u8],
        is_repeatable: bool,
        expires_at: i64,
        now: i64,
    ) -> Request {
        let expiry = Timestamp::from_millisecond(expires_at).unwrap_or(Timestamp::UNIX_EPOCH);
        let expiry = ZONE.to_datetime(expiry).strftime("%Y-%m-%dT%H:%M:%S").to_string();
        let (object, instance) = (to.object.to_string(), to.instance.to_string());
        let mut query = vec![
            ("imei", imei),
            ("obj_id", &object),
            ("obj_inst_id", &instance),
            // A partial update, which leaves the instance's other resources alone.
            ("mode", "2"),
            ("expired_time", &expiry),
        ];
        query.extend((!is_repeatable).then_some(("retry", "0")));
        let value = json!({ "res_id": to.resource, "type": 1, "val": hex::encode(payload) });
        self.request("POST", "", &query, json!({ "data": [value] }).to_string(), now)
    }

    pub fn query(&self, imei: &str, id: &str, now: i64) -> Request {
        let path = format!("/history/{}", escaped(id));
        self.request("GET", &path, &[("imei", imei)], String::new(), now)
    }

    pub fn parse_sent(status: u16, body: &[u8]) -> Result<Answer, AnswerError> {
        Self::parse_state(status, body)?.taken(status)
    }

    /// The answer to a query.
    pub fn parse_state(status: u16, body: &[u8]) -> Result<Answer, AnswerError> {
        let data = &http::success(status, body)?["data"];
        let (progress, detail) = super::message::state(data);
        Ok(Answer { id: data["uuid"].or(&data["cmd_uuid"]).id(), progress, detail })
    }

    fn request(
        &self,
        method: &'static str,
        path: &str,
        query: &[(&str, &str)],
        body: String,
        now: i64,
    ) -> Request {
        let (root, authorization) = self.auth.at(now);
        let url = http::url(&self.base_url, &format!("{root}/offline{path}"), query);
        let headers = vec![authorization, ("Content-Type", "application/json".to_owned())];
        Request { method, url, headers, body }
    }
}

fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl FromStr for Resource {
    type Err = ResourceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers: Result<Vec<u16>, _> = text.split(['_', '/']).map(str::parse).collect();
        let Ok(&[object, instance, resource]) = numbers.as_deref() else {
            return Err(ResourceError);
        };
        Ok(Self { object, instance, resource })
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Auth(..)")
    }
}
