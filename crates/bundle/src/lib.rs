//! A bundle: for each gateway a manifest with its minisign signature, and the binaries that those name.

mod archive;
mod binary;
mod manifest;
mod refusal;
mod signed;

pub use self::archive::{Archive, ArchiveWriter, MAX_ARCHIVE_BYTES, MAX_GATEWAYS, Target};
pub use self::binary::{Architecture, Binary, CHUNK_BYTES, chunk_key};
pub use self::manifest::{Allowed, MAIN_FILE, Manifest, is_file_name};
pub use self::refusal::Refusal;
pub use self::signed::{PublicKey, Signed};

/// SHA-256, in hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(openssl::sha::sha256(bytes))
}

/// Likewise of a stream, in little memory.
pub fn digest_of(mut reader: impl std::io::Read) -> std::io::Result<String> {
    let mut hasher = openssl::hash::Hasher::new(openssl::hash::MessageDigest::sha256())?;
    std::io::copy(&mut reader, &mut hasher)?;
    Ok(hex::encode(hasher.finish()?))
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}
