//! Regional parameters. Devices keep their defaults: no RX1 offset, and the region's own RX2.

use std::fmt;
use std::str::FromStr;

use metergate_text::text;

use crate::crypto::Block;
use crate::{DataRate, MAX_PAYLOAD_BYTES};

/// The three that every device knows, then the five that forwarders customarily add.
const EU868_KHZ: [u32; 8] =
    [868_100, 868_300, 868_500, 867_100, 867_300, 867_500, 867_700, 867_900];
const EU868_DEFAULT: u128 = 0b111;
/// Forwarders that hold the frequency in a float report it a little off.
const TOLERANCE_HZ: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// The plan with 96 uplink channels, and not one of the four later ones.
    Cn470,
    Eu868,
    Us915,
}

/// A region, and the channels of it that joining devices are told to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    region: Region,
    channels: u128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("{}", text!("is not a region: write CN470, EU868 or US915", "不是频段，请写 CN470、EU868 或 US915"))]
    Region,
    #[error("{}", text!("must be channel numbers from 0 to {last}, such as \"0-7\" or \"0-3,6\"", "须为 0 到 {last} 的信道号，如 \"0-7\" 或 \"0-3,6\""))]
    Channels { last: u32 },
    #[error("{}", text!("must include 0-2, which no EU868 device can be told to leave", "须包含信道 0-2，EU868 设备无法停用这些信道"))]
    DefaultChannels,
}

/// Where a device listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) frequency_hz: u32,
    pub(crate) rate: DataRate,
    pub(crate) power_dbm: u8,
    /// The payload and the options together.
    pub(crate) max_bytes: usize,
}

impl Region {
    fn channel_count(self) -> u32 {
        match self {
            Self::Cn470 => 96,
            Self::Eu868 => 8,
            Self::Us915 => 72,
        }
    }

    fn default_channels(self) -> u128 {
        if self == Self::Eu868 { EU868_DEFAULT } else { (1 << self.channel_count()) - 1 }
    }

    fn uplink_hz(self, channel: u32) -> u32 {
        1000 * match self {
            Self::Cn470 => 470_300 + 200 * channel,
            Self::Eu868 => EU868_KHZ[channel as usize],
            Self::Us915 if channel < 64 => 902_300 + 200 * channel,
            Self::Us915 => 903_000 + 1600 * (channel - 64),
        }
    }

    /// The region's number for the rate of RX2, which a join accept has to repeat.
    pub(crate) fn rx2_data_rate(self) -> u8 {
        if self == Self::Us915 { 8 } else { 0 }
    }

    /// RX1 and RX2 after an uplink. One from outside the band gets neither: the region must be
    /// set wrongly, and a reply would go out on a frequency that is not ours to use.
    pub(crate) fn windows(self, uplink_hz: u32, rate: DataRate) -> [Option<Window>; 2] {
        let (band_mhz, rx2) = match self {
            Self::Cn470 => (470..510, self.window(505_300_000, 12, 125, 14)),
            Self::Eu868 => (863..870, self.window(869_525_000, 12, 125, 27)),
            Self::Us915 => (902..928, self.window(923_300_000, 12, 500, 20)),
        };
        if band_mhz.contains(&(uplink_hz / 1_000_000)) {
            [self.rx1(uplink_hz, rate), Some(rx2)]
        } else {
            [None, None]
        }
    }

    fn rx1(self, uplink_hz: u32, rate: DataRate) -> Option<Window> {
        let DataRate::Lora { spreading, bandwidth_khz } = rate else { return None };
        let is_near = |channel: &u32| self.uplink_hz(*channel).abs_diff(uplink_hz) <= TOLERANCE_HZ;
        let channel = (0..self.channel_count()).find(is_near);
        let us915_hz = channel.map(|channel| 923_300_000 + 600_000 * (channel % 8));
        Some(match (self, spreading, bandwidth_khz) {
            (Self::Cn470, 7..=12, 125) => {
                self.window(500_300_000 + 200_000 * (channel? % 48), spreading, 125, 14)
            }
            (Self::Eu868, 7..=12, 125) | (Self::Eu868, 7, 250) => {
                self.window(uplink_hz, spreading, bandwidth_khz, 14)
            }
            (Self::Us915, 7..=10, 125) => self.window(us915_hz?, spreading, 500, 20),
            (Self::Us915, 8, 500) => self.window(us915_hz?, 7, 500, 20),
            _ => return None,
        })
    }

    fn window(self, frequency_hz: u32, spreading: u8, bandwidth_khz: u16, power_dbm: u8) -> Window {
        let max_bytes = match (self, spreading) {
            (Self::Us915, 12) => 53,
            (Self::Us915, 11) => 129,
            (Self::Cn470 | Self::Eu868, 10..) => 51,
            (Self::Cn470 | Self::Eu868, 9) => 115,
            _ => MAX_PAYLOAD_BYTES,
        };
        let rate = DataRate::lora(spreading, bandwidth_khz);
        Window { frequency_hz, rate, power_dbm, max_bytes }
    }
}

