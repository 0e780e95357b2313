//! Work that takes long, or whose answer is large: how much of it may go on, and how it is sent.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use metergate_core::command::Refusal;
use metergate_text::text;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::timeout;

use super::reader::Voice;
use super::routes::Outcome;

const CHUNK_BYTES: usize = 32 << 10;
/// For a place, which the caller's own last request may be just giving up.
const PLACE_PATIENCE: Duration = Duration::from_secs(5);
/// A caller that takes nothing for this long loses its place.
const SEND_PATIENCE: Duration = Duration::from_secs(30);
/// An empty line this often shows each side that the other is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(3);

/// For reading the journal's records.
pub(super) static JOURNAL: Semaphore = Semaphore::const_new(2);
/// For what goes through every device: a report or a ledger.
pub(super) static CONFIGURATION: Semaphore = Semaphore::const_new(1);
/// For doctor and scans, which take time on the lines.
pub(super) static DIAGNOSIS: Semaphore = Semaphore::const_new(1);
pub(super) static TRACES: Semaphore = Semaphore::const_new(4);

pub(super) type Place = SemaphorePermit<'static>;

pub(super) async fn place(places: &'static Semaphore) -> Result<Place, Refusal> {
    timeout(PLACE_PATIENCE, places.acquire()).await.ok().and_then(Result::ok).ok_or(Refusal::Busy)
}

/// On a thread where it holds up no terminal.
pub(super) async fn apart<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let failed = |_| Refusal::Journal(text!("the request has failed", "请求处理出错"));
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

type Chunk = Result<Vec<u8>, Refusal>;

struct Chunks(mpsc::Sender<Chunk>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let sent = self.0.send_timeout(Ok(chunk.to_vec()), SEND_PATIENCE);
        Handle::current().block_on(sent).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) type Writing = Box<dyn FnOnce(&mut dyn Write) -> Result<(), Refusal> + Send>;

/// Sends what `write` writes, as it comes. An early failure is a refusal. A later one breaks the
/// connection, so that a part is never taken for the whole.
pub(super) async fn file(place: Place, kind: &'static str, write: Writing) -> Outcome {
    let (sender, mut chunks) = mpsc::channel(2);
    let ending = tokio::task::spawn_blocking(move || {
        let _place = place;
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        let outcome = write(&mut out).and_then(|()| out.flush().map_err(|_| Refusal::Busy));
        let (Chunks(sender), _unsent) = out.into_parts();
        outcome.map_err(|refusal| drop(sender.try_send(Err(refusal))))
    });
    let first = chunks.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| chunks.poll_recv(context)).map(Result::ok);
    let end = stream::once(async { ending.await.ok()?.ok().map(|()| Vec::new()) });
    let all = stream::iter(first.map(Some)).chain(rest).chain(end);
    let body = Body::from_stream(all.map(|it| it.ok_or(io::Error::from(io::ErrorKind::Other))));
    Ok(([(CONTENT_TYPE, kind)], body).into_response())
}

/// Takes JSON values, each of which becomes a line of an answer.
#[derive(Clone)]
pub(super) struct Lines {
    sender: mpsc::Sender<Vec<u8>>,
    voice: Voice,
}

impl Lines {
    pub(super) async fn send(&self, value: impl Serialize) {
        let mut line = self.voice.serialize(&value);
        line.push(b'\n');
        let _ = self.sender.send(line).await;
    }
}

/// The work ends when its caller leaves, or has taken nothing for too long.
pub(super) fn lines<F>(voice: Voice, place: Place, work: impl FnOnce(Lines) -> F) -> Response
where
    F: Future<Output = ()> + Send + 'static,
{
    let (sender, mut lines) = mpsc::channel(16);
    let work = work(Lines { sender: sender.clone(), voice });
    tokio::spawn(async move {
        let keep_alive = async {
            while sender.send_timeout(b"\n".to_vec(), SEND_PATIENCE).await.is_ok() {
                tokio::time::sleep(KEEP_ALIVE).await;
            }
        };
        tokio::select! { () = work => {}, () = keep_alive => {}, () = sender.closed() => {} }
        drop(place);
    });
    let lines = stream::poll_fn(move |context| lines.poll_recv(context)).map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
}
