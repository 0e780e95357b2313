//! A UDP socket as a stream, on which each write is a datagram and each read gives one.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use metergate_text::text;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{UdpSocket, lookup_host};

use super::LinkError;

/// The kernel passes on only what comes from the peer's address and port.
pub(super) struct Datagrams(UdpSocket);

impl Datagrams {
    pub(super) async fn open(address: &str) -> Result<Self, LinkError> {
        let open = async {
            // No handshake shows which of a name's addresses is served, and meters have IPv4.
            let peer = lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
            let peer = peer.ok_or(io::ErrorKind::NotFound)?;
            let socket = match peer {
                SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?,
                SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).await?,
            };
            socket.connect(peer).await?;
            io::Result::Ok(Self(socket))
        };
        open.await.map_err(|error| {
            LinkError::Unusable(
                text!("cannot connect to {address}", "无法连接 {address}").because(error),
            )
        })
    }
}

impl AsyncRead for Datagrams {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        // An empty datagram would read as the end of the stream.
        while buffer.filled().len() == before {
            ready!(self.0.poll_recv(context, buffer))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Datagrams {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_send(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
