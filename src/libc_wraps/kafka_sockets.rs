//! Shows librdkafka's sockets to `kafka::traffic`. The rdkafka crate gives no way to set these
//! callbacks before a client connects.

use std::ffi::{c_char, c_int, c_void};

use nix::libc;
use rdkafka::bindings::{self as native, rd_kafka_conf_t, rd_kafka_t, rd_kafka_type_t};

use crate::kafka::traffic;

unsafe extern "C" {
    fn __real_rd_kafka_new(
        kind: rd_kafka_type_t,
        settings: *mut rd_kafka_conf_t,
        error: *mut c_char,
        error_size: usize,
    ) -> *mut rd_kafka_t;
}

/// # Safety
/// As for `rd_kafka_new`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_rd_kafka_new(
    kind: rd_kafka_type_t,
    settings: *mut rd_kafka_conf_t,
    error: *mut c_char,
    error_size: usize,
) -> *mut rd_kafka_t {
    // SAFETY: the arguments are the caller's, and no client has the settings yet.
    unsafe {
        if !settings.is_null() {
            native::rd_kafka_conf_set_socket_cb(settings, Some(open));
            native::rd_kafka_conf_set_closesocket_cb(settings, Some(close));
        }
        __real_rd_kafka_new(kind, settings, error, error_size)
    }
}

extern "C" fn open(domain: c_int, kind: c_int, protocol: c_int, _: *mut c_void) -> c_int {
    // SAFETY: it takes only numbers.
    let socket = unsafe { libc::socket(domain, kind | libc::SOCK_CLOEXEC, protocol) };
    if socket >= 0 {
        traffic::note_opened(socket, domain == libc::AF_INET6);
    }
    socket
}

unsafe extern "C" fn close(socket: c_int, _: *mut c_void) -> c_int {
    traffic::note_closing(socket);
    // SAFETY: librdkafka has given the socket up.
    unsafe { libc::close(socket) }
}
