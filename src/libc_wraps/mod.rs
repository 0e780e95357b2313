//! Stands in for calls of C libraries, for all code in the binary. `build.rs` names them.
#![expect(unsafe_code, reason = "these are called from C and from the standard library")]

#[cfg(all(target_env = "musl", target_pointer_width = "32"))]
mod clock;
mod kafka_sockets;
mod names;
mod zstd;
