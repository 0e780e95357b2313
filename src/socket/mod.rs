//! The Unix socket on which the CLI reaches the agent.

mod client;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub(crate) use self::client::{Client, Ended, Feed, Reply};

pub(crate) const SOCKET_NAME: &str = "agent.sock";
/// Tells the CLI from other users of the socket, for the record of who changed a device.
pub(crate) const CLI_USER_AGENT: &str = "metergate-cli";

/// A socket's path may only have 107 bytes, so it is reached through the open directory.
pub(crate) fn socket_path(data_dir: &Path) -> io::Result<(File, PathBuf)> {
    let directory = File::open(data_dir)?;
    let path = format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd());
    Ok((directory, path.into()))
}
