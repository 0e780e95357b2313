//! Requests, confirms, and the frames that keep a link up.

use crate::{AddressWidth, Afn, Control, Frame, Identifier, Password, Sequence, TerminalAddress};

const READ_REQUEST: Control = Control(0x4B);
const COMMAND: Control = Control(0x4A);
const LINK_STATUS: Control = Control(0x0B);
const ACKNOWLEDGED: Control = Control(0x00);
/// Master address 1, one terminal.
const OUR_MASTER: u8 = 0x02;
const ALLOWED_DELAY_MINUTES: u8 = 5;
const ALL_CONFIRMED: u16 = 1;
const ALL_DENIED: u16 = 2;
const CONFIRMED_BY_IDENTIFIER: u16 = 3;
const NOT_AUTHENTICATED: u16 = 4;

/// How frames to one terminal are addressed.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub address: TerminalAddress,
    pub width: AddressWidth,
    pub protocol_id: u8,
}

/// How a link test is confirmed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConfirmStyle {
    /// F1, which many masters send.
    All,
    /// F3, as the standard has it.
    #[default]
    ByIdentifier,
}

/// What a terminal's AFN 00 says of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Confirmed,
    Denied,
    NotAuthenticated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkTest {
    Login = 1,
    Logout = 2,
    Heartbeat = 3,
}

impl LinkTest {
    pub fn identifier(self) -> Identifier {
        Identifier::single(0, self as u16)
    }
}

impl Peer {
    /// Only a request that was stamped by the terminal's own clock has a time label.
    pub fn frame<const CHANGES: bool>(
        self,
        query: &crate::Request<CHANGES>,
        number: u8,
        password: &Password,
    ) -> Frame {
        let (control, confirm) = match CHANGES && query.afn != Afn::FORWARD {
            true => (COMMAND, Sequence::CONFIRM),
            false => (READ_REQUEST, 0),
        };
        Frame {
            protocol_id: self.protocol_id,
            control,
            terminal: self.address,
            width: self.width,
            master: OUR_MASTER,
            afn: query.afn,
            sequence: Sequence(
                query.sent_at.map_or(0, |_| Sequence::TIME_LABEL)
                    | Sequence::SINGLE
                    | confirm
                    | number & 0x0F,
            ),
            data: query.data.clone(),
            password: query.afn.takes_password().then_some(*password),
            event_counters: None,
            time_label: query.sent_at.map(|[second, minute, hour, day]| {
                [number, second, minute, hour, day, ALLOWED_DELAY_MINUTES]
            }),
        }
    }
}

impl Frame {
    /// `None` unless this is a well-formed AFN 00 that can be about `request`.
    pub fn verdict_on(&self, request: &Self) -> Option<Verdict> {
        let (identifier, rest) =
            self.data.split_first_chunk().filter(|_| self.afn == Afn::CONFIRM)?;
        match Identifier(*identifier).pairs()[..] {
            [(_, ALL_CONFIRMED)] => Some(Verdict::Confirmed),
            [(_, ALL_DENIED)] => Some(Verdict::Denied),
            [(_, NOT_AUTHENTICATED)] => Some(Verdict::NotAuthenticated),
            [(_, CONFIRMED_BY_IDENTIFIER)] => {
                let (results, _) = rest.strip_prefix(&[request.afn.0])?.as_chunks::<5>();
                let [.., error] = results.iter().find(|it| request.data.starts_with(&it[..4]))?;
                Some(if *error == 0 { Verdict::Confirmed } else { Verdict::Denied })
            }
            _ => None,
        }
    }

    /// EC1 and EC2, wherever in an uplink frame they are.
    pub fn counters(&self) -> Option<[u8; 2]> {
        let (identifier, rest) = self.data.split_first_chunk()?;
        let is_in_data = self.afn == Afn::EVENTS
            || (self.afn, Identifier(*identifier)) == (Afn::CURRENT_DATA, Identifier::single(0, 7));
        let counters = rest.first_chunk().filter(|_| is_in_data).copied().or(self.event_counters);
        counters.filter(|_| !self.is_2005_edition())
    }

    pub fn link_test(&self) -> Option<LinkTest> {
        if self.afn != Afn::LINK_TEST
            || !self.control.is_uplink()
            || !self.control.starts_exchange()
        {
            return None;
        }
        let tests = [LinkTest::Login, LinkTest::Logout, LinkTest::Heartbeat];
        tests.into_iter().find(|test| self.data.starts_with(&test.identifier().0))
    }