impl Plan {
    /// `channels` is text such as `8-15,65`. Without it, devices keep the region's own.
    pub fn new(region: Region, channels: Option<&str>) -> Result<Self, PlanError> {
        let last = region.channel_count() - 1;
        let channels = match channels {
            Some(text) => parse_channels(text, last).ok_or(PlanError::Channels { last })?,
            None => region.default_channels(),
        };
        if region == Region::Eu868 && channels & EU868_DEFAULT != EU868_DEFAULT {
            return Err(PlanError::DefaultChannels);
        }
        Ok(Self { region, channels })
    }

    pub fn region(&self) -> Region {
        self.region
    }

    /// The uplink frequency of each channel. There is at least one.
    pub fn frequencies_hz(&self) -> impl Iterator<Item = u32> {
        let channels = (0..self.region.channel_count()).filter(|it| self.channels >> it & 1 == 1);
        channels.map(|channel| self.region.uplink_hz(channel))
    }

    pub(crate) fn cf_list(&self) -> Option<Block> {
        if self.channels == self.region.default_channels() {
            return None;
        }
        if self.region != Region::Eu868 {
            return Some((self.channels | 1 << 120).to_le_bytes());
        }
        let mut list = [0; 16];
        for (slot, hz) in list.chunks_exact_mut(3).zip(self.frequencies_hz().skip(3)) {
            slot.copy_from_slice(&(hz / 100).to_le_bytes()[..3]);
        }
        Some(list)
    }
}

fn parse_channels(text: &str, last: u32) -> Option<u128> {
    text.split(',').try_fold(0, |mask, part| {
        let (from, to) = part.split_once('-').unwrap_or((part, part));
        let (from, to): (u32, u32) = (from.trim().parse().ok()?, to.trim().parse().ok()?);
        (from <= to && to <= last).then(|| (from..=to).fold(mask, |mask, it| mask | 1 << it))
    })
}

impl FromStr for Region {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |region: &Self| region.to_string().eq_ignore_ascii_case(text);
        [Self::Cn470, Self::Eu868, Self::Us915].into_iter().find(is_named).ok_or(PlanError::Region)
    }
}

impl fmt::Display for Region {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Cn470 => "CN470",
            Self::Eu868 => "EU868",
            Self::Us915 => "US915",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Region::*;
    use super::*;

    #[test]
    fn channels_become_the_list_in_a_join_accept() {
        for (region, channels, list) in [
            (Cn470, "80-87", "00000000000000000000ff0000000001"),
            (Us915, "8-15, 65", "00ff0000000000000200000000000001"),
            (Eu868, "0-7", "184f84e85684b85e84886684586e8400"),
        ] {
            let plan = Plan::new(region, Some(channels)).unwrap();
            assert_eq!(hex::encode(plan.cf_list().unwrap()), list);
            assert_eq!(Plan::new(region, None).unwrap().cf_list(), None);
        }
        for text in ["", "96", "7-3", "1,,2", "-1", "0-4294967295", "a"] {
            assert_eq!(Plan::new(Cn470, Some(text)), Err(PlanError::Channels { last: 95 }));
        }
        assert_eq!(Plan::new(Eu868, Some("3-7")), Err(PlanError::DefaultChannels));
    }

    #[test]
    fn the_windows_follow_the_uplink() {
        let (cn, eu, us) = ("505300 SF12BW125 51", "869525 SF12BW125 51", "923300 SF12BW500 53");
        for (region, hz, rate, expected) in [
            (Cn470, 486_300_000, "SF10BW125", ["506700 SF10BW125 51", cn]),
            (Cn470, 487_700_012, "SF9BW125", ["508100 SF9BW125 115", cn]),
            (Cn470, 486_400_000, "SF7BW125", ["", cn]),
            (Cn470, 868_100_000, "SF7BW125", ["", ""]),
            (Eu868, 867_100_000, "SF7BW125", ["867100 SF7BW125 242", eu]),
            (Eu868, 868_300_000, "SF7BW250", ["868300 SF7BW250 242", eu]),
            (Us915, 903_900_000, "SF10BW125", ["923300 SF10BW500 242", us]),
            (Us915, 904_600_000, "SF8BW500", ["923900 SF7BW500 242", us]),
            (Us915, 903_900_000, "SF12BW125", ["", us]),
        ] {
            let text =
                |it: Window| format!("{} {} {}", it.frequency_hz / 1000, it.rate, it.max_bytes);
            let windows = region.windows(hz, DataRate::parse_lora(rate).unwrap());
            assert_eq!(windows.map(|it| it.map(text).unwrap_or_default()), expected);
        }
    }
}
