//! SER, by which a late reply is told from the awaited one, on the meters that send it back.

use metergate_cjt188::{Frame, ReplyScanner};

/// A meter that always sends the same SER may match once by chance.
const ECHOES_TO_BE_SURE: u8 = 2;

pub(in crate::drivers) struct Numbering {
    /// `None` for a meter that does not echo. Its replies are told apart as DL/T 645's are.
    next: Option<u8>,
    echoes: u8,
}

impl Numbering {
    pub(super) fn beginning_at(first: u8) -> Self {
        Self { next: Some(first), echoes: 0 }
    }

    /// So that a reply from before a restart or a reload is unlikely to fit.
    pub(super) fn anywhere() -> Self {
        Self::beginning_at(getrandom::u32().unwrap_or_default() as u8)
    }

    pub(super) fn is_on(&self) -> bool {
        self.next.is_some()
    }

    pub(in crate::drivers) fn take(&mut self) -> u8 {
        let serial = self.next;
        self.next = serial.map(|it| it.wrapping_add(1));
        serial.unwrap_or(0)
    }

    pub(in crate::drivers) fn scanner<'a>(&self, request: &'a Frame) -> ReplyScanner<'a> {
        ReplyScanner::new(request, self.is_on())
    }

    /// After an exchange.
    pub(in crate::drivers) fn learn(&mut self, scanner: &ReplyScanner<'_>, is_answered: bool) {
        if is_answered {
            self.echoes = self.echoes.saturating_add(1);
        } else if scanner.saw_other_serial() && self.echoes < ECHOES_TO_BE_SURE {
            self.next = None;
        }
    }
}
