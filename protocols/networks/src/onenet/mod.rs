//! China Mobile's OneNET, legacy and current, from public documentation and not tried against
//! the operator.

mod api;
mod message;
mod receiver;

pub use api::{Api, Auth, Resource, ResourceError};
pub use receiver::{AesKey, Receiver};
