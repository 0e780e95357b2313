//! The agent's binary as it travels: compressed, and known by its digest.

use std::io::{self, Read, Write};

use metergate_text::text;
use serde::{Deserialize, Serialize};

use crate::{Refusal, digest, is_digest};

/// One message on the bundle topic. It arrives within a request's 30 s at 20 kbit/s.
pub const CHUNK_BYTES: usize = 64 << 10;
const MAX_BYTES: u64 = 128 << 20;
const COMPRESSION_LEVEL: i32 = 15;

/// As Debian names it.
pub struct Architecture {
    pub name: &'static str,
    rust: &'static str,
    /// ELF's `e_machine`.
    machine: u16,
}

const ARCHITECTURES: &[Architecture] = &[
    Architecture { name: "armhf", rust: "arm", machine: 40 },
    Architecture { name: "arm64", rust: "aarch64", machine: 183 },
    Architecture { name: "amd64", rust: "x86_64", machine: 62 },
];

impl Architecture {
    pub fn own() -> &'static str {
        let own = std::env::consts::ARCH;
        ARCHITECTURES.iter().find(|it| it.rust == own).map_or(own, |it| it.name)
    }

    /// `None` unless the bytes begin a program for one of the known ones.
    pub fn of(program: &[u8]) -> Option<&'static str> {
        let machine = program.strip_prefix(b"\x7fELF")?.get(14..16)?;
        ARCHITECTURES.iter().find(|it| it.machine.to_le_bytes() == machine).map(|it| it.name)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Binary {
    /// Of the compressed bytes.
    pub sha256: String,
    pub packed_bytes: u64,
    pub bytes: u64,
}

impl Binary {
    pub fn pack(program: &[u8]) -> io::Result<(Self, Vec<u8>)> {
        let mut binary = Self { sha256: digest(&[]), packed_bytes: 0, bytes: program.len() as u64 };
        binary.check().map_err(io::Error::other)?;
        let packed = zstd::bulk::compress(program, COMPRESSION_LEVEL)?;
        (binary.sha256, binary.packed_bytes) = (digest(&packed), packed.len() as u64);
        Ok((binary, packed))
    }

    /// Compare the digest first.
    pub fn unpack(&self, packed: impl Read, program: &mut impl Write) -> io::Result<()> {
        match io::copy(&mut zstd::Decoder::new(packed)?.take(self.bytes + 1), program)? {
            bytes if bytes == self.bytes => Ok(()),
            _ => Err(io::Error::other(Self::mismatch())),
        }
    }

    pub fn mismatch() -> Refusal {
        Refusal::new(
            "bundle_altered",
            text!("the binary is not the one that was signed", "程序文件与签名时的不一致"),
        )
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.bytes.max(self.packed_bytes) > MAX_BYTES {
            return Err(Refusal::too_large(text!("the binary", "程序文件"), MAX_BYTES));
        }
        is_digest(&self.sha256).then_some(()).ok_or_else(Self::mismatch)
    }
}

/// The key of the message that holds a binary's bytes from this one on.
pub fn chunk_key(sha256: &str, first_byte: u64) -> String {
    format!("{sha256}:{first_byte}")
}
