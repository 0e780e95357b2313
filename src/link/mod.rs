//! Serial ports and sockets, and the turns that terminals take on them. No protocol's bytes.

mod line;
mod listener;
mod probes;
mod socket;

pub(crate) use self::line::{Exchange, Line, Lines};
pub(crate) use self::listener::accept_for_ever;
pub(crate) use self::probes::{Probes, Standing};
pub(crate) use self::socket::connect;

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
