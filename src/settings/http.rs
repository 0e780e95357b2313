//! `[http]`.

use super::field::Field;
use super::{Listener, Result};

/// Has no `Debug`, since it holds secrets.
pub(crate) struct Http {
    pub(crate) listener: Listener,
    pub(crate) token: String,
    pub(crate) read_token: Option<String>,
}

impl Http {
    /// `None` without `listen`.
    pub(crate) fn read(field: Field<'_>) -> Result<Option<Self>> {
        let table = field.table(&["listen", "allow", "token", "read_token"])?;
        if table.get("listen").is_none() {
            return Ok(None);
        }
        let http = Self {
            listener: Listener::read(table)?,
            token: token(table.require("token")?)?,
            read_token: table.read("read_token", token)?,
        };
        if http.read_token.as_ref() == Some(&http.token) {
            return Err(table.require("read_token")?.error("must differ from `token`"));
        }
        Ok(Some(http))
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let address = self.listener.address;
        (!address.ip().is_loopback()).then(|| {
            format!(
                "[http] on {address} is plain HTTP, so its token crosses the network unencrypted: \
                 listen on loopback, behind a VPN or a TLS proxy"
            )
        })
    }
}

fn token(field: Field<'_>) -> Result<String> {
    let token = field.text()?;
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(field.error("must be ASCII letters, digits and punctuation, and not empty"));
    }
    Ok(token)
}
