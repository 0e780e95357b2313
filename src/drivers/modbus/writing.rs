//! Writes. A request is followed by another only if the device has said that it did nothing.

use metergate_modbus::{Block, Register, Write};
use tokio_modbus::ExceptionCode::IllegalFunction;
use tokio_modbus::{Request, Response};

use super::client::{Client, Failure};

impl Client {
    pub(super) async fn write(&mut self, register: Register, write: &Write) -> Result<(), Failure> {
        let (at, itself) =
            (register.offset, Block { start: register, count: 1, members: Vec::new() });
        // The reply to a single write is a copy of it, and only a read shows if the line echoes.
        // A read also clears away any late reply that could be taken for this one's.
        let is_unsure = |client: &Self| client.may_echo_unnoticed() || client.owes_reply();
        if is_unsure(self)
            && let Err(failure) = self.read(&itself).await
            && is_unsure(self)
        {
            return Err(Failure::Unsent(failure.to_string()));
        }
        match *write {
            Write::Coil(state) => {
                self.expect(
                    Request::WriteSingleCoil(at, state),
                    Response::WriteSingleCoil(at, state),
                )
                .await
            }
            Write::Registers(ref words) => self.write_registers(at, words).await,
            Write::Bit { keep, set } => {
                let request = Request::MaskWriteRegister(at, keep, set);
                match self.expect(request, Response::MaskWriteRegister(at, keep, set)).await {
                    Err(Failure::Exception(IllegalFunction)) => {
                        let old = self.read(&itself).await.map_err(|failure| match failure {
                            Failure::Exception(_) => failure,
                            _ => Failure::Unsent(failure.to_string()),
                        })?;
                        self.write_registers(at, &[old[0] & keep | set]).await
                    }
                    outcome => outcome,
                }
            }
        }
    }

    /// Devices differ in which of the two functions they have for one register.
    async fn write_registers(&mut self, at: u16, words: &[u16]) -> Result<(), Failure> {
        if let [word] = *words {
            let request = Request::WriteSingleRegister(at, word);
            match self.expect(request, Response::WriteSingleRegister(at, word)).await {
                Err(Failure::Exception(IllegalFunction)) => {}
                outcome => return outcome,
            }
        }
        let confirmation = Response::WriteMultipleRegisters(at, words.len() as u16);
        self.expect(Request::WriteMultipleRegisters(at, words.into()), confirmation).await
    }

    async fn expect(
        &mut self,
        request: Request<'_>,
        confirmation: Response,
    ) -> Result<(), Failure> {
        if self.call(request).await? == confirmation {
            Ok(())
        } else {
            Err(Failure::Unanswered("the reply confirms something else".to_owned()))
        }
    }
}
