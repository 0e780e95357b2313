//! The envelope of a push: its signature and its encryption.

use std::fmt;
use std::str::FromStr;

use aes::cipher::consts::U16;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD as BASE64};
use md5::{Digest, Md5};
use metergate_text::text;

use crate::json::{self, Json};
use crate::secret::same;
use crate::{Event, KeyError, MessageError, Secret};

const MAX_QUERY_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receiver {
    /// Without one no signature is checked, and the caller must check a secret in the URL.
    pub token: Option<Secret>,
    /// For either platform's encrypted mode.
    pub aes_key: Option<AesKey>,
    /// The data stream with the device's bytes, such as `3200_0_5505`. Without it, any value that
    /// is hex or a list of bytes is offered to the profile.
    pub payload_stream: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum AesKey {
    /// The console's `EncodingAESKey`.
    Legacy([u8; 32]),
    Current([u8; 16]),
}

impl Receiver {
    /// From the query of the GET that checks the address, the body to answer it with.
    pub fn verify_url(&self, query: &str) -> Result<String, MessageError> {
        let value = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
        };
        let message = value("msg").filter(|_| query.len() <= MAX_QUERY_BYTES);
        let (message, nonce) = (message.ok_or(MessageError::Field("msg"))?, value("nonce"));
        // The cloud leaves a + unescaped, which decodes as a space.
        let mended = |text: &str| text.replace(' ', "+");
        let signature = value("signature").as_deref().map(mended);
        let check = |nonce: Option<String>, message: String| {
            self.check(nonce.as_deref(), &message, signature.as_deref()).map(|()| message)
        };
        check(nonce.as_deref().map(mended), mended(&message)).or_else(|_| check(nonce, message))
    }

    /// Whatever cannot be shown to come from the cloud is [`MessageError::Signature`], or else
    /// too large. So with a token, any other error is in a genuine push.
    pub fn parse_push(&self, body: &[u8]) -> Result<Vec<Event>, MessageError> {
        let envelope = Json::parse_object(body).map_err(|error| match error {
            MessageError::NotJson if self.token.is_some() => MessageError::Signature,
            other => other,
        })?;
        let is_encrypted = !envelope["enc_msg"].is_null();
        let signed = match envelope["enc_msg"].or(&envelope["msg"]) {
            Json::Text(text) => text.as_str(),
            // The legacy platform signs the object's own text.
            _ => {
                let members = json::raw(body).ok().and_then(json::members).unwrap_or_default();
                members.into_iter().find(|(name, _)| name == "msg").map_or("", |(_, it)| it.get())
            }
        };
        let signature = envelope["msg_signature"].or(&envelope["signature"]).text();
        self.check(envelope["nonce"].id().as_deref(), signed, signature)?;

        // The current platform leaves it in `msg`. No JSON object is base64.
        let sealed = envelope["enc_msg"].or(&envelope["msg"]);
        let is_sealed = sealed.base64().is_some_and(|it| !it.is_empty() && it.len() % 16 == 0);
        let messages = if is_encrypted || is_sealed {
            let opened = self.aes_key.as_ref().and_then(|key| key.open(sealed));
            Json::parse(&opened.ok_or(MessageError::Encrypted)?)?
        } else {
            Json::parse(signed.as_bytes())?
        };
        let (stream, push_id) = (self.payload_stream.as_deref(), envelope["id"].id());
        let events = |message| super::message::events(message, stream, push_id.as_deref());
        crate::event::of_entries(messages.batch()?.iter().map(events))
    }

    fn check(
        &self,
        nonce: Option<&str>,
        message: &str,
        signature: Option<&str>,
    ) -> Result<(), MessageError> {
        let Some(token) = &self.token else { return Ok(()) };
        let (nonce, signature) = nonce.zip(signature).ok_or(MessageError::Signature)?;
        let expected = BASE64.encode(Md5::digest([&token.0, nonce, message].concat()));
        if same(&expected, signature) { Ok(()) } else { Err(MessageError::Signature) }
    }
}

impl AesKey {
    fn open(&self, sealed: &Json) -> Option<Vec<u8>> {
        let mut bytes = sealed.base64()?;
        match self {
            Self::Current(key) => {
                decrypt(
                    cbc::Decryptor::<aes::Aes128>::new_from_slices(key, key).ok()?,
                    &mut bytes,
                )?;
                let padding = bytes.last().copied().filter(|it| (1..=16).contains(it))?;
                bytes.get(..bytes.len().checked_sub(padding.into())?).map(<[u8]>::to_vec)
            }
            // The message gives its own length, so the padding, whose block size varies, is not needed.
            Self::Legacy(key) => {
                decrypt(
                    cbc::Decryptor::<aes::Aes256>::new_from_slices(key, &key[..16]).ok()?,
                    &mut bytes,
                )?;
                let (length, rest) = bytes.get(16..)?.split_first_chunk()?;
                rest.get(..u32::from_be_bytes(*length).try_into().ok()?).map(<[u8]>::to_vec)
            }
        }
    }
}

fn decrypt(mut cipher: impl BlockModeDecrypt<BlockSize = U16>, bytes: &mut [u8]) -> Option<()> {
    let (blocks, []) = bytes.as_chunks_mut::<16>() else { return None };
    blocks.iter_mut().for_each(|block| cipher.decrypt_block(block.into()));
    Some(())
}

impl FromStr for AesKey {
    type Err = KeyError;

    /// The console picks 43 characters at random, so the last has bits to spare.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let config = NO_PAD.with_decode_allow_trailing_bits(true);
        let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text);
        let legacy = bytes.ok().and_then(|bytes| bytes.try_into().ok()).map(Self::Legacy);
        legacy.or(text.as_bytes().try_into().ok().map(Self::Current)).ok_or(KeyError(text!(
            "must be the 43 characters of the EncodingAESKey, or the current platform's 16",
            "须为 43 个字符的 EncodingAESKey，或新版平台的 16 个字符"
        )))
    }
}

impl fmt::Debug for AesKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("AesKey(..)")
    }
}
