//! `ctwing` and `onenet`.

use std::time::Duration;

use hyper::Uri;
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Listener, Result, values};
use metergate_networks::{Secret, ctwing, onenet};
use metergate_text::{Text, text};
use tokio_native_tls::native_tls::TlsConnector;

use super::{Network, filled, secret, tls};

pub(super) const CTWING_KEYS: &[&str] =
    &["secret", "base_url", "ca_file", "product_id", "app_key", "app_secret", "master_key"];
pub(super) const ONENET_KEYS: &[&str] = &[
    "secret",
    "base_url",
    "ca_file",
    "token",
    "aes_key",
    "payload_stream",
    "api_key",
    "access_key",
    "product_id",
    "user_id",
    "resource",
];
const LEAST_SECRET_BYTES: usize = 16;
/// Where most modules carry a meter's own bytes.
const USUAL_RESOURCE: onenet::Resource =
    onenet::Resource { object: 3200, instance: 0, resource: 5505 };

pub(crate) struct Cloud {
    pub(crate) listener: Listener,
    /// The last level of the URL that the cloud pushes to.
    pub(crate) secret: Option<Secret>,
    pub(crate) operator: Operator,
    /// For the API, unless its URL is plain HTTP.
    pub(crate) tls: Option<TlsConnector>,
    pub(crate) timeout: Duration,
}

/// Without an `api`, the link only listens.
pub(crate) enum Operator {
    Ctwing { product_id: Option<u64>, api: Option<ctwing::Api> },
    Onenet { receiver: onenet::Receiver, api: Option<(onenet::Api, onenet::Resource)> },
}

impl Cloud {
    pub(crate) fn takes_commands(&self) -> bool {
        self.operator.base_url().is_some()
    }
}

impl Operator {
    fn base_url(&self) -> Option<&str> {
        match self {
            Self::Ctwing { api, .. } => api.as_ref().map(|api| api.base_url.as_str()),
            Self::Onenet { api, .. } => api.as_ref().map(|(api, _)| api.base_url.as_str()),
        }
    }
}

pub(super) fn ctwing(table: Table<'_>) -> Result<Network> {
    table.require("secret")?;
    let product = |field: Field<'_>| field.integer(1..=u64::MAX >> 1);
    let api = || {
        Ok(ctwing::Api {
            base_url: base_url(table, ctwing::Api::DEFAULT_URL)?,
            app_key: filled(table.require("app_key")?)?,
            app_secret: key(table.require("app_secret")?)?,
            master_key: key(table.require("master_key")?)?,
            product_id: product(table.require("product_id")?)?,
        })
    };
    let has_api = ["app_key", "app_secret", "master_key"].iter().any(|it| table.get(it).is_some());
    let (product_id, api) = (table.read("product_id", product)?, has_api.then(api).transpose()?);
    cloud(table, CTWING_KEYS, Operator::Ctwing { product_id, api })
}

pub(super) fn onenet(table: Table<'_>) -> Result<Network> {
    if table.get("token").or(table.get("secret")).is_none() {
        return Err(table.field.error(text!(
            "needs `token` or `secret`, or anyone could push readings",
            "须设置 `token` 或 `secret`，否则任何人都能推送数据"
        )));
    }
    let receiver = onenet::Receiver {
        token: table.read("token", key)?,
        aes_key: table.read("aes_key", secret)?,
        payload_stream: table.read("payload_stream", filled)?,
    };
    let auth = match (table.get("api_key"), table.get("access_key")) {
        (Some(_), Some(field)) => {
            return Err(field.error(text!(
                "is for the current platform, and `api_key` for the legacy one",
                "用于新版平台，`api_key` 用于旧版平台，只能二选一"
            )));
        }
        (Some(api_key), None) => Some(onenet::Auth::legacy(key(api_key)?)),
        (None, Some(field)) => {
            let scope = match table.read("user_id", filled)? {
                Some(user) => format!("userid/{user}"),
                None => format!("products/{}", filled(table.require("product_id")?)?),
            };
            Some(
                onenet::Auth::current(&scope, &key(field)?)
                    .map_err(|error| field.error(Text::of(error)))?,
            )
        }
        (None, None) => None,
    };
    let resource = table.read("resource", Field::parse)?.unwrap_or(USUAL_RESOURCE);
    let api = |auth: onenet::Auth| {
        Ok((onenet::Api { base_url: base_url(table, auth.default_url())?, auth }, resource))
    };
    cloud(table, ONENET_KEYS, Operator::Onenet { receiver, api: auth.map(api).transpose()? })
}

fn cloud(table: Table<'_>, keys: &[&str], operator: Operator) -> Result<Network> {
    table.only(
        &[keys, &["protocol", "listen", "allow", "timeout"]].concat(),
        text!("a cloud's link", "云平台链路"),
    )?;
    if operator.base_url().is_none() {
        table.forbid(
            &["base_url", "ca_file", "resource", "user_id"],
            text!("a link without the API's keys", "未设置 API 密钥的链路"),
        )?;
    }
    let is_secure = operator.base_url().is_some_and(|url| url.starts_with("https:"));
    let cloud = Cloud {
        listener: Listener::read(table)?,
        secret: table.read("secret", url_secret)?,
        operator,
        tls: is_secure.then(|| tls::connector(table)).transpose()?,
        timeout: values::timeout(table, Duration::from_secs(10))?,
    };
    Ok(Network::Cloud(cloud.into()))
}

fn key(field: Field<'_>) -> Result<Secret> {
    filled(field).map(Secret::new)
}

fn url_secret(field: Field<'_>) -> Result<Secret> {
    let text = field.text()?;
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte));
    match is_plain && text.len() >= LEAST_SECRET_BYTES {
        true => Ok(Secret::new(text)),
        false => Err(field.error(text!(
            "must be {LEAST_SECRET_BYTES} or more letters, digits, - or _",
            "须至少 {LEAST_SECRET_BYTES} 个字符，由字母、数字、- 或 _ 组成"
        ))),
    }
}

fn base_url(table: Table<'_>, usual: &str) -> Result<String> {
    let Some(field) = table.get("base_url") else { return Ok(usual.to_owned()) };
    let is_valid = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.query().is_none()
            && uri.authority().is_some_and(|it| !it.as_str().contains('@'))
    };
    let uri = field.text()?.parse().ok().filter(is_valid);
    uri.map(|uri| uri.to_string()).ok_or_else(|| {
        field.error(text!("is not a URL such as \"{usual}\"", "不是有效的 URL，应形如 \"{usual}\""))
    })
}
