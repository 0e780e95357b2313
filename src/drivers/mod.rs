//! One folder for each protocol, with all that is its own: keys, driver, scan, decoder and simulator.

mod changes;
mod cjt188;
mod clock_setting;
mod dial_in;
mod dlt376;
mod dlt645;
mod dlt698;
mod failure_counts;
pub(crate) mod help;
mod meter_bus;
mod modbus;
mod records;
mod relay;
mod simulated_load;
mod simulated_server;
mod simulated_site;
mod sleepers;

use metergate_core::protocol::decode::{Failure, Hints};
use metergate_core::protocol::{FrameFields, Protocol};

pub(crate) use self::simulated_site::{Setup, Simulator};
pub(crate) use self::sleepers::{explain_payload, load_profile};

pub(crate) static PROTOCOLS: &[&Protocol] = &[
    &modbus::PROTOCOL,
    &dlt376::PROTOCOL,
    &dlt645::PROTOCOL,
    &cjt188::PROTOCOL,
    &dlt698::PROTOCOL,
    &sleepers::PROTOCOL,
];

/// Explains one frame, of whichever protocol it is most like. The first wins a tie.
pub(crate) fn explain(bytes: &[u8], hints: Hints) -> Result<FrameFields, Failure> {
    let guesses = PROTOCOLS.iter().rev().filter_map(|protocol| (protocol.decode)(bytes, hints));
    guesses.max_by_key(|it| it.likeness).expect("any bytes could be a damaged Modbus frame").outcome
}

/// By every protocol, since any link may carry another's frames, such as those of a second master.
pub(crate) fn hide_secrets(bytes: &mut [u8]) {
    PROTOCOLS.iter().for_each(|protocol| (protocol.hide_secrets)(bytes));
}

/// Whether a frame that is to be passed through would cut the power.
pub(crate) fn is_trip(frame: &[u8]) -> bool {
    metergate_dlt645::Passthrough::parse(frame).is_ok_and(|it| it.is_trip())
}

/// The kind, the name and the text of each.
pub(crate) fn built_in_profiles() -> impl Iterator<Item = (&'static str, &'static str, &'static str)>
{
    let modbus = modbus::BUILT_IN_PROFILES.iter().map(|(name, text)| ("modbus", *name, *text));
    modbus.chain(
        metergate_payload::Profile::built_in_texts().map(|(name, text)| ("payload", name, text)),
    )
}
