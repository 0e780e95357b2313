//! How long a backlog will take, by how fast it has been shrinking with new records coming in.

use std::time::{Duration, Instant};

const SHORTEST_VIEW: Duration = Duration::from_secs(1);
/// The estimate looks back between one and two of these.
const VIEW: Duration = Duration::from_secs(30);

/// An older and a newer sample of the backlog.
#[derive(Default)]
pub(super) struct Drain(Option<[(Instant, u64); 2]>);

impl Drain {
    /// `backlog` is `None` if there is none worth the name. No estimate means that it is not shrinking.
    pub(super) fn note(&mut self, backlog: Option<u64>, now: Instant) -> Option<Duration> {
        let samples = self.0.take();
        let sample = (now, backlog?);
        let [older, newer] = samples.unwrap_or([sample; 2]);
        self.0 = Some(if now - newer.0 > VIEW { [newer, sample] } else { [older, newer] });
        let seen = Some(now - older.0).filter(|it| *it >= SHORTEST_VIEW)?;
        let shrunk = older.1.checked_sub(sample.1)?;
        Duration::try_from_secs_f64(seen.as_secs_f64() * sample.1 as f64 / shrunk as f64).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_follows_the_net_rate() {
        let (start, mut drain) = (Instant::now(), Drain::default());
        let mut note = |second, backlog| {
            drain.note(Some(backlog), start + Duration::from_secs(second)).map(|it| it.as_secs())
        };
        assert_eq!([note(0, 9000), note(10, 8000), note(40, 5000)], [None, Some(80), Some(50)]);
        assert_eq!([note(80, 5000), note(90, 5000), note(100, 6000)], [Some(100), None, None]);
    }
}