    /// The master's confirm of this frame. Anything but a link test gets F1.
    pub fn confirm(&self, style: ConfirmStyle) -> Self {
        let all = Identifier::single(0, ALL_CONFIRMED).0.to_vec();
        let (control, data) = match (self.link_test(), style) {
            (Some(test), ConfirmStyle::ByIdentifier) => {
                let confirmed = Identifier::single(0, CONFIRMED_BY_IDENTIFIER);
                (
                    LINK_STATUS,
                    [&confirmed.0[..], &[self.afn.0], &test.identifier().0, &[0]].concat(),
                )
            }
            (Some(_), ConfirmStyle::All) => (LINK_STATUS, all),
            (None, _) => (ACKNOWLEDGED, all),
        };
        Self {
            control,
            master: if self.control.starts_exchange() { 0 } else { self.master },
            afn: Afn::CONFIRM,
            sequence: Sequence(
                self.sequence.0 & Sequence::TIME_LABEL | Sequence::SINGLE | self.sequence.number(),
            ),
            data,
            password: None,
            event_counters: None,
            ..*self
        }
    }

    /// Whether this is frame `index`, from 0, of the reply to `request`.
    ///
    /// A late reply can share its 4-bit number with a newer request, so the first frame must also
    /// name what was asked. The master address is not compared: some terminals answer with 0.
    pub fn answers(&self, request: &Self, index: u8) -> bool {
        let subjects = |frame: &Self| {
            frame.data.first_chunk().map_or(Vec::new(), |bytes| Identifier(*bytes).pairs())
        };
        let names_asked = subjects(self).iter().any(|pair| subjects(request).contains(pair));
        let same_subject = self.afn == request.afn && (index > 0 || names_asked);
        self.control.is_uplink()
            && !self.control.starts_exchange()
            && self.terminal == request.terminal
            && self.sequence.number() == request.sequence.number().wrapping_add(index) & 0x0F
            && (same_subject || self.afn == Afn::CONFIRM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(number: u8, pn: u16) -> Frame {
        crate::peer().frame(&crate::Query::unit(Afn::CURRENT_DATA, pn, 129), number, &[0; 16])
    }

    fn reply(number: u8, pn: u16) -> Frame {
        Frame { control: Control(0x88), master: 0, ..request(number, pn) }
    }

    #[test]
    fn a_reply_must_match_number_and_subject() {
        assert!(reply(15, 1).answers(&request(15, 1), 0));
        assert!(reply(0, 1).answers(&request(15, 1), 1));
        assert!(!reply(14, 1).answers(&request(15, 1), 0));
        assert!(!reply(15, 2).answers(&request(15, 1), 0));
        assert!(!request(15, 1).answers(&request(15, 1), 0));
        assert!(!Frame { control: Control(0xC4), ..reply(15, 1) }.answers(&request(15, 1), 0));
    }

    #[test]
    fn a_confirm_by_identifier_counts_only_for_its_own_request() {
        let asked = request(1, 1);
        let verdict = |afn, pn, error| {
            let data = [&[0, 0, 4, 0, afn][..], &Identifier::single(pn, 129).0, &[error]].concat();
            Frame { afn: Afn::CONFIRM, data, ..reply(1, 1) }.verdict_on(&asked)
        };
        assert_eq!(verdict(0x0C, 1, 0), Some(Verdict::Confirmed));
        assert_eq!(verdict(0x0C, 1, 7), Some(Verdict::Denied));
        assert_eq!((verdict(0x0C, 2, 0), verdict(0x05, 1, 0)), (None, None));
    }

    #[test]
    fn a_confirm_echoes_the_time_label_but_not_the_event_counters() {
        let report = Frame {
            control: Control(0xE4),
            sequence: Sequence(0xF5),
            event_counters: Some([1, 2]),
            time_label: Some([1, 2, 3, 4, 5, 6]),
            ..request(0, 1)
        };
        let (confirm, _) =
            Frame::decode(&report.confirm(ConfirmStyle::default()).encode(), report.width).unwrap();
        assert_eq!((confirm.sequence, confirm.time_label), (Sequence(0xE5), report.time_label));
        assert_eq!(confirm.data, [0, 0, 1, 0]);
    }
}
