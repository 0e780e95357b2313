//! What one TCP socket has sent and received, by the kernel's counters.
#![expect(unsafe_code, reason = "no crate of ours wraps TCP_INFO")]

use std::os::fd::RawFd;

use nix::libc;

// Places in Linux's `struct tcp_info`. The C libraries declare different parts of it.
const STATE: usize = 0;
const OPTIONS: usize = 5;
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;
const SEGMENTS_OUT: usize = 136;
const SEGMENTS_IN: usize = 140;
/// Since Linux 4.19.
const BYTES_RESENT: usize = 208;
const INFO_BYTES: usize = 216;

const ESTABLISHED: u8 = 1;
const HAS_TIMESTAMPS: u8 = 1;
/// Two FINs and an ack, which come after the last look at a connection.
const CLOSING_SEGMENTS: u64 = 3;

/// With TCP's and IP's headers. `None` before Linux 4.2, which counts no segments.
pub(super) fn wire_bytes(socket: RawFd, is_ipv6: bool, is_closing: bool) -> Option<u64> {
    let (mut info, mut length) = ([0_u8; INFO_BYTES], INFO_BYTES as libc::socklen_t);
    // SAFETY: the kernel writes at most `length` bytes.
    let outcome = unsafe {
        let info = info.as_mut_ptr().cast();
        libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, info, &raw mut length)
    };
    let told = info.get(..length as usize).filter(|_| outcome == 0)?;
    let bytes = |at: usize| Some(u64::from_ne_bytes(*told.get(at..)?.first_chunk()?));
    let count = |at: usize| Some(u64::from(u32::from_ne_bytes(*told.get(at..)?.first_chunk()?)));
    let closing = if is_closing && info[STATE] == ESTABLISHED { CLOSING_SEGMENTS } else { 0 };
    let segments = count(SEGMENTS_OUT)? + count(SEGMENTS_IN)? + closing;
    let ip_header = if is_ipv6 { 40 } else { 20 };
    let tcp_header = if info[OPTIONS] & HAS_TIMESTAMPS == 0 { 20 } else { 32 };
    let payload = bytes(BYTES_ACKED)? + bytes(BYTES_RECEIVED)? + bytes(BYTES_RESENT).unwrap_or(0);
    Some(payload + segments * (ip_header + tcp_header))
}
