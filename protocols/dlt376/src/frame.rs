use crate::TerminalAddress;

const START: u8 = 0x68;
const END: u8 = 0x16;
/// `68 L L 68`.
const HEADER_LENGTH: usize = 6;
/// Control, address, AFN and SEQ.
const FIXED_LENGTH: usize = 8;

/// PW.
pub type Password = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// 1 for the 2005 edition, 2 for the later ones.
    pub protocol_id: u8,
    pub control: Control,
    pub terminal: TerminalAddress,
    /// A3: the master's address above the group flag.
    pub master: u8,
    pub afn: Afn,
    pub sequence: Sequence,
    /// Identifiers and their units, without the fields below.
    pub data: Vec<u8>,
    pub password: Option<Password>,
    pub event_counters: Option<[u8; 2]>,
    pub time_label: Option<[u8; 6]>,
}

/// The application function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Afn(pub u8);

impl Afn {
    pub const CONFIRM: Self = Self(0x00);
    pub const LINK_TEST: Self = Self(0x02);
    pub const CONTROL: Self = Self(0x05);
    pub const CONFIGURATION: Self = Self(0x09);
    pub const PARAMETERS: Self = Self(0x0A);
    pub const CURRENT_DATA: Self = Self(0x0C);

    fn takes_password(self) -> bool {
        matches!(self.0, 0x01 | 0x04 | 0x05 | 0x06 | 0x0F | 0x10)
    }
}

/// The control byte. Its function code is not exposed: terminals disagree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control(pub u8);

impl Control {
    /// DIR.
    pub fn is_uplink(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// PRM.
    pub fn starts_exchange(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// ACD.
    fn has_event_counters(self) -> bool {
        self.is_uplink() && self.0 & 0x20 != 0
    }
}

/// The SEQ byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence(pub u8);

impl Sequence {
    pub(crate) const TIME_LABEL: u8 = 0x80;
    /// FIR and FIN.
    pub(crate) const SINGLE: u8 = 0x60;
    pub(crate) const CONFIRM: u8 = 0x10;

    /// FIN.
    pub fn is_last(self) -> bool {
        self.0 & 0x20 != 0
    }

    /// CON.
    pub fn wants_confirm(self) -> bool {
        self.0 & Self::CONFIRM != 0
    }

    pub fn number(self) -> u8 {
        self.0 & 0x0F
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("the frame is not complete")]
    Incomplete,
    #[error("the header is not 68 L L 68")]
    Header,
    #[error("the length leaves no room for the fields that the frame announces")]
    Length,
    #[error("the last byte is not 16")]
    End,
    #[error("the checksum is wrong")]
    Checksum,
}

impl Frame {
    /// The frame at the start of `bytes`, and how many bytes it takes.
    pub fn decode(bytes: &[u8]) -> Result<(Self, usize), FrameError> {
        let (protocol_id, length) = decode_header(bytes)?;
        let total = HEADER_LENGTH + length + 2;
        let Some([body @ .., sum, end]) = bytes.get(HEADER_LENGTH..total) else {
            return Err(FrameError::Incomplete);
        };
        if *end != END {
            return Err(FrameError::End);
        }
        if *sum != checksum(body) {
            return Err(FrameError::Checksum);
        }
        let (fixed, mut data) =
            body.split_first_chunk::<FIXED_LENGTH>().ok_or(FrameError::Length)?;
        let [control, region_low, region_high, number_low, number_high, master, afn, sequence] =
            *fixed;
        let (control, afn) = (Control(control), Afn(afn));
        let time_label = take_last(&mut data, sequence & Sequence::TIME_LABEL != 0)?;
        let event_counters = take_last(&mut data, control.has_event_counters())?;
        let password = take_last(&mut data, !control.is_uplink() && afn.takes_password())?;
        let frame = Self {
            protocol_id,
            control,
            terminal: TerminalAddress {
                region: u16::from_le_bytes([region_low, region_high]),
                number: u16::from_le_bytes([number_low, number_high]),
            },
            master,
            afn,
            sequence: Sequence(sequence),
            data: data.to_vec(),
            password,
            event_counters,
            time_label,
        };
        Ok((frame, total))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut body = vec![self.control.0];
        body.extend(self.terminal.region.to_le_bytes());
        body.extend(self.terminal.number.to_le_bytes());
        body.extend([self.master, self.afn.0, self.sequence.0]);
        body.extend(&self.data);
        body.extend(self.password.iter().flatten());
        body.extend(self.event_counters.iter().flatten());
        body.extend(self.time_label.iter().flatten());
        let [low, high] = ((body.len() as u16) << 2 | u16::from(self.protocol_id)).to_le_bytes();
        [&[START, low, high, low, high, START], &body[..], &[checksum(&body), END]].concat()
    }
}

/// The protocol id, and the length from the control byte to the end of the auxiliary fields.
fn decode_header(bytes: &[u8]) -> Result<(u8, usize), FrameError> {
    match *bytes {
        [START, low, high, low_again, high_again, START, ..]
            if [low, high] == [low_again, high_again] && low & 3 != 0 =>
        {
            Ok((low & 3, usize::from(u16::from_le_bytes([low, high]) >> 2)))
        }
        [] | [START, ..] if bytes.len() < HEADER_LENGTH => Err(FrameError::Incomplete),
        _ => Err(FrameError::Header),
    }
}

fn take_last<const N: usize>(
    data: &mut &[u8],
    present: bool,
) -> Result<Option<[u8; N]>, FrameError> {
    if !present {
        return Ok(None);
    }
    let (rest, field) = data.split_last_chunk().ok_or(FrameError::Length)?;
    *data = rest;
    Ok(Some(*field))
}

fn checksum(body: &[u8]) -> u8 {
    body.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}
