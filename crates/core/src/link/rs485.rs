//! Turns an RS-485 driver on for a request and off for the reply, on a port that does not by itself.
#![expect(unsafe_code, reason = "the serialport crate has no RS-485 mode")]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use metergate_text::text;
use nix::errno::Errno;
use nix::libc;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_serial::SerialStream;

const ENABLED: u32 = 1;
const RTS_ON_SEND: u32 = 2;
const RTS_AFTER_SEND: u32 = 4;

/// The kernel's `struct serial_rs485`.
#[repr(C)]
#[derive(Default)]
struct Mode {
    flags: u32,
    /// The delays around a send, and padding.
    rest: [u32; 7],
}

/// The delays stay as the board's device tree has them, and so does the polarity of a mode that is on.
pub(super) fn leave_to_kernel(port: &SerialStream, is_inverted: bool) -> io::Result<()> {
    let mut mode = Mode::default();
    // SAFETY: the request writes one `Mode`.
    Errno::result(unsafe { libc::ioctl(port.as_raw_fd(), libc::TIOCGRS485, &raw mut mode) })?;
    let polarity = match mode.flags {
        _ if is_inverted => RTS_AFTER_SEND,
        flags if flags & ENABLED != 0 => return Ok(()),
        _ => RTS_ON_SEND,
    };
    mode.flags = mode.flags & !(RTS_ON_SEND | RTS_AFTER_SEND) | ENABLED | polarity;
    // SAFETY: the request reads one `Mode`, and writes back what the driver has made of it.
    Errno::result(unsafe { libc::ioctl(port.as_raw_fd(), libc::TIOCSRS485, &raw mut mode) })?;
    match mode.flags & (ENABLED | polarity) == ENABLED | polarity {
        true => Ok(()),
        false => Err(io::Error::other(text!("its driver refuses the mode", "驱动不接受此模式"))),
    }
}

/// A port whose RTS is on while it sends.
pub(super) struct RtsPort {
    port: SerialStream,
    sender: Arc<Sender>,
    sending: Option<JoinHandle<io::Result<usize>>>,
}

struct Sender {
    file: File,
    is_inverted: bool,
}

impl RtsPort {
    pub(super) fn new(port: SerialStream, is_inverted: bool) -> io::Result<Self> {
        // SAFETY: `port` is open until after the copy is made.
        let file = unsafe { BorrowedFd::borrow_raw(port.as_raw_fd()) }.try_clone_to_owned()?.into();
        let sender = Sender { file, is_inverted };
        // Opening a port raises RTS.
        sender.drive(false)?;
        Ok(Self { port, sender: Arc::new(sender), sending: None })
    }
}

impl Sender {
    /// It has a thread of its own: a reply can begin 2 ms after the last bit, and no poll may be
    /// in the way. The thread also turns the driver off if the exchange is cancelled.
    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.drive(true)?;
        let sent = (&self.file).write(bytes).and_then(|length| self.drain().map(|()| length));
        self.drive(false).and(sent)
    }

    fn drive(&self, is_sending: bool) -> io::Result<()> {
        let request = if is_sending == self.is_inverted { libc::TIOCMBIC } else { libc::TIOCMBIS };
        // SAFETY: both requests read one int.
        Errno::result(unsafe { libc::ioctl(self.file.as_raw_fd(), request, &libc::TIOCM_RTS) })?;
        Ok(())
    }

    fn drain(&self) -> io::Result<()> {
        loop {
            // SAFETY: it takes no pointer.
            match Errno::result(unsafe { libc::tcdrain(self.file.as_raw_fd()) }) {
                Err(Errno::EINTR) => {}
                drained => return Ok(drained.map(drop)?),
            }
        }
    }
}

impl AsyncRead for RtsPort {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.port).poll_read(context, buffer)
    }
}

/// A port whose write is given up must be dropped, as after any failed write.
impl AsyncWrite for RtsPort {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { sender, sending, .. } = &mut *self;
        let task = sending.get_or_insert_with(|| {
            let (sender, bytes) = (sender.clone(), bytes.to_vec());
            spawn_blocking(move || sender.send(&bytes))
        });
        let sent = ready!(Pin::new(task).poll(context));
        *sending = None;
        Poll::Ready(sent?)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
