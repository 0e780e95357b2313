//! A serial server in front of a simulated meter. It takes one connection at a time.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

pub(super) async fn serve(listener: TcpListener, mut answer: impl FnMut(&[u8]) -> Option<Vec<u8>>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let session = async {
            let mut buffer = [0; 256];
            while let length @ 1.. = stream.read(&mut buffer).await? {
                stream.write_all(&answer(&buffer[..length]).unwrap_or_default()).await?;
            }
            io::Result::Ok(())
        };
        if let Err(error) = session.await {
            tracing::debug!("simulated meter: {error}");
        }
    }
}
