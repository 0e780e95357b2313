//! The values in a reply. Its length tells its layout, since meters' type codes cannot be relied on.

use jiff::civil::DateTime;
use metergate_dlt645::Named;
use metergate_dlt645::bcd::{self, Bcd};
use metergate_telemetry::{Number, Value};
use metergate_text::{Text, text};

use crate::units::{self, CUBIC_METRES, Dimension};
use crate::{DataId, Frame, Status};

/// What a meter's frames do not tell of themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// Each unit code comes before its number.
    pub unit_first: bool,
    pub energies: Energies,
    pub flow_decimals: u8,
    /// Codes in place of the meter's own.
    pub energy_unit: Option<u8>,
    pub volume_unit: Option<u8>,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            unit_first: false,
            energies: Energies::Heat,
            flow_decimals: 4,
            energy_unit: None,
            volume_unit: None,
        }
    }
}

/// What the two energies of the heat layout are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Energies {
    /// At the settlement day, and now.
    Heat,
    Cooling,
    CoolingThenHeat,
}

impl Energies {
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Heat => ["settlement_heat_energy", "heat_energy"],
            Self::Cooling => ["settlement_cooling_energy", "cooling_energy"],
            Self::CoolingThenHeat => ["cooling_energy", "heat_energy"],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Water,
    Heat,
    /// A volume and the status.
    Short,
    /// One month's volume or energy.
    Settlement,
}

#[derive(Clone, Debug)]
pub struct Readout {
    pub layout: Layout,
    pub values: Named,
    pub status: Option<Status>,
    /// Why each value is left out that should have been there.
    pub doubts: Vec<Text>,
    /// The frame makes sense only with `unit_first` the other way.
    pub is_misaligned: bool,
}

impl Dialect {
    /// Of a reply to a read. The error says why it gives nothing.
    pub fn read(self, reply: &Frame) -> Result<Readout, Text> {
        let readout = self.read_as_is(reply)?;
        if readout.doubts.is_empty() {
            return Ok(readout);
        }
        // Some unit codes are also digits, so the fields that seem sound could be wrong too.
        let unit_first = !self.unit_first;
        let other = Self { unit_first, energy_unit: None, volume_unit: None, ..self };
        let is_quantity =
            |name: &str| ["energy", "volume", "power", "rate"].iter().any(|it| name.ends_with(it));
        let (own, others) = (readout.doubts.len(), other.read_as_is(reply)?.doubts.len());
        let has_quantity = readout.values.iter().any(|it| it.1.is_some() && is_quantity(&it.0));
        if others != 0 && !(has_quantity && own >= others.max(2)) {
            return Ok(readout);
        }
        let blank = |(name, value): (String, Option<Value>)| {
            let value = value.filter(|_| !is_quantity(&name));
            (name, value)
        };
        let doubt = text!(
            "its unit codes seem to be on the other side of their numbers: set `unit_first = {unit_first}`, and compare with the display",
            "单位代码似乎在数值的另一侧：请设置 `unit_first = {unit_first}`，并与表显核对"
        );
        let values = readout.values.into_iter().map(blank).collect();
        Ok(Readout { values, doubts: vec![doubt], is_misaligned: true, ..readout })
    }

    fn read_as_is(self, reply: &Frame) -> Result<Readout, Text> {
        if reply.is_encrypted() {
            return Err(text!(
                "the reply is encrypted, and only plain ones can be read",
                "应答已加密，只能读取明文应答"
            ));
        }
        let is_standard = !reply.is_vendors_own() && reply.function() == Frame::READ;
        let Some(subject) = reply.subject().filter(|_| is_standard) else {
            return Err(text!(
                "the control code {control:02X} has no known layout",
                "控制码 {control:02X} 的数据格式未知",
                control = reply.control
            ));
        };
        let (values, doubts) = Default::default();
        let mut fields = Fields { dialect: self, rest: subject.value, values, doubts };
        let layout = match (subject.id, subject.value.len()) {
            (DataId::CURRENT, 19) => fields.water(),
            (DataId::CURRENT, 43) => fields.heat(),
            (DataId::CURRENT, 6 | 7) => fields.short(),
            (id, 5) if let Some(number) = id.settlement_number() => fields.settlement(number),
            (id, _) => {
                return Err(text!(
                    "{id} with {length} data bytes has no known layout",
                    "{id} 的数据长度为 {length} 字节，格式未知",
                    length = reply.data.len()
                ));
            }
        };
        let Fields { mut values, doubts, rest, .. } = fields;
        let status = rest.try_into().ok().map(u16::from_le_bytes).map(Status);
        let word = status.map(|it| Value::Number(Number::integer(it.0.into())));
        values.extend(word.map(|word| ("status_word".to_owned(), Some(word))));
        Ok(Readout { layout, values, status, doubts, is_misaligned: false })
    }
}

/// Each layout leaves the status, if it has one.
struct Fields<'a> {
    dialect: Dialect,
    rest: &'a [u8],
    values: Named,
    doubts: Vec<Text>,
}

