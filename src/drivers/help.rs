//! What the command line says of particular protocols.

use metergate_text::Text;

pub(crate) const FRAME: &str = "One DL/T 376.1, DL/T 645, DL/T 698.45, CJ/T 188, Modbus or LoRaWAN frame, with or without spaces \
    zh: 一帧 DL/T 376.1、DL/T 645、DL/T 698.45、CJ/T 188、Modbus 或 LoRaWAN 报文，十六进制，有无空格均可";
pub(crate) const ADDRESS_BYTES: &str = "Of a DL/T 376.1 terminal number [default: whichever fits] \
    zh: DL/T 376.1 终端地址的字节数 [默认：自动判断]";
pub(crate) const UNIT_FIRST: &str = "The CJ/T 188 meter sends each unit code before its number \
    zh: 这块 CJ/T 188 表把单位代号放在数值之前";
pub(crate) const FIRST_FIELD: &str = "What the first energy of a CJ/T 188 heat meter is [default: settlement] \
    zh: CJ/T 188 热量表第一个能量字段的含义：settlement 结算日热量，cooling 冷量 [默认：settlement]";
pub(crate) const UPLINK_PORT: &str = "The LoRaWAN port that the payload came on [default: any] \
    zh: 上报数据所在的 LoRaWAN 端口 [默认：不限]";
pub(crate) const DOWNLINK: &str = "Send bytes to a LoRaWAN or NB-IoT device, when it next wakes \
    zh: 在 LoRaWAN 或 NB-IoT 设备下次唤醒时向它下发数据";
pub(crate) const DOWNLINK_PORT: &str = "For LoRaWAN, 1 to 223 \
    zh: LoRaWAN 端口，1 到 223";
pub(crate) const REGISTER: &str = "With one Modbus address: show this register in every type and order. Else: probe with it \
    zh: 只指定一个 Modbus 地址时，按各种类型和字节序显示这个寄存器；否则用它来探测设备";
pub(crate) const SCAN_TIMEOUT: &str = "How long to wait for each reply [default: 150ms for Modbus, 550ms for DL/T 645 and 698.45, 1s for CJ/T 188] \
    zh: 每次等待应答的时长 [默认：Modbus 150ms，DL/T 645 和 698.45 550ms，CJ/T 188 1s]";
pub(crate) const NO_REGISTERS: Text =
    Text::fixed("--register is for Modbus links", "--register 只用于 Modbus 链路");
