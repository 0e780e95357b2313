use metergate_text::text;
use tokio_serial::{SerialPortBuilderExt, SerialStream};

use super::LinkError;
use crate::settings::SerialPort;

pub(super) fn open(port: &SerialPort) -> Result<SerialStream, LinkError> {
    let builder = tokio_serial::new(port.path.to_string_lossy(), port.baud);
    let opened = builder.parity(port.parity).stop_bits(port.stop_bits).open_native_async();
    opened.map_err(|error| {
        LinkError::Unusable(
            text!("cannot open {path}", "无法打开 {path}", path = port.path.display())
                .because(error),
        )
    })
}
