//! Writes. A request is followed by another only if the device has said that it did nothing.

use metergate_core::link::{SendPermit, SpentPermit};
use metergate_modbus::{Block, Register, Write};
use metergate_text::Text;
use tokio_modbus::ExceptionCode::{Acknowledge, IllegalFunction};
use tokio_modbus::{Request, Response};

use super::client::{Client, Failure};
use super::sending::Attempt::{self, Confirmed, NoSuchFunction};

impl Client {
    pub(super) async fn write(
        &mut self,
        register: Register,
        write: &Write,
        permit: SendPermit,
    ) -> Result<SpentPermit, Failure> {
        let at = register.offset;
        let attempt = match *write {
            Write::Coil(state) => {
                let request = Request::WriteSingleCoil(at, state);
                self.attempt(register, request, Response::WriteSingleCoil(at, state), permit)
                    .await?
            }
            Write::Registers(ref words) => self.write_registers(register, words, permit).await?,
            Write::Bit { keep, set } => {
                let (request, reply) = (
                    Request::MaskWriteRegister(at, keep, set),
                    Response::MaskWriteRegister(at, keep, set),
                );
                let attempt = match self.writes_only_by_16 {
                    true => NoSuchFunction(permit),
                    false => self.attempt(register, request, reply, permit).await?,
                };
                let permit = match attempt {
                    Confirmed(spent) => return Ok(spent),
                    NoSuchFunction(permit) => permit,
                };
                let old = self.read(&single(register)).await.map_err(unsent)?;
                self.write_registers(register, &[old[0] & keep | set], permit).await?
            }
        };
        match attempt {
            Confirmed(spent) => Ok(spent),
            NoSuchFunction(_) => Err(Failure::Exception(IllegalFunction)),
        }
    }

    /// Devices differ in which of the two functions they have for one register.
    async fn write_registers(
        &mut self,
        register: Register,
        words: &[u16],
        mut permit: SendPermit,
    ) -> Result<Attempt, Failure> {
        let at = register.offset;
        if let ([word], false) = (words, self.writes_only_by_16) {
            let (request, reply) =
                (Request::WriteSingleRegister(at, *word), Response::WriteSingleRegister(at, *word));
            match self.attempt(register, request, reply, permit).await? {
                NoSuchFunction(unused) => permit = unused,
                confirmed => return Ok(confirmed),
            }
        }
        let reply = Response::WriteMultipleRegisters(at, words.len() as u16);
        self.attempt(register, Request::WriteMultipleRegisters(at, words.into()), reply, permit)
            .await
    }

    async fn attempt(
        &mut self,
        register: Register,
        request: Request<'_>,
        confirmation: Response,
        permit: SendPermit,
    ) -> Result<Attempt, Failure> {
        // The reply to a single write is a copy of it, and only a read shows if the line echoes.
        // A read also clears away any late reply that could be taken for this one's.
        let function = request.function_code().value();
        if self.could_misread(function, register.offset)
            && let Err(failure) = self.read(&single(register)).await
            && self.could_misread(function, register.offset)
        {
            return Err(unsent(failure));
        }
        self.change(request, confirmation, permit).await
    }
}

fn single(start: Register) -> Block {
    Block::new(start, 1)
}

/// Of the read that a write needed first.
fn unsent(failure: Failure) -> Failure {
    match failure {
        Failure::Exception(code) if code != Acknowledge => failure,

        _ => Failure::Unsent(Text::of(&failure)),
    }
}
