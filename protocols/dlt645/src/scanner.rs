use crate::Change;
use crate::Frame;

/// The longest frame.
const WINDOW: usize = 12 + 255;

/// Finds the reply to one request among wake-up bytes, noise, echoes and other meters' frames.
pub struct ReplyScanner<'a> {
    answers: Box<dyn Fn(&Frame) -> bool + Send + 'a>,
    window: Vec<u8>,
}

impl<'a> ReplyScanner<'a> {
    pub fn new(request: &'a Frame) -> Self {
        Self { answers: Box::new(|it| it.answers(request)), window: Vec::new() }
    }

    pub fn for_change(change: &'a Change) -> Self {
        Self { answers: Box::new(|it| change.is_answered_by(it)), window: Vec::new() }
    }

    /// Every start is tried, since a false header could otherwise hide the reply behind it.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Frame> {
        self.window.extend_from_slice(bytes);
        let frames = (0..self.window.len()).filter_map(|at| Frame::decode(&self.window[at..]).ok());
        let reply = frames.map(|(frame, _)| frame).find(|frame| (self.answers)(frame));
        self.window.drain(..self.window.len().saturating_sub(WINDOW));
        reply
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn request(address: &str, id: &str, number: u8) -> Frame {
        (*crate::Read::new(address.parse().unwrap(), id.parse().unwrap(), number)).clone()
    }

    fn reply(address: &str, id: &str, value: &[u8]) -> Frame {
        let request = request(address, id, 0);
        Frame { control: request.control | 0x80, data: [&request.data, value].concat(), ..request }
    }

    #[test]
    fn a_reply_must_match_address_function_and_identifier() {
        let asked = request("6816", "00010000", 0);
        assert!(reply("6816", "00010000", &[1]).answers(&asked));
        assert!(Frame { control: 0xD1, data: vec![2], ..asked }.answers(&asked));
        for other in [
            asked.clone(),
            reply("6817", "00010000", &[1]),
            reply("AAAAAAAAAAAA", "00010000", &[1]),
            reply("6816", "00020000", &[1]),
            reply("6816", "0000", &[1, 0, 1]),
            Frame { control: 0xD1, ..reply("6816", "00010000", &[1]) },
            Frame { control: 0xD4, data: vec![2], ..asked },
        ] {
            assert!(!other.answers(&asked), "{other:?}");
        }
    }

    #[test]
    fn a_follow_up_frame_must_have_its_number() {
        let second = Frame { control: 0x92, ..reply("1", "0001FF00", &[7, 2]) };
        assert!(second.answers(&request("1", "0001FF00", 2)));
        assert!(!second.answers(&request("1", "0001FF00", 3)));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn the_reply_is_found_behind_an_echo_and_noise_in_a_bounded_window(
            noise in prop::collection::vec(prop_oneof![Just(0x68u8), any::<u8>()], 0..700),
            value in prop::collection::vec(any::<u8>(), 0..=251),
            chunk in 1usize..300,
        ) {
            let (asked, answer) = (request("6816", "00010000", 0), reply("6816", "00010000", &value));
            let stream = [asked.encode(), noise, answer.encode()].concat();
            let mut scanner = ReplyScanner::new(&asked);
            prop_assert_eq!(stream.chunks(chunk).find_map(|bytes| scanner.push(bytes)), Some(answer));
            prop_assert!(scanner.window.len() <= WINDOW);
        }

        #[test]
        fn a_changed_byte_never_gives_a_frame(at in 0usize..20, flip in 1u8..) {
            let mut bytes = reply("6816", "00010000", &[1, 2, 3, 4]).encode().split_off(4);
            bytes[at] ^= flip;
            prop_assert!(Frame::decode(&bytes).is_err());
        }
    }
}