impl Fields<'_> {
    fn water(&mut self) -> Layout {
        self.quantity("volume", Dimension::Volume, 2);
        self.quantity("settlement_volume", Dimension::Volume, 2);
        self.clock();
        Layout::Water
    }

    fn heat(&mut self) -> Layout {
        for name in self.dialect.energies.names() {
            self.quantity(name, Dimension::Energy, 2);
        }
        self.quantity("heat_power", Dimension::Power, 2);
        self.quantity("flow_rate", Dimension::Flow, self.dialect.flow_decimals);
        self.quantity("volume", Dimension::Volume, 2);
        for (name, decimals) in
            [("supply_temperature", 2), ("return_temperature", 2), ("operating_hours", 0)]
        {
            let number = number(&self.take::<3>(), decimals);
            self.values.push((name.to_owned(), number.map(Value::Number)));
        }
        self.clock();
        Layout::Heat
    }

    fn short(&mut self) -> Layout {
        let digits = self.take();
        // What one make's extra byte means is not known, unless it is the usual unit.
        let [code] = if self.rest.len() > 2 { self.take() } else { [CUBIC_METRES] };
        if code == CUBIC_METRES || self.dialect.volume_unit.is_some() {
            self.convert("volume", (digits, code), Dimension::Volume, 2);
        } else {
            self.unknown_unit("volume", code, Dimension::Volume);
        }
        Layout::Short
    }

    fn settlement(&mut self, number: u8) -> Layout {
        let (digits, code) = self.digits_and_code();
        let is_of = |dimension| units::convert(Number::integer(0), code, dimension).is_some();
        let is_energy = !is_of(Dimension::Volume)
            && (is_of(Dimension::Energy) || self.dialect.energy_unit.is_some());
        let (total, dimension) = match is_energy {
            true => (self.dialect.energies.names()[1], Dimension::Energy),
            false => ("volume", Dimension::Volume),
        };
        self.convert(&format!("settled_{number}_{total}"), (digits, code), dimension, 2);
        Layout::Settlement
    }

    fn quantity(&mut self, name: &str, dimension: Dimension, decimals: u8) {
        let field = self.digits_and_code();
        self.convert(name, field, dimension, decimals);
    }

    fn convert(&mut self, name: &str, field: ([u8; 4], u8), dimension: Dimension, decimals: u8) {
        let code = match dimension {
            Dimension::Energy => self.dialect.energy_unit.unwrap_or(field.1),
            Dimension::Volume => self.dialect.volume_unit.unwrap_or(field.1),
            Dimension::Power | Dimension::Flow => field.1,
        };
        let (is_billed, found) = (is_billed(name), number(&field.0, decimals));
        let value = found.and_then(|it| units::convert(it, code, dimension));
        match (found, value) {
            // A meter fills the fields that it does not keep.
            (Some(_), None) if is_billed || field != ([0; 4], 0) => {
                return self.unknown_unit(name, code, dimension);
            }
            (None, _) if is_billed || !is_filler(&field.0) => self.doubts.push(text!(
                "{name} is left out, since {bytes} is no reading",
                "已略去 {name}，因为 {bytes} 不是有效示数",
                bytes = hex::encode_upper(field.0)
            )),
            _ => {}
        }
        self.values.push((name.to_owned(), value.map(Value::Number)));
    }

    fn unknown_unit(&mut self, name: &str, code: u8, dimension: Dimension) {
        let key = match dimension {
            Dimension::Energy => Some("energy_unit"),
            Dimension::Volume => Some("volume_unit"),
            Dimension::Power | Dimension::Flow => None,
        };
        let fix = key
            .map(|key| text!("; set `{key}` to what the display shows", "；请按表显设置 `{key}`"));
        self.doubts.push(text!(
            "{name} is left out, since the unit code {code:02X} is not known for it{fix}",
            "已略去 {name}，因为其单位代码 {code:02X} 未知{fix}",
            fix = fix.unwrap_or_default()
        ));
        self.values.push((name.to_owned(), None));
    }

    fn digits_and_code(&mut self) -> ([u8; 4], u8) {
        match (self.dialect.unit_first, self.take::<5>()) {
            (true, [code, digits @ ..]) | (false, [digits @ .., code]) => (digits, code),
        }
    }

    fn clock(&mut self) {
        let time = time(self.take()).map(|it| Value::Text(it.to_string()));
        self.values.push(("meter_clock".to_owned(), time));
    }

    /// The layout was chosen by its length, so the bytes are there.
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self.rest.split_first_chunk().unwrap_or((&[0xFF; N], &[]));
        self.rest = rest;
        *bytes
    }
}

fn is_billed(name: &str) -> bool {
    matches!(name, "volume" | "heat_energy" | "cooling_energy")
}

fn number(digits: &[u8], decimals: u8) -> Option<Number> {
    Bcd::new(digits.len(), decimals.into()).decode(digits).filter(|_| !is_filler(digits))
}

/// One make fills with nines.
fn is_filler(digits: &[u8]) -> bool {
    bcd::is_filler(digits) || digits.iter().all(|it| *it == 0x99)
}

/// From the second up to the century. `None` for a time that does not exist.
pub fn time([rest @ .., century]: [u8; 7]) -> Option<DateTime> {
    bcd::second_time(rest).filter(|_| century == 0x20)
}
