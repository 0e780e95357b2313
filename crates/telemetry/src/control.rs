//! The actions that can do harm, and what allows them.

use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

/// An entry of a device's `control`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Relay,
    Valve,
    Tariff,
    Freeze,
    Clock,
    Passthrough,
    Archive,
}

impl Control {
    pub fn name(self) -> &'static str {
        match self {
            Self::Relay => "relay",
            Self::Valve => "valve",
            Self::Tariff => "tariff",
            Self::Freeze => "freeze",
            Self::Clock => "clock",
            Self::Passthrough => "passthrough",
            Self::Archive => "archive",
        }
    }

    pub fn verb(self) -> crate::Verb {
        match self {
            Self::Relay => crate::Verb::Relay,
            Self::Valve => crate::Verb::Valve,
            Self::Tariff => crate::Verb::SetTariff,
            Self::Freeze => crate::Verb::Freeze,
            Self::Clock => crate::Verb::SetClock,
            Self::Passthrough => crate::Verb::Passthrough,
            Self::Archive => crate::Verb::Archive,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RelayOrder {
    Trip,
    Close,
    /// The meter is to refuse every trip, until a release.
    KeepPower,
    Release,
}

impl RelayOrder {
    pub const ALL: [Self; 4] = [Self::Trip, Self::Close, Self::KeepPower, Self::Release];

    pub fn name(self) -> &'static str {
        match self {
            Self::Trip => "trip",
            Self::Close => "close",
            Self::KeepPower => "keep-power",
            Self::Release => "release",
        }
    }

    pub(crate) fn parse(to: &str) -> Result<Self, Text> {
        Self::ALL.into_iter().find(|it| it.name() == to).ok_or(text!(
            "`to` must be trip, close, keep-power or release",
            "`to` 须为 trip、close、keep-power 或 release"
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValveOrder {
    Open,
    Close,
}

impl ValveOrder {
    pub fn name(self) -> &'static str {
        if self == Self::Open { "open" } else { "close" }
    }

    pub(crate) fn parse(to: &str) -> Result<Self, Text> {
        let found = [Self::Open, Self::Close].into_iter().find(|it| it.name() == to);
        found.ok_or(text!("`to` must be open or close", "`to` 须为 open 或 close"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ArchiveOrder {
    Show,
    Diff,
    Apply { replaces: bool },
}

impl ArchiveOrder {
    /// The items that a driver is asked to read for the first two.
    pub const SHOW_ITEM: &str = "archive";
    pub const DIFF_ITEM: &str = "archive_diff";

    pub(crate) fn parse(to: &str, replaces: bool) -> Result<Self, Text> {
        match (to, replaces) {
            ("show", false) => Ok(Self::Show),
            ("diff", false) => Ok(Self::Diff),
            ("apply", _) => Ok(Self::Apply { replaces }),
            _ => Err(text!(
                "`to` must be show, diff or apply, and only apply takes `replace`",
                "`to` 须为 show、diff 或 apply，且只有 apply 可带 `replace`"
            )),
        }
    }
}
