//! One register of one meter over time, without the values that were bad.

use metergate_telemetry::Number;

use crate::stretches::Service;
use crate::{Flag, Movement, Register, STAND_IN_LIMIT_MS, Sample};

/// A meter that restarts may give the same nonsense several times.
const LONGEST_BAD_RUN: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub(crate) at: i64,
    pub(crate) number: Number,
    /// `None` if it was read off the display.
    pub(crate) sample: Option<&'a Sample>,
    pub(crate) is_corrected: bool,
}

pub(crate) struct Series<'a> {
    pub(crate) values: Vec<Value<'a>>,
    /// The times of bad values that no good one nearby makes up for.
    pub(crate) doubts: Vec<(i64, Flag)>,
    register: Register,
}

impl Value<'_> {
    fn is_poll(&self) -> bool {
        self.sample.is_some_and(|it| it.closes().is_none())
    }

    fn has_doubtful_time(&self) -> bool {
        self.sample.is_some_and(|it| it.has_doubtful_time)
    }

    /// The lowest is the most trusted.
    fn rank(&self) -> (bool, bool, bool) {
        (self.has_doubtful_time(), self.is_poll(), self.sample.is_some())
    }
}

impl<'a> Series<'a> {
    pub(crate) fn of(
        service: &'a Service<'_>,
        point: &str,
        is_main: bool,
        register: Register,
    ) -> Self {
        let mut all = Vec::from_iter(service.samples.iter().filter_map(|it| {
            let is_corrected = it.corrected.iter().any(|name| name == point);
            Some(Value {
                at: it.sample.at(),
                number: it.sample.value(point)?,
                sample: Some(&it.sample),
                is_corrected,
            })
        }));
        for (stretch, meter) in service.stretches.iter().filter_map(|it| Some((it, it.entry?))) {
            let noted = [(stretch.from_ts, &meter.opening), (stretch.to_ts, &meter.closing)];
            all.extend(noted.into_iter().filter(|it| it.0 < i64::MAX).filter_map(|(at, noted)| {
                Some(Value {
                    at,
                    number: noted.of(point, is_main)?,
                    sample: None,
                    is_corrected: false,
                })
            }));
        }
        all.sort_by_key(|it| (it.at, it.rank()));
        // One poll may have been kept for two reasons, and must not bear itself out.
        all.dedup_by_key(|it| (it.at, it.number));
        // Their clocks differ, so a poll beside a freeze could seem to have fallen from it.
        let is_outranked = |value: &Value<'_>| {
            near(&all, value.at, STAND_IN_LIMIT_MS).iter().any(|it| it.rank() < value.rank())
        };
        let trusted = Vec::from_iter(all.iter().copied().filter(|it| !is_outranked(it)));
        let mut series = Self { values: Vec::new(), doubts: Vec::new(), register };
        let mut rest = &trusted[..];
        while !rest.is_empty() {
            rest = &rest[series.take(rest)..];
        }
        series.doubts.retain(|(at, _)| near(&series.values, *at, STAND_IN_LIMIT_MS).is_empty());
        series
    }

    /// The index of the value that stands for an instant.
    pub(crate) fn at(&self, instant: i64, limit_ms: i64) -> Option<usize> {
        let first = self.values.partition_point(|it| it.at < instant - limit_ms);
        let candidates = near(&self.values, instant, limit_ms).iter().zip(first..);
        let fit = candidates
            .filter(|(it, _)| it.is_poll() || it.at.abs_diff(instant) <= STAND_IN_LIMIT_MS as u64);
        fit.min_by_key(|(it, _)| it.at.abs_diff(instant)).map(|(_, index)| index)
    }

    /// A meter may falsely show 0, or one wrong value twice. So such an opening is doubted, unless the
    /// register has simply counted its way to it.
    pub(crate) fn doubt_of_opening(&self, first: usize, last: usize) -> Option<Flag> {
        let opening = self.values[first].sample.map(|_| self.values[first].number)?;
        if opening.digits != 0 && opening != self.values[last].number {
            return None;
        }
        let step = self.values[..=first].windows(2).rfind(|step| step[0].number != opening)?;
        match self.movement(&step[0], &step[1]) {
            Movement::Counted(_) => None,
            Movement::RolledOver(_) => Some(Flag::Rollover),
            Movement::Jumped(_) | Movement::Fell => Some(Flag::Jump),
        }
    }

    pub(crate) fn movement(&self, from: &Value<'_>, to: &Value<'_>) -> Movement {
        self.register.movement(from.number, to.number, to.at - from.at)
    }

    fn fits(&self, from: &Value<'_>, to: &Value<'_>) -> bool {
        self.movement(from, to).is_plausible()
    }

    /// Keeps or drops values at the start of `rest`, and tells how many it has dealt with.
    fn take(&mut self, rest: &[Value<'a>]) -> usize {
        let next = rest[0];
        let Some(&last) = self.values.last().filter(|last| !self.fits(last, &next)) else {
            self.values.push(next);
            return 1;
        };
        let before = self.values.iter().nth_back(1).filter(|_| last.sample.is_some());
        let last_may_be_bad = before.is_some_and(|before| self.fits(before, &next));
        let is_jump = matches!(self.movement(&last, &next), Movement::Jumped(_));
        if let Some((length, flag)) = self.run_that_returns(&last, rest) {
            if flag == Flag::Decreased && last_may_be_bad {
                self.drop_last(flag);
            }
            self.doubts.extend(rest[..length].iter().map(|it| (it.at, flag)));
            return length;
        } else if last_may_be_bad {
            self.drop_last(if is_jump { Flag::Jump } else { Flag::Decreased });
        } else if is_jump
            && next.sample.is_some()
            && rest.get(1).is_none_or(|it| self.movement(&next, it) == Movement::Fell)
        {
            // Nothing bears it out.
            self.doubts.push((next.at, Flag::Jump));
            return 1;
        } else if is_jump && last.sample.is_some() && self.values.len() == 1 {
            self.drop_last(Flag::Jump);
        }
        self.values.push(next);
        1
    }

    /// How many values lie off the register's course. A dip that it could have climbed out of by
    /// counting may have been a reset, so what was used then is not known.
    fn run_that_returns(&self, last: &Value<'_>, rest: &[Value<'_>]) -> Option<(usize, Flag)> {
        let run = rest.windows(2).take(LONGEST_BAD_RUN).take_while(|pair| pair[0].sample.is_some());

        let returns = |(pair, length): &(&[Value<'_>], usize)| {
            // Given long enough, any value could be reached across the register's end.
            let is_on_course = match self.movement(last, &pair[1]) {
                Movement::RolledOver(_) => *length <= 2,
                other => other.is_plausible(),
            };
            is_on_course
                && (self.movement(last, &pair[0]) == Movement::Fell
                    || !self.fits(&pair[0], &pair[1]))
        };
        let (pair, length) = run.zip(1..).find(returns)?;
        let is_certain = !self.fits(&pair[0], &pair[1]) || pair[0].number.digits == 0;
        let flag = if is_certain { Flag::Jump } else { Flag::Decreased };
        (is_certain || length == 1).then_some((length, flag))
    }

    fn drop_last(&mut self, flag: Flag) {
        self.doubts.extend(self.values.pop().map(|it| (it.at, flag)));
    }
}

fn near<'v, 'a>(values: &'v [Value<'a>], instant: i64, limit_ms: i64) -> &'v [Value<'a>] {
    let end = values.partition_point(|it| it.at <= instant + limit_ms);
    &values[values.partition_point(|it| it.at < instant - limit_ms)..end]
}
