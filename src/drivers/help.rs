//! What the command line says of particular protocols.

use metergate_text::Text;

pub(crate) const FRAME: &str = "One DL/T 376.1, DL/T 645, DL/T 698.45, CJ/T 188, Modbus or LoRaWAN frame, with or without spaces";
pub(crate) const ADDRESS_BYTES: &str = "Of a DL/T 376.1 terminal number [default: whichever fits]";
pub(crate) const UNIT_FIRST: &str = "The CJ/T 188 meter sends each unit code before its number";
pub(crate) const FIRST_FIELD: &str =
    "What the first energy of a CJ/T 188 heat meter is [default: settlement]";
pub(crate) const UPLINK_PORT: &str = "The LoRaWAN port that the payload came on [default: any]";
pub(crate) const DOWNLINK: &str = "Send bytes to a LoRaWAN or NB-IoT device, when it next wakes";
pub(crate) const DOWNLINK_PORT: &str = "For LoRaWAN, 1 to 223";
pub(crate) const REGISTER: &str =
    "With one Modbus address: show this register in every type and order. Else: probe with it";
pub(crate) const SCAN_TIMEOUT: &str = "How long to wait for each reply [default: 150ms for Modbus, 550ms for DL/T 645 and 698.45, 1s for CJ/T 188]";
pub(crate) const NO_REGISTERS: Text =
    Text::fixed("--register is for Modbus links", "--register 只用于 Modbus 链路");
