//! `[http]`.

use metergate_core::settings::field::Field;
use metergate_core::settings::{Listener, Result};
use metergate_text::{Text, text};

/// Has no `Debug`, since it holds secrets.
pub(crate) struct Http {
    pub(crate) listener: Listener,
    pub(crate) token: String,
    pub(crate) read_token: Option<String>,
    pub(crate) control_token: Option<String>,
    pub(crate) config_token: Option<String>,
}

impl Http {
    /// `None` without `listen`.
    pub(crate) fn read(field: Field<'_>) -> Result<Option<Self>> {
        let table = field.table(&[
            "listen",
            "allow",
            "token",
            "read_token",
            "control_token",
            "config_token",
        ])?;
        if table.get("listen").is_none() {
            return Ok(None);
        }
        let http = Self {
            listener: Listener::read(table)?,
            token: token(table.require("token")?)?,
            read_token: table.read("read_token", token)?,
            control_token: table.read("control_token", token)?,
            config_token: table.read("config_token", token)?,
        };
        if http.read_token.as_ref() == Some(&http.token) {
            return Err(table
                .require("read_token")?
                .error(text!("must differ from `token`", "不能与 `token` 相同")));
        }
        let mut taken = vec![Some(&http.token), http.read_token.as_ref()];
        for (key, token) in
            [("control_token", &http.control_token), ("config_token", &http.config_token)]
        {
            if token.is_some() && taken.contains(&token.as_ref()) {
                return Err(table
                    .require(key)?
                    .error(text!("must differ from the other tokens", "不能与其他令牌相同")));
            }
            taken.push(token.as_ref());
        }
        Ok(Some(http))
    }

    pub(crate) fn warning(&self) -> Option<Text> {
        let address = self.listener.address;
        (!address.ip().is_loopback()).then(|| {
            text!("[http] on {address} is plain HTTP, so its token crosses the network unencrypted: listen on loopback, behind a VPN or a TLS proxy", "[http] 在 {address} 上使用明文 HTTP，令牌在网络中不加密：请只监听本机回环地址，经 VPN 或 TLS 代理访问")
        })
    }
}

fn token(field: Field<'_>) -> Result<String> {
    let token = field.text()?;
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(field.error(text!(
            "must be ASCII letters, digits and punctuation, and not empty",
            "只能含 ASCII 字母、数字和标点，且不能为空"
        )));
    }
    Ok(token)
}
