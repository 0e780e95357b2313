//! One driver per protocol: each turns jobs into exchanges, and replies into records.

mod dlt376;
mod dlt645;
mod failure_counts;
mod link_supervisor;
mod modbus;
mod records;
mod sleepers;

pub(crate) use self::dlt376::archived_meters;
pub(crate) use self::dlt645::Dlt645Prober;
use self::link_supervisor::Launcher;
pub(crate) use self::link_supervisor::LinkSupervisor;
pub(crate) use self::modbus::ModbusProber;
