use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use metergate_text::Text;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A token, key or password. Nothing prints it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub(crate) String);

/// It leaves out the text, which is a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct KeyError(pub(crate) Text);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// For the secret in a push's URL. The time taken tells nothing, and an empty one never matches.
    pub fn matches(&self, offered: &str) -> bool {
        same(&self.0, offered) && !self.0.is_empty()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// By their hashes, which hides a difference in length too.
pub(crate) fn same(one: &str, other: &str) -> bool {
    Sha256::digest(one).as_slice().ct_eq(Sha256::digest(other).as_slice()).into()
}

/// In base64, as both clouds want it.
pub(crate) fn hmac_sha1(key: &[u8], text: &str) -> String {
    let hmac = Hmac::<Sha1>::new_from_slice(key).expect("HMAC takes a key of any length");
    BASE64.encode(hmac.chain_update(text).finalize().into_bytes())
}
