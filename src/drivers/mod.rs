//! One driver per protocol: each turns jobs into exchanges, and replies into records.

mod dlt376;
mod dlt645;
mod fleet;
mod modbus;
mod records;
mod sleepers;
mod strikes;

pub(crate) use self::dlt376::archived_meters;
pub(crate) use self::dlt645::Dlt645Prober;
pub(crate) use self::fleet::Fleet;
use self::fleet::Launcher;
pub(crate) use self::modbus::ModbusProber;
