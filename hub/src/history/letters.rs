//! The dead letters of one batch.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::intake::{Outcome, records};
use crate::dlq::{DeadLetter, UNKNOWN_POINT, key_of};
use crate::kafka::Place;
use crate::message::Fault;
use crate::normalise::Body;
use crate::parts::Parts;
use crate::stop::Stopped;

/// For the DLQ to be read, after a start. Without it a device may get a second letter.
const INDEX_PATIENCE: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 100;

pub(super) struct LetterWriter<'a> {
    parts: &'a Parts,
    began: Instant,
    /// The id and the offset of each device's last letter for an unknown point.
    posted: HashMap<(Place, String), (String, i64)>,
}

impl<'a> LetterWriter<'a> {
    pub(super) fn new(parts: &'a Parts) -> Self {
        Self { parts, began: Instant::now(), posted: HashMap::new() }
    }

    /// One to a message and a reason.
    pub(super) fn letters(
        &mut self,
        batch: &[OwnedMessage],
        outcome: &mut Outcome,
    ) -> Result<Vec<DeadLetter>, Stopped> {
        outcome.failures.sort_by_key(|it| (it.at, it.fault.reason));
        let mut letters = Vec::new();
        for group in
            outcome.failures.chunk_by(|a, b| (a.at, a.fault.reason) == (b.at, b.fault.reason))
        {
            let (message, points) =
                (&batch[group[0].at], group.iter().filter_map(|it| it.point.clone()));
            let head = self
                .parts
                .normaliser
                .identify(message.topic(), message.payload().unwrap_or_default());
            letters.push(DeadLetter::new(
                message,
                head.as_ref(),
                &group[0].fault,
                points.collect(),
            ));
        }
        for (at, record) in records(&outcome.normals) {
            let Body::Reading(points) = &record.body else { continue };
            let Some(from_offset) = (!points.unknown.is_empty())
                .then(|| self.beginning(&batch[at]))
                .transpose()?
                .flatten()
            else {
                continue;
            };
            let names = points
                .unknown
                .iter()
                .take(MAX_NAMES)
                .map(|it| it[..it.floor_char_boundary(128)].to_owned());
            let cause = format!(
                "the catalog lacks points of {:?}, in this record and perhaps in its later ones",
                record.head.device_id
            );
            let mut letter = DeadLetter::new(
                &batch[at],
                Some(&record.head),
                &Fault::new(UNKNOWN_POINT, cause),
                names.collect(),
            );
            self.posted.insert(origin(&batch[at]), (letter.id.clone(), from_offset));
            letter.from_offset = Some(from_offset);
            letters.push(letter);
        }
        Ok(letters)
    }

    /// Where a new letter's replay must begin. `None` if an open one covers the message.
    fn beginning(&mut self, message: &OwnedMessage) -> Result<Option<i64>, Stopped> {
        while !self.parts.letters.has_caught_up() && self.began.elapsed() < INDEX_PATIENCE {
            self.parts.stop.rest(Duration::from_millis(50))?;
        }
        let (origin, offset) = (origin(message), message.offset());
        let filed = self.parts.letters.unknown_point(&origin);
        if filed
            .as_ref()
            .zip(self.posted.get(&origin))
            .is_some_and(|(filed, posted)| *filed.0.id == posted.0)
        {
            self.posted.remove(&origin);
        }
        Ok(match (self.posted.get(&origin), filed) {
            (Some((_, from)), _) if *from <= offset => None,
            (_, Some((filed, true))) if filed.from_offset <= offset => None,
            // Records may have passed between that letter's replay and its closing.
            (_, Some((filed, _))) => Some(filed.from_offset.min(offset)),
            _ => Some(offset),
        })
    }

    /// Another instance may write a device's next letter.
    pub(super) fn forget(&mut self) {
        self.posted.retain(|origin, _| self.parts.letters.unknown_point(origin).is_none());
    }
}

fn origin(message: &OwnedMessage) -> (Place, String) {
    ((message.topic().to_owned(), message.partition()), key_of(message))
}
