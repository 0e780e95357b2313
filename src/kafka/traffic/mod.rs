//! Counts what all of this process's connections to Kafka cost on a SIM.

mod tcp_info;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use metergate_core::status::SimStatus;
use parking_lot::Mutex;

const HOUR_SECONDS: u64 = 3600;
const DAY_SECONDS: u64 = 24 * HOUR_SECONDS;
/// A start costs as much as some minutes of a quiet site, so a month is not told from less.
const LEAST_FOR_A_MONTH_SECONDS: u64 = HOUR_SECONDS;
const SAMPLE_INTERVAL: Duration = Duration::from_mins(1);

/// `None` until the first socket is opened.
static TRAFFIC: Mutex<Option<Traffic>> = Mutex::new(None);

struct Traffic {
    began: Instant,
    sampled: Instant,
    sockets: BTreeMap<RawFd, Socket>,
    day: Day,
}

struct Socket {
    is_ipv6: bool,
    counted: u64,
}

/// Bytes by the hour since the counting began, for the hours that began within a day.
#[derive(Default)]
struct Day(VecDeque<(u64, u64)>);

pub(crate) fn note_opened(socket: RawFd, is_ipv6: bool) {
    let (mut traffic, now) = (TRAFFIC.lock(), Instant::now());
    let new =
        || Traffic { began: now, sampled: now, sockets: BTreeMap::new(), day: Day::default() };
    traffic.get_or_insert_with(new).sockets.insert(socket, Socket { is_ipv6, counted: 0 });
}

pub(crate) fn note_closing(socket: RawFd) {
    if let Some(traffic) = &mut *TRAFFIC.lock() {
        traffic.sample(Some(socket));
        traffic.sockets.remove(&socket);
    }
}

/// Call it often, so that bytes count for the hour in which they were sent.
pub(crate) fn keep_up() {
    if let Some(traffic) = &mut *TRAFFIC.lock()
        && traffic.sampled.elapsed() >= SAMPLE_INTERVAL
    {
        traffic.sample(None);
    }
}

/// `None` if no connection was tried, or the kernel does not count.
pub(crate) fn status() -> Option<SimStatus> {
    let mut traffic = TRAFFIC.lock();
    let traffic = traffic.as_mut()?;
    traffic.sample(None);
    traffic.day.status(traffic.began.elapsed().as_secs())
}

impl Traffic {
    fn sample(&mut self, closing: Option<RawFd>) {
        self.sampled = Instant::now();
        let second = (self.sampled - self.began).as_secs();
        for (&number, socket) in &mut self.sockets {
            let total = tcp_info::wire_bytes(number, socket.is_ipv6, closing == Some(number));
            if let Some(total) = total {
                self.day.add(second, total.saturating_sub(socket.counted));
                socket.counted = socket.counted.max(total);
            }
        }
    }
}

impl Day {
    fn first_hour(second: u64) -> u64 {
        second.saturating_sub(DAY_SECONDS).div_ceil(HOUR_SECONDS)
    }

    fn add(&mut self, second: u64, bytes: u64) {
        match self.0.back_mut() {
            Some((hour, sum)) if *hour == second / HOUR_SECONDS => *sum += bytes,
            _ => self.0.push_back((second / HOUR_SECONDS, bytes)),
        }
        self.0.retain(|(hour, _)| *hour >= Self::first_hour(second));
    }

    fn status(&self, second: u64) -> Option<SimStatus> {
        let first = Self::first_hour(second);
        let bytes: u64 = self.0.iter().filter(|it| it.0 >= first).map(|it| it.1).sum();
        let seconds = second - first * HOUR_SECONDS;
        let month_bytes = (seconds >= LEAST_FOR_A_MONTH_SECONDS)
            .then(|| bytes.saturating_mul(30 * DAY_SECONDS) / seconds);
        (!self.0.is_empty()).then_some(SimStatus { bytes, seconds, month_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_counts_for_a_day_and_the_month_is_then_that_of_the_steady_rate() {
        let mut day = Day::default();
        assert!(day.status(0).is_none());
        day.add(0, 5_000_000);
        for minute in 0..3 * 24 * 60 {
            day.add(60 * minute, 2000);
            let SimStatus { bytes, seconds, month_bytes } = day.status(60 * minute + 59).unwrap();
            assert_eq!(bytes >= 5_000_000, minute < 24 * 60);
            assert_eq!(month_bytes.is_some(), minute >= 60);
            if minute >= 24 * 60 {
                assert!((23 * HOUR_SECONDS..=DAY_SECONDS).contains(&seconds));
                assert_eq!(month_bytes.unwrap() / 100_000, 864);
            }
        }
        assert_eq!(day.0.len(), 24);
    }
}
