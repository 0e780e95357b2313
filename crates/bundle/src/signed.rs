//! A manifest with its signature. Nothing in it counts before `verify`.

use std::io::Read;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use metergate_telemetry::gateway::Offer;
use metergate_text::{Text, text};
use minisign_verify::{Error, Signature};

use crate::{Manifest, Refusal};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// In base64 it still fits a message of Kafka's default size.
const MAX_PACKED_BYTES: u64 = 700 << 10;
const MAX_SIGNATURE_BYTES: u64 = 4 << 10;

#[derive(Clone)]
pub struct PublicKey(minisign_verify::PublicKey, String);

impl PublicKey {
    /// As it is written in a configuration.
    pub fn line(&self) -> &str {
        &self.1
    }
}

impl FromStr for PublicKey {
    type Err = Text;

    fn from_str(line: &str) -> Result<Self, Text> {
        minisign_verify::PublicKey::from_base64(line.trim())
            .map(|it| Self(it, line.trim().to_owned()))
            .map_err(|_| {
                text!(
                    "is not a public key, which is 56 characters that begin with RW",
                    "不是公钥：公钥以 RW 开头，共 56 个字符"
                )
            })
    }
}

pub struct Signed {
    pub manifest: Vec<u8>,
    /// Empty if there is none.
    pub signature: String,
}

impl Signed {
    pub(crate) fn read(manifest: impl Read, signature: impl Read) -> Result<Self, Refusal> {
        let signature =
            read_within(signature, text!("the signature", "签名"), MAX_SIGNATURE_BYTES)?;
        Ok(Self {
            manifest: read_within(
                manifest,
                text!("the configuration", "配置"),
                MAX_MANIFEST_BYTES,
            )?,
            signature: String::from_utf8_lossy(&signature).into_owned(),
        })
    }

    pub fn from_offer(offer: &Offer) -> Result<Self, Refusal> {
        let packed = BASE64_STANDARD.decode(&offer.manifest).map_err(Refusal::damaged)?;
        let manifest = zstd::Decoder::new(&packed[..]).map_err(Refusal::damaged)?;
        Self::read(manifest, offer.signature.as_bytes())
    }

    pub fn to_offer(&self) -> Result<Offer, Refusal> {
        let packed = zstd::bulk::compress(&self.manifest, 0).map_err(Refusal::damaged)?;
        if self.manifest.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(Refusal::too_large(text!("the configuration", "配置"), MAX_MANIFEST_BYTES));
        } else if packed.len() as u64 > MAX_PACKED_BYTES {
            let what = text!("the compressed configuration", "压缩后的配置");
            return Err(Refusal::too_large(what, MAX_PACKED_BYTES));
        }
        let (manifest, signature) = (BASE64_STANDARD.encode(packed), self.signature.clone());
        Ok(Offer { manifest, signature, ..Offer::default() })
    }

    pub fn verify(&self, keys: &[PublicKey]) -> Result<Manifest, Refusal> {
        if keys.is_empty() {
            return Err(Refusal::new(
                "no_public_keys",
                text!(
                    "[fleet] has no `public_keys`, so no bundle is taken",
                    "[fleet] 未配置 `public_keys`，不接受任何更新包"
                ),
            ));
        }
        let signature = Signature::decode(&self.signature).map_err(|_| {
            Refusal::new("bundle_unsigned", text!("the bundle is not signed", "更新包没有签名"))
        })?;
        let mut outcomes = keys.iter().map(|key| key.0.verify(&self.manifest, &signature, false));
        match outcomes.find(|it| !matches!(it, Err(Error::UnexpectedKeyId))) {
            Some(Ok(())) => self.unverified(),
            Some(Err(_)) => Err(Refusal::new(
                "bundle_altered",
                text!("the bundle has changed since it was signed", "更新包在签名后被改动过"),
            )),
            None => Err(Refusal::new(
                "unknown_key",
                text!(
                    "the bundle is signed with a key that is not in `public_keys`",
                    "更新包的签名密钥不在 `public_keys` 中"
                ),
            )),
        }
    }

    pub fn signer<'a>(&self, keys: &'a [PublicKey]) -> Option<&'a PublicKey> {
        let signature = Signature::decode(&self.signature).ok()?;
        keys.iter().find(|key| key.0.verify(&self.manifest, &signature, false).is_ok())
    }

    /// For one that was verified before it was stored.
    pub fn unverified(&self) -> Result<Manifest, Refusal> {
        let manifest: Manifest = serde_json::from_slice(&self.manifest).map_err(|error| {
            let reason =
                text!("this version does not understand the bundle", "此版本无法识别该更新包");
            Refusal::new("bundle_invalid", reason.because(error))
        })?;
        manifest.check().map(|()| manifest)
    }
}

fn read_within(reader: impl Read, what: Text, limit: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    match reader.take(limit + 1).read_to_end(&mut bytes).map_err(Refusal::damaged)? as u64 {
        length if length > limit => Err(Refusal::too_large(what, limit)),
        _ => Ok(bytes),
    }
}
