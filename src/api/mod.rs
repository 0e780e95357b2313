//! The ways in: HTTP on the Unix socket and on TCP, and the command topic. Parse, call, answer.

mod client;
mod live;
mod metrics;
mod page;
mod routes;
mod server;
mod tools;
mod topic;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub(crate) use self::client::{Client, Ended, Feed, Reply};
pub(crate) use self::live::Update;
pub(crate) use self::server::{serve_socket, serve_tcp};
pub(crate) use self::tools::TraceLine;
pub(crate) use self::topic::serve_topic;

const SOCKET_NAME: &str = "agent.sock";
/// Tells the CLI from other users of the socket, for the record of who changed a device.
const CLI_USER_AGENT: &str = "metergate-cli";

/// A socket's path may only have 107 bytes, so it is reached through the open directory.
fn socket_path(data_dir: &Path) -> io::Result<(File, PathBuf)> {
    let directory = File::open(data_dir)?;
    let path = format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd());
    Ok((directory, path.into()))
}
