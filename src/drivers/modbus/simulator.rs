//! A meter with the register map of an Eastron SDM120, on Modbus TCP.

use std::future::{Ready, ready};

use tokio::net::TcpListener;
use tokio_modbus::server::Service;
use tokio_modbus::server::tcp::Server;
use tokio_modbus::{ExceptionCode, Request, Response};

use crate::drivers::simulated_load::{self as load, Sample};

const REGISTERS: usize = 0x50;

pub(in crate::drivers) async fn serve(listener: TcpListener) {
    let accept = |stream, _| ready(Ok(Some((Meter, stream))));
    let on_error = |error| tracing::debug!("simulated meter: {error}");
    if let Err(error) = Server::new(listener).serve(&accept, on_error).await {
        tracing::error!("the simulated meter has stopped: {error}");
    }
}

struct Meter;

impl Service for Meter {
    type Request = Request<'static>;
    type Response = Response;
    type Exception = ExceptionCode;
    type Future = Ready<Result<Response, ExceptionCode>>;

    fn call(&self, request: Self::Request) -> Self::Future {
        let Request::ReadInputRegisters(offset, count) = request else {
            return ready(Err(ExceptionCode::IllegalFunction));
        };
        let registers = self.registers();
        let wanted = registers.get(usize::from(offset)..usize::from(offset) + usize::from(count));
        ready(
            wanted
                .map(|words| Response::ReadInputRegisters(words.to_vec()))
                .ok_or(ExceptionCode::IllegalDataAddress),
        )
    }
}

impl Meter {
    fn registers(&self) -> [u16; REGISTERS] {
        let sample = Sample::at(load::now());
        let watts = 1000.0 * sample.kilowatts;
        let mut registers = [0; REGISTERS];
        for (offset, value) in [
            (0x00, sample.volts),
            (0x06, sample.amperes),
            (0x0C, watts),
            (0x12, watts),
            (0x1E, 1.0),
            (0x46, 50.0),
            (0x48, sample.kilowatt_hours),
        ] {
            let bits = (value as f32).to_bits();
            registers[offset..offset + 2].copy_from_slice(&[(bits >> 16) as u16, bits as u16]);
        }
        registers
    }
}
