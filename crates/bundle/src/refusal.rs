//! Why a bundle is not taken.

use std::fmt;

use metergate_text::{Text, text};

#[derive(Debug)]
pub struct Refusal {
    /// Stable, for programs.
    pub code: &'static str,
    pub reason: Text,
}

impl Refusal {
    pub fn new(code: &'static str, reason: Text) -> Self {
        Self { code, reason }
    }

    pub fn damaged(cause: impl fmt::Display) -> Self {
        let reason = text!("the bundle is damaged or cut short", "更新包已损坏或不完整");
        Self::new("bundle_damaged", reason.because(cause))
    }

    pub(crate) fn too_large(what: impl fmt::Display, limit: u64) -> Self {
        let limit = limit >> 10;
        Self::new(
            "bundle_too_large",
            text!("{what} is larger than {limit} KiB", "{what} 超过 {limit} KiB"),
        )
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reason.fmt(formatter)
    }
}

impl std::error::Error for Refusal {}
