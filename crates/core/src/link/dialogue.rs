//! Reads on a line, until a reply is certainly the one to its request.
//!
//! After any doubt, a marker is sent: a read whose reply looks like no outstanding one. Once that has
//! come, nothing older can. A line that is in step sends none.

use std::time::Duration;

use super::outstanding::{Heard, Outstanding};
use super::{Line, LinkError, Shape};

const MAX_TRIES: usize = 3;
/// Enough to clear the longest run of one marker, of which every other reply looks like a double.
const MAX_MARKERS_IN_A_ROW: usize = 80;
const QUIET_TIMEOUTS: u32 = 2;

/// A protocol's way of talking to one station.
pub trait Dialogue: Send + Sized {
    type Request: Send + Sync;
    type Reply: Send;

    fn station(&self) -> u64;

    fn timeout(&self) -> Duration;

    /// Whether `exchange` takes only a reply that carries its request's number.
    fn is_numbered(&self) -> bool {
        false
    }

    fn shape(request: &Self::Request) -> Shape;

    /// The request's bytes, and the reply's.
    fn frames(request: &Self::Request, reply: &Self::Reply) -> [impl AsRef<[u8]>; 2];

    fn is_refusal(reply: &Self::Reply) -> bool;

    /// Harmless reads of other shapes, the likeliest to be answered first.
    fn markers(&self, request: &Self::Request) -> Vec<Marker<Self::Request>>;

    /// One [`Line::exchange`]. With `may_be_ignored`, silence should not hold up other stations.
    fn exchange(
        &mut self,
        request: &Self::Request,
        may_be_ignored: bool,
    ) -> impl Future<Output = Result<Self::Reply, LinkError>> + Send;
}

pub struct Marker<Request> {
    pub request: Request,
    /// No other request has its function, so even its refusal stands out.
    pub has_own_function: bool,
}

impl Line {
    /// The request may be sent several times.
    pub async fn read<D: Dialogue>(
        &self,
        dialogue: &mut D,
        request: &D::Request,
    ) -> Result<D::Reply, LinkError> {
        for tries_left in (0..MAX_TRIES).rev() {
            // Boxed, since a healthy line never gets past the first.
            match (self.ask_once(dialogue, request).await?, tries_left) {
                ((reply, true), _) => return Ok(reply),
                (_, 0) => {}
                // It may be for the marker, where a station answers only one.
                ((reply, _), 1) if D::is_refusal(&reply) && self.owes_its_only_marker(dialogue) => {
                    Box::pin(self.wait_out(dialogue, request)).await?;
                }
                _ => Box::pin(self.get_in_step(dialogue, request)).await?,
            }
        }
        Err(LinkError::OutOfStep)
    }

    /// With whether the reply is certainly this request's.
    pub async fn ask_once<D: Dialogue>(
        &self,
        dialogue: &mut D,
        request: &D::Request,
    ) -> Result<(D::Reply, bool), LinkError> {
        let reply = dialogue.exchange(request, false).await?;
        let heard = heard::<D>(request, &reply);
        let is_certain = self.outstanding(dialogue.station(), |it| {
            let is_certain = it.note_heard(heard);
            // Numbers begin anew at each start, and only a DTU can keep a reply through one.
            if dialogue.is_numbered() && (it.is_past_start() || !self.is_dialled_in_to()) {
                it.note_nothing_owed();
                return true;
            }
            is_certain
        });
        Ok((reply, is_certain))
    }

    /// Whether a reply to an earlier request of this function may still come.
    pub fn owes_a_reply(&self, station: u64, function: u8) -> bool {
        self.outstanding(station, |it| it.owes(function))
    }

    pub fn is_clear_for_change(&self, station: u64, shape: Shape) -> bool {
        self.outstanding(station, |it| it.is_clear_for_change(shape))
    }

    async fn get_in_step<D: Dialogue>(
        &self,
        dialogue: &mut D,
        request: &D::Request,
    ) -> Result<(), LinkError> {
        let (station, markers) = (dialogue.station(), dialogue.markers(request));
        let mut refused = vec![false; markers.len()];
        for _ in 0..MAX_MARKERS_IN_A_ROW {
            if self.outstanding(station, |it| it.is_clear_for(D::shape(request))) {
                return Ok(());
            }
            let best = self.outstanding(station, |it| {
                let rank = |at: usize| it.rank(D::shape(&markers[at].request), refused[at]);
                (0..markers.len()).filter_map(|at| Some((rank(at)?, at))).min()
            });
            let Some((_, at)) = best else { return self.wait_out(dialogue, request).await };
            refused[at] |= self.send_marker(dialogue, &markers[at], request).await?;
        }
        self.outstanding(station, Outstanding::retry_markers);
        Err(LinkError::OutOfStep)
    }

    fn owes_its_only_marker(&self, dialogue: &impl Dialogue) -> bool {
        self.outstanding(dialogue.station(), |it| it.owes_its_only_marker())
    }

    /// Where no marker helps, only a line that stays quiet shows that nothing is owed.
    async fn wait_out<D: Dialogue>(
        &self,
        dialogue: &mut D,
        request: &D::Request,
    ) -> Result<(), LinkError> {
        let (station, strays) = (dialogue.station(), self.strays());
        self.hold(station, QUIET_TIMEOUTS * dialogue.timeout());
        self.ask_once(dialogue, request).await?;
        if self.strays() != strays {
            self.outstanding(station, Outstanding::retry_markers);
            return Err(LinkError::OutOfStep);
        }
        self.hold(station, dialogue.timeout());
        self.outstanding(station, Outstanding::assume_all_lost);
        Ok(())
    }

    /// Tells whether it met a refusal that an ordinary request could have brought.
    async fn send_marker<D: Dialogue>(
        &self,
        dialogue: &mut D,
        marker: &Marker<D::Request>,
        ordinary: &D::Request,
    ) -> Result<bool, LinkError> {
        let (station, shape) = (dialogue.station(), D::shape(&marker.request));
        let is_known = self.outstanding(station, |it| it.has_answered(shape));
        let strays = self.strays();
        match dialogue.exchange(&marker.request, !is_known).await {
            Ok(reply) => {
                let heard = heard::<D>(&marker.request, &reply);
                let is_marker = marker.has_own_function || !heard.is_refusal;
                self.outstanding(station, |it| it.note_heard(Heard { is_marker, ..heard }));
                Ok(!is_marker)
            }
            Err(LinkError::Timeout) if is_known => {
                self.outstanding(station, |it| it.doubt_marker(shape));
                Err(LinkError::Timeout)
            }
            // Some devices meet what they do not have with silence.
            Err(LinkError::Timeout) => {
                self.ask_once(dialogue, ordinary).await?;
                let strays = self.strays().wrapping_sub(strays);
                self.outstanding(station, |it| it.note_unanswered(shape, strays));
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

fn heard<D: Dialogue>(request: &D::Request, reply: &D::Reply) -> Heard {
    let frames = D::frames(request, reply);
    Heard {
        shape: D::shape(request),
        digests: frames.each_ref().map(|it| crc32fast::hash(it.as_ref())),
        length: frames[1].as_ref().len(),
        is_refusal: D::is_refusal(reply),
        is_marker: false,
    }
}
