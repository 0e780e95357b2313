use std::fmt;
use std::str::FromStr;

use aes::Aes128;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use cmac::{Cmac, Mac};
use subtle::ConstantTimeEq;

use crate::id::{HexError, from_hex};

pub(crate) type Block = [u8; 16];
pub(crate) type Mic = [u8; 4];

/// An AES-128 key. Nothing prints or serialises it.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(Block);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SessionKeys {
    pub(crate) network: Key,
    pub(crate) application: Key,
}

impl Key {
    pub const fn new(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    pub(crate) fn encrypt(&self, block: Block) -> Block {
        let mut block = block.into();
        Aes128::new(&self.0.into()).encrypt_block(&mut block);
        block.into()
    }

    pub(crate) fn decrypt(&self, block: Block) -> Block {
        let mut block = block.into();
        Aes128::new(&self.0.into()).decrypt_block(&mut block);
        block.into()
    }

    pub(crate) fn mic(&self, parts: &[&[u8]]) -> Mic {
        let mut cmac = Cmac::<Aes128>::new(&self.0.into());
        parts.iter().for_each(|part| cmac.update(part));
        let [a, b, c, d, ..]: Block = cmac.finalize().into_bytes().into();
        [a, b, c, d]
    }

    /// Tells inputs apart without giving away the key. No frame's MIC begins with this text.
    pub(crate) fn fingerprint(&self, bytes: &[u8]) -> u32 {
        u32::from_le_bytes(self.mic(&[b"fingerprint", bytes]))
    }
}

pub(crate) fn same_mic(one: Mic, other: Mic) -> bool {
    one.ct_eq(&other).into()
}

impl FromStr for Key {
    type Err = HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        from_hex(text).map(Self)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key(..)")
    }
}
