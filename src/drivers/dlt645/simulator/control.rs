//! What commands can change in the simulated meter.

use std::time::{Duration, Instant};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use metergate_dlt645::{Frame, bcd};

use crate::drivers::simulated_load as load;

/// At level 2.
pub(in crate::drivers) const PASSWORD: &str = "123456";
const CREDENTIALS: [u8; 4] = [2, 0x56, 0x34, 0x12];
/// As a real meter needs to sense its contact.
const CONTACT_DELAY: Duration = Duration::from_secs(1);
const OTHER_ERROR: u8 = 0x01;
const NOT_AUTHORISED: u8 = 0x04;
const TOO_MANY_PERIODS: u8 = 0x20;

pub(super) struct Settings {
    is_commanded_open: bool,
    /// Until then the contact is where it was before.
    moves_at: Option<Instant>,
    keeps_power: bool,
    ahead: SignedDuration,
    period_count: u8,
    tariff_count: u8,
    day_table: Vec<u8>,
    frozen_at: Option<DateTime>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_commanded_open: false,
            moves_at: None,
            keeps_power: false,
            ahead: SignedDuration::ZERO,
            period_count: 4,
            tariff_count: 4,
            day_table: vec![4, 0, 0, 2, 0, 0x08, 1, 0, 0x19, 3, 0, 0x22],
            frozen_at: None,
        }
    }
}

impl Settings {
    pub(super) fn is_open(&self) -> bool {
        self.is_commanded_open != self.moves_at.is_some_and(|it| Instant::now() < it)
    }

    fn clock(&self) -> DateTime {
        load::now().saturating_add(self.ahead)
    }

    pub(super) fn value(&self, code: u32) -> Option<Vec<u8>> {
        let word_3 = u16::from(self.is_open()) << 4
            | u16::from(self.is_commanded_open) << 6
            | u16::from(self.keeps_power) << 12;
        let (weekday, clock) =
            (self.clock().weekday().to_sunday_zero_offset() as u8, bcd::encode_time(self.clock())?);
        Some(match code {
            0x0400_0101 => [&[weekday], &clock[3..]].concat(),
            0x0400_0102 => clock[..3].to_vec(),
            0x0400_0203 => vec![self.period_count],
            0x0400_0204 => vec![self.tariff_count],
            0x0400_0503 => word_3.to_le_bytes().to_vec(),
            0x0400_05FF => [&[0; 4][..], &word_3.to_le_bytes(), &[0; 8]].concat(),
            0x0401_0001 => self.day_table.clone(),
            0x0501_0001 => load::minute_time(self.frozen_at?),
            _ => return None,
        })
    }

    /// The error is ERR.
    pub(super) fn change(&mut self, request: &Frame) -> Result<(), u8> {
        match (request.control, &request.data[..]) {
            (0x16, _) => self.frozen_at = Some(self.clock()),
            _ if request.password() != Some(&CREDENTIALS) => return Err(NOT_AUTHORISED),
            (0x1C, &[_, _, _, _, _, _, _, _, code, _, ref deadline @ ..]) => {
                let deadline = deadline.try_into().ok().and_then(bcd::second_time);
                deadline.filter(|it| *it >= self.clock()).ok_or(NOT_AUTHORISED)?;
                self.switch(code)?;
            }
            (0x14, &[a, b, c, d, _, _, _, _, _, _, _, _, ref value @ ..]) => {
                self.write(u32::from_le_bytes([a, b, c, d]), value)?
            }
            _ => return Err(OTHER_ERROR),
        }
        Ok(())
    }

    fn switch(&mut self, code: u8) -> Result<(), u8> {
        match code {
            0x1A if self.keeps_power => return Err(NOT_AUTHORISED),
            0x1A..=0x1C => {
                let opens = code == 0x1A;
                self.moves_at = (self.is_open() != opens).then(|| Instant::now() + CONTACT_DELAY);
                self.is_commanded_open = opens;
            }
            0x3A | 0x3B => self.keeps_power = code == 0x3A,
            _ => return Err(OTHER_ERROR),
        }
        Ok(())
    }

    fn write(&mut self, code: u32, value: &[u8]) -> Result<(), u8> {
        let clock = match (code, value) {
            (0x0400_0101, &[_, day, month, year]) => {
                bcd::date([day, month, year]).map(|it| it.to_datetime(self.clock().time()))
            }
            (0x0400_0102, &[second, minute, hour]) => bcd::time_of_day([second, minute, hour])
                .map(|it| self.clock().date().to_datetime(it)),
            (0x0400_0203, &[0x15..=0xFF]) => return Err(TOO_MANY_PERIODS),
            _ => {
                match (code, value) {
                    (0x0400_0203, &[count]) => self.period_count = count,
                    (0x0400_0204, &[count]) => self.tariff_count = count,
                    (0x0401_0001, _) => self.day_table = value.to_vec(),
                    _ => return Err(NOT_AUTHORISED),
                }
                return Ok(());
            }
        };
        self.ahead = clock.ok_or(OTHER_ERROR)?.duration_since(load::now());
        Ok(())
    }
}
