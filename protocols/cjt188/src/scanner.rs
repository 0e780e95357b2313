use crate::Frame;
use crate::frame::LONGEST_FRAME;

/// Finds the reply to one request among wake-up bytes, noise, echoes and other meters' frames.
pub struct ReplyScanner<'a> {
    request: &'a Frame,
    checks_serial: bool,
    saw_other_serial: bool,
    pub(crate) window: Vec<u8>,
}

impl<'a> ReplyScanner<'a> {
    pub fn new(request: &'a Frame, checks_serial: bool) -> Self {
        Self { request, checks_serial, saw_other_serial: false, window: Vec::new() }
    }

    /// Every start is tried, since a false header could otherwise hide the reply behind it.
    pub fn push(&mut self, bytes: &[u8]) -> Option<Frame> {
        self.window.extend_from_slice(bytes);
        let frames = (0..self.window.len()).filter_map(|at| Frame::decode(&self.window[at..]).ok());
        let reply = frames.map(|it| it.0).filter(|it| it.answers(self.request)).find(|reply| {
            let is_taken = !self.checks_serial || reply.echoes(self.request);
            self.saw_other_serial |= !is_taken;
            is_taken
        });
        self.window.drain(..self.window.len().saturating_sub(LONGEST_FRAME));
        reply
    }

    /// Whether a frame was passed over only for its SER: a late one, or that of a meter that does not echo.
    pub fn saw_other_serial(&self) -> bool {
        self.saw_other_serial
    }
}
