//! A small LoRaWAN 1.0.x class A server behind Semtech's packet forwarder. No I/O and no clock.
//!
//! A [`Datagram`] brings [`Packet`]s, and a [`Gatherer`] merges the copies of each into a
//! [`Reception`]. [`Device::receive`] judges that against the device's stored [`State`], and
//! [`Accepted::finish`] gives the state to commit and then the [`Reply`] to transmit.

mod crypto;
mod explain;
mod frame;
mod gather;
mod id;
mod join;
mod mac;
mod radio;
mod region;
mod sensor;
mod server;
mod udp;

pub use crypto::Key;
pub use frame::{DataFrame, Frame, FrameError, MAX_FRAME_BYTES, MAX_PAYLOAD_BYTES};
pub use gather::{GATHER_TIME, Gatherer, Reception};
pub use id::{DevAddr, Eui, HexError};
pub use join::JoinRequest;
pub use radio::{DataRate, Packet, Transmission};
pub use region::{Plan, PlanError, Region};
pub use sensor::{Heard, Sensor};
pub use server::{
    APPLICATION_PORTS, Accepted, Credentials, Delivery, Device, Downlink, Event, LeftOut, Receipt,
    Refusal, Reply, State, Step, Uplink,
};
pub use udp::{Datagram, DatagramError, MAX_DATAGRAM_BYTES, Message};

#[cfg(test)]
mod vectors;
