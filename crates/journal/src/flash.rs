//! How much has been written in the last day to the storage that holds the journal.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::libc::{major, minor};

const DAY: Duration = Duration::from_hours(24);
const STEP: Duration = Duration::from_mins(15);
/// The kernel counts in these, whatever the device's own are.
const SECTOR_BYTES: u64 = 512;
const SECTORS_WRITTEN_FIELD: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlashWrites {
    pub bytes: u64,
    /// A day, or the time since the start if that is less.
    pub span: Duration,
    /// Otherwise they are only the agent's own, without what the filesystem adds.
    pub is_of_device: bool,
}

pub(crate) struct FlashMeter {
    /// `None` where the filesystem has no block device of its own, as UBIFS has not.
    device_stat: Option<PathBuf>,
    /// Of the kernel's counter, the oldest first.
    samples: VecDeque<(Instant, u64)>,
}

impl FlashMeter {
    pub(crate) fn new(data_dir: &Path) -> Self {
        let device = data_dir.metadata().ok().map(|it| it.dev());
        let stat = device.map(|it| format!("/sys/dev/block/{}:{}/stat", major(it), minor(it)));
        let device_stat = stat.map(PathBuf::from).filter(|it| device_bytes(it).is_some());
        Self { device_stat, samples: VecDeque::new() }
    }

    pub(crate) fn sample_if_due(&mut self, now: Instant) {
        if self.samples.back().is_none_or(|(at, _)| now - *at >= STEP) {
            self.samples.extend(self.counter().map(|bytes| (now, bytes)));
            while self.samples.get(1).is_some_and(|(at, _)| now - *at >= DAY) {
                self.samples.pop_front();
            }
        }
    }

    /// `None` if the kernel counts neither.
    pub(crate) fn writes(&self, now: Instant) -> Option<FlashWrites> {
        let counts = || self.samples.iter().map(|(_, bytes)| *bytes);
        let later = counts().skip(1).chain([self.counter()?]);
        // On 32 bits a device's counter begins again at 2 TiB.
        let bytes = counts().zip(later).map(|(from, to)| to.saturating_sub(from)).sum();
        let span = now.saturating_duration_since(self.samples.front()?.0);
        let bytes =
            if span > DAY { (bytes as f64 * DAY.div_duration_f64(span)) as u64 } else { bytes };
        Some(FlashWrites { bytes, span: span.min(DAY), is_of_device: self.device_stat.is_some() })
    }

    fn counter(&self) -> Option<u64> {
        self.device_stat.as_deref().map_or_else(own_bytes, device_bytes)
    }
}

fn device_bytes(stat: &Path) -> Option<u64> {
    let stat = fs::read_to_string(stat).ok()?;
    stat.split_whitespace()
        .nth(SECTORS_WRITTEN_FIELD)?
        .parse::<u64>()
        .ok()?
        .checked_mul(SECTOR_BYTES)
}

fn own_bytes() -> Option<u64> {
    let io = fs::read_to_string("/proc/self/io").ok()?;
    io.lines().find_map(|line| line.strip_prefix("write_bytes: "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_forgets_what_is_older_than_a_day() {
        let (stat, began) = (tempfile::NamedTempFile::new().unwrap(), Instant::now());
        let mut meter = FlashMeter { device_stat: Some(stat.path().into()), samples: [].into() };
        let (mut sectors, mut now) = (7000, began);
        for step in 0..=3 * 96 {
            sectors += if step <= 96 { 1000 } else { 10 };
            now = began + step * STEP;
            fs::write(&stat, format!("  1 2 3 4 5 6 {sectors} 8")).unwrap();
            meter.sample_if_due(now);
        }
        let expected = FlashWrites { bytes: 96 * 10 * 512, span: DAY, is_of_device: true };
        assert_eq!((meter.writes(now), meter.samples.len()), (Some(expected), 97));
    }
}
