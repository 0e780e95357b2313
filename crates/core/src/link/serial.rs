use metergate_text::text;
use tokio_serial::SerialPortBuilderExt;

use super::rs485::{self, RtsPort};
use super::{LinkError, Stream};
use crate::settings::{Rs485, SerialPort};

pub(super) fn open(port: &SerialPort) -> Result<Box<dyn Stream>, LinkError> {
    let (path, (data_bits, parity, stop_bits)) = (port.path.display(), port.framing);
    let builder = tokio_serial::new(port.path.to_string_lossy(), port.baud);
    let opened =
        builder.data_bits(data_bits).parity(parity).stop_bits(stop_bits).open_native_async();
    let stream = opened.map_err(|error| {
        LinkError::Unusable(text!("cannot open {path}", "无法打开 {path}").because(error))
    })?;
    let unusable = match port.rs485 {
        None => return Ok(Box::new(stream)),
        Some(Rs485::Kernel { is_inverted }) => match rs485::leave_to_kernel(&stream, is_inverted) {
            Ok(()) => return Ok(Box::new(stream)),
            Err(error) => text!(
                "the kernel has no RS-485 mode for {path}; try rs485 = \"rts\", or leave `rs485` out",
                "内核不支持 {path} 的 RS-485 模式，请改用 rs485 = \"rts\"，或删除 `rs485`"
            )
            .because(error),
        },
        Some(Rs485::Rts { is_inverted }) => match RtsPort::new(stream, is_inverted) {
            Ok(port) => return Ok(Box::new(port)),
            Err(error) => text!(
                "cannot switch RTS on {path}; leave `rs485` out",
                "无法控制 {path} 的 RTS，请删除 `rs485`"
            )
            .because(error),
        },
    };
    Err(LinkError::Unusable(unusable))
}
