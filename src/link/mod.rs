//! Serial ports and sockets, and the turns that terminals take on them. No protocol's bytes.

mod board;
mod dtu;
pub(crate) mod http;
mod line;
mod lines;
mod listener;
pub(crate) mod mqtt;
mod probes;
mod serial;
mod socket;
mod strangers;
mod tap;

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) use self::board::{Board, Notice};
pub(crate) use self::line::{Exchange, Line};
pub(crate) use self::lines::Lines;
pub(crate) use self::listener::{Capacity, Guest, accept_for_ever};
pub(crate) use self::probes::{Probes, Standing};
pub(crate) use self::socket::connect;
pub(crate) use self::strangers::Strangers;
pub(crate) use self::tap::{Sighting, Tap, Tapped, Taps, Traced};
use crate::config::Endpoint;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) async fn open(
    endpoint: &Endpoint,
    timeout: Duration,
) -> Result<Box<dyn Stream>, LinkError> {
    match endpoint {
        Endpoint::Socket(address) => Ok(Box::new(connect(address, timeout).await?)),
        Endpoint::Serial(port) => Ok(Box::new(serial::open(port)?)),
        Endpoint::Dtu(_) => Err(LinkError::Unusable(format!("{endpoint} cannot be dialled"))),
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    /// The request went out, and its reply did not come.
    #[error("no reply")]
    Timeout,
    /// The port or socket failed during the exchange, and is opened again on its next use.
    #[error("{0}")]
    Broken(String),
    /// It could not be used at all, so nothing was sent.
    #[error("{0}")]
    Unusable(String),
}
