//! Keeps a repeating problem from filling the log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use crate::Notice;

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Logs the first occurrence, and later ones ever more rarely, until the problem has stayed away.
#[derive(Default)]
pub struct Throttle {
    quiet_until: Option<Instant>,
    pause: Duration,
    unlogged: u64,
}

impl Throttle {
    pub fn warn(&mut self, message: impl Display) {
        match self.admit(Instant::now()) {
            Some(0) => tracing::warn!("{message}"),
            Some(unlogged) => tracing::warn!(unlogged, "{message}"),
            None => {}
        }
    }

    /// `status` counts every occurrence, whether it is logged or not.
    pub fn raise(&mut self, notice: Notice) {
        if let Some(unlogged) = self.admit(Instant::now()) {
            let unlogged = (unlogged > 0).then_some(unlogged);
            tracing::warn!(notice = notice.key, unlogged, "{}", notice.message);
        }
        notice.keep();
    }

    pub fn info(&mut self, message: impl Display) {
        match self.admit(Instant::now()) {
            Some(0) => tracing::info!("{message}"),
            Some(unlogged) => tracing::info!(unlogged, "{message}"),
            None => {}
        }
    }

    /// If this occurrence is to be logged, how many before it were not.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        self.pause = match self.quiet_until {
            Some(until) if now < until => {
                self.unlogged += 1;
                return None;
            }
            Some(until) if now < until + LONGEST_PAUSE => (self.pause * 2).min(LONGEST_PAUSE),
            _ => FIRST_PAUSE,
        };
        self.quiet_until = Some(now + self.pause);
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_errors_takes_a_few_lines_and_a_new_problem_is_logged_at_once() {
        let (start, mut throttle) = (Instant::now(), Throttle::default());
        let logged: Vec<u64> = (0..86_400)
            .filter(|second| throttle.admit(start + Duration::from_secs(*second)).is_some())
            .collect();
        assert_eq!(logged[..4], [0, 10, 30, 70]);
        assert!(logged.len() < 35, "{}", logged.len());
        assert!(throttle.admit(start + Duration::from_hours(27)).is_some());
        assert_eq!(throttle.pause, FIRST_PAUSE);
    }
}
