//! What every driver stands on. It depends on no codec, and knows neither HTTP nor the CLI.

#[cfg(feature = "test-util")]
pub mod chance;
pub mod closings;
pub mod command;
pub mod driver_context;
pub mod link;
mod metering;
pub mod protocol;
pub mod settings;
mod shapes;
pub mod status;
pub mod terminal;
#[cfg(feature = "test-util")]
pub mod test_site;
