//! Writes. A request is followed by another only if the device has said that it did nothing.

use metergate_modbus::{Block, Register, Write};
use metergate_text::{Text, text};
use tokio_modbus::ExceptionCode::{Acknowledge, IllegalFunction};
use tokio_modbus::{Request, Response};

use super::client::{Client, Failure};

impl Client {
    pub(super) async fn write(&mut self, register: Register, write: &Write) -> Result<(), Failure> {
        let at = register.offset;
        match *write {
            Write::Coil(state) => {
                self.expect(
                    register,
                    Request::WriteSingleCoil(at, state),
                    Response::WriteSingleCoil(at, state),
                )
                .await
            }
            Write::Registers(ref words) => self.write_registers(register, words).await,
            Write::Bit { keep, set } => {
                let request = Request::MaskWriteRegister(at, keep, set);
                match self
                    .expect(register, request, Response::MaskWriteRegister(at, keep, set))
                    .await
                {
                    Err(Failure::Exception(IllegalFunction)) => {
                        let old = self.read(&single(register)).await.map_err(unsent)?;
                        self.write_registers(register, &[old[0] & keep | set]).await
                    }
                    outcome => outcome,
                }
            }
        }
    }

    /// Devices differ in which of the two functions they have for one register.
    async fn write_registers(&mut self, register: Register, words: &[u16]) -> Result<(), Failure> {
        let at = register.offset;
        if let [word] = *words {
            let request = Request::WriteSingleRegister(at, word);
            match self.expect(register, request, Response::WriteSingleRegister(at, word)).await {
                Err(Failure::Exception(IllegalFunction)) => {}
                outcome => return outcome,
            }
        }
        let confirmation = Response::WriteMultipleRegisters(at, words.len() as u16);
        self.expect(register, Request::WriteMultipleRegisters(at, words.into()), confirmation).await
    }

    async fn expect(
        &mut self,
        register: Register,
        request: Request<'_>,
        confirmation: Response,
    ) -> Result<(), Failure> {
        // The reply to a single write is a copy of it, and only a read shows if the line echoes.
        // A read also clears away any late reply that could be taken for this one's.
        let function = request.function_code().value();
        if self.could_misread(function, register.offset)
            && let Err(failure) = self.read(&single(register)).await
            && self.could_misread(function, register.offset)
        {
            return Err(unsent(failure));
        }
        if self.call(request).await? == confirmation {
            Ok(())
        } else {
            Err(Failure::Unanswered(text!(
                "the reply confirms something else",
                "应答确认的内容与写入的不符"
            )))
        }
    }
}

fn single(start: Register) -> Block {
    Block { start, count: 1, members: Vec::new() }
}

/// Of the read that a write needed first.
fn unsent(failure: Failure) -> Failure {
    match failure {
        Failure::Exception(code) if code != Acknowledge => failure,
        Failure::Expired => failure,
        _ => Failure::Unsent(Text::of(&failure)),
    }
}
