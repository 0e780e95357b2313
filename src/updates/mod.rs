//! The `fleet` folder in `data_dir`: what bundles have brought, and the last configuration that ran.

mod overlay;
mod state;
mod store;

pub(crate) use self::overlay::{Layout, Overlay};
pub(crate) use self::state::{Level, Program, Setup, State, Trial};
pub(crate) use self::store::Store;
