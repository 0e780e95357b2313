//! A meter with the register map of an Eastron SDM120, and a relay at coil 0, on Modbus TCP.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::net::TcpListener;
use tokio_modbus::server::Service;
use tokio_modbus::server::tcp::Server;
use tokio_modbus::{ExceptionCode, Request, Response};

use crate::drivers::simulated_load::{self as load, Sample};

const REGISTERS: usize = 0x50;

pub(in crate::drivers) async fn serve(listener: TcpListener) {
    let meter = Meter::default();
    let accept = |stream, _| ready(Ok(Some((meter.clone(), stream))));
    let on_error = |error| tracing::debug!("simulated meter: {error}");
    if let Err(error) = Server::new(listener).serve(&accept, on_error).await {
        tracing::error!("the simulated meter has stopped: {error}");
    }
}

#[derive(Clone, Default)]
struct Meter {
    is_open: Arc<AtomicBool>,
}

impl Service for Meter {
    type Request = Request<'static>;
    type Response = Response;
    type Exception = ExceptionCode;
    type Future = Ready<Result<Response, ExceptionCode>>;

    fn call(&self, request: Self::Request) -> Self::Future {
        ready(match request {
            Request::ReadInputRegisters(offset, count) => {
                let (registers, start) = (self.registers(), usize::from(offset));
                let wanted = registers.get(start..start + usize::from(count));
                wanted
                    .map(|words| Response::ReadInputRegisters(words.to_vec()))
                    .ok_or(ExceptionCode::IllegalDataAddress)
            }
            Request::ReadCoils(0, 1) => Ok(Response::ReadCoils(vec![!self.is_open.load(Relaxed)])),
            Request::WriteSingleCoil(0, is_closed) => {
                self.is_open.store(!is_closed, Relaxed);
                Ok(Response::WriteSingleCoil(0, is_closed))
            }
            _ => Err(ExceptionCode::IllegalFunction),
        })
    }
}

impl Meter {
    fn registers(&self) -> [u16; REGISTERS] {
        let sample = Sample::at(load::now());
        let flow = if self.is_open.load(Relaxed) { 0.0 } else { 1.0 };
        let watts = 1000.0 * sample.kilowatts * flow;
        let mut registers = [0; REGISTERS];
        for (offset, value) in [
            (0x00, sample.volts),
            (0x06, sample.amperes * flow),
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
