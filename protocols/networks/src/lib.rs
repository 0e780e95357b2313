//! The messages of the networks that stand between a device and the gateway. No I/O and no clock.
//!
//! An MQTT [`Feed`], and the pushes of [`ctwing`] and [`onenet`], all give [`Event`]s. Downlinks
//! come out as a [`Publish`] or a signed [`Request`], for the caller to send.

pub mod ctwing;
mod event;
mod http;
mod json;
mod local_time;
mod mqtt;
pub mod onenet;
mod path;
mod points;
mod secret;

pub use event::{Event, Kind, MAX_BODY_BYTES, MAX_EVENTS, MessageError, Progress, Uplink};
pub use http::{Answer, AnswerError, Request};
pub use local_time::LocalTimes;
pub use mqtt::{
    Downlink, DownlinkError, Encoding, Feed, FeedError, MappedPoint, Mapping, Publish, Receipts,
};
pub use secret::{KeyError, Secret};

#[cfg(test)]
mod tests;
