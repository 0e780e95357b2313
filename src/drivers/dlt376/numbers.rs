//! The numbers of a terminal's requests, which alone tie a reply to its request.

use std::time::Duration;

use tokio::time::Instant;

const NUMBERS: usize = 16;
/// For this long an unanswered request's number is avoided: its reply may still come.
const OWED_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Numbers {
    last: Option<usize>,
    /// When each was last sent, unless it has been answered.
    owed: [Option<Instant>; NUMBERS],
}

impl Numbers {
    /// It counts as owed from now on, so also if its exchange is cut short.
    pub(super) fn take(&mut self) -> u8 {
        // The last number is left out: a terminal takes a repeat for a resend.
        let candidates =
            (1..NUMBERS).map(|step| (self.last.unwrap_or(NUMBERS - 1) + step) % NUMBERS);
        let owed = |number: &usize| self.owed[*number].filter(|since| since.elapsed() < OWED_FOR);
        let number = candidates.min_by_key(owed).unwrap_or_default();
        (self.last, self.owed[number]) = (Some(number), Some(Instant::now()));
        number as u8
    }

    pub(super) fn settle(&mut self, number: u8) {
        self.owed[usize::from(number)] = None;
    }
}
