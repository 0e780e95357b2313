//! The numbers of a terminal's requests, which alone tie a reply to its request.

use std::time::Duration;

use tokio::time::Instant;

const NUMBERS: usize = 16;
/// For this long an unanswered request's number is avoided: its reply may still come.
const OWED_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Numbers {
    last: Option<usize>,
    /// Those that have not been answered, with when they were last sent.
    owed: Vec<(usize, Instant)>,
}

impl Numbers {
    /// It counts as owed from now on, so also if its exchange is cut short.
    pub(super) fn take(&mut self) -> u8 {
        // The last number is left out: a terminal takes a repeat for a resend.
        let candidates =
            (1..NUMBERS).map(|step| (self.last.unwrap_or(NUMBERS - 1) + step) % NUMBERS);
        self.owed.retain(|(_, since)| since.elapsed() < OWED_FOR);
        let owed = |number: &usize| self.owed.iter().find(|it| it.0 == *number).map(|it| it.1);
        let number = candidates.min_by_key(owed).unwrap_or_default();
        self.settle(number as u8);
        self.owed.reserve_exact(1);
        self.owed.push((number, Instant::now()));
        self.last = Some(number);
        number as u8
    }

    pub(super) fn settle(&mut self, number: u8) {
        self.owed.retain(|(owed, _)| *owed != usize::from(number));
    }
}
