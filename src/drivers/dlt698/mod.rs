//! DL/T 698.45, as the client. A server is a meter on a line, or a terminal that dials in.
//!
//! How it is read and changed does not depend on the wire: a [`client::Reader`] does that for both.

mod client;
mod config;
mod control;
mod decode;
mod entry;
mod events;
mod freezes;
mod items;
mod line;
mod scaling;
pub(super) mod simulator;
mod terminal;

pub(super) use self::entry::PROTOCOL;
