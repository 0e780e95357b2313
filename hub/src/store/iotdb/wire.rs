//! Thrift values without generated code, since the hub uses only six of IoTDB's calls.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use metergate_text::text;
use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TType,
};

const MAX_DEPTH: usize = 8;

pub(super) enum Wire {
    Bool(bool),
    Byte(i8),
    I32(i32),
    I64(i64),
    Bytes(Vec<u8>),
    List(Vec<Wire>),
    Map(Vec<(Wire, Wire)>),
    /// By the fields' numbers.
    Struct(BTreeMap<i16, Wire>),
    Skipped,
}

impl Wire {
    pub(super) fn text(text: &str) -> Self {
        Self::Bytes(text.into())
    }

    pub(super) fn of<const N: usize>(fields: [(i16, Self); N]) -> Self {
        Self::Struct(fields.into())
    }

    pub(super) fn field(&self, number: i16) -> Option<&Self> {
        if let Self::Struct(fields) = self { fields.get(&number) } else { None }
    }

    pub(super) fn integer(&self) -> Option<i64> {
        match *self {
            Self::Bool(state) => Some(state.into()),
            Self::I32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    /// Of the list in a field. It is empty if the field is absent.
    pub(super) fn items(&self, number: i16) -> &[Self] {
        if let Some(Self::List(items)) = self.field(number) { items } else { &[] }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            Self::List(_) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) | Self::Skipped => TType::Struct,
        }
    }

    /// In the binary protocol, which marks no ends but a struct's.
    pub(super) fn write(&self, out: &mut impl TOutputProtocol) -> anyhow::Result<()> {
        match self {
            Self::Bool(state) => out.write_bool(*state)?,
            Self::Byte(number) => out.write_i8(*number)?,
            Self::I32(number) => out.write_i32(*number)?,
            Self::I64(number) => out.write_i64(*number)?,
            Self::Bytes(bytes) => out.write_bytes(bytes)?,
            Self::List(items) => {
                out.write_list_begin(&TListIdentifier::new(
                    items.first().context("an empty list")?.kind(),
                    items.len() as i32,
                ))?;
                items.iter().try_for_each(|it| it.write(out))?;
            }
            Self::Map(pairs) => {
                out.write_map_begin(&TMapIdentifier::new(
                    TType::String,
                    TType::String,
                    pairs.len() as i32,
                ))?;
                pairs
                    .iter()
                    .try_for_each(|(key, value)| key.write(out).and_then(|()| value.write(out)))?;
            }
            Self::Struct(fields) => {
                for (number, value) in fields {
                    out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *number))?;
                    value.write(out)?;
                }
                out.write_field_stop()?;
            }
            Self::Skipped => bail!("nothing to write"),
        }
        Ok(())
    }

    pub(super) fn read(
        input: &mut impl TInputProtocol,
        kind: TType,
        depth: usize,
    ) -> anyhow::Result<Self> {
        ensure!(depth < MAX_DEPTH, text!("its answer is nested too deeply", "应答的嵌套层数过多"));
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::List => {
                let list = input.read_list_begin()?;
                Self::List(
                    (0..list.size)
                        .map(|_| Self::read(input, list.element_type, depth + 1))
                        .collect::<Result<_, _>>()?,
                )
            }
            TType::Map => {
                let map = input.read_map_begin()?;
                let mut next =
                    |kind: Option<TType>| Self::read(input, kind.unwrap_or(TType::Stop), depth + 1);
                Self::Map(
                    (0..map.size)
                        .map(|_| anyhow::Ok((next(map.key_type)?, next(map.value_type)?)))
                        .collect::<Result<_, _>>()?,
                )
            }
            TType::Struct => {
                let mut fields = BTreeMap::new();
                loop {
                    let field = input.read_field_begin()?;
                    if field.field_type == TType::Stop {
                        break Self::Struct(fields);
                    }
                    fields.insert(
                        field.id.unwrap_or_default(),
                        Self::read(input, field.field_type, depth + 1)?,
                    );
                }
            }
            other => input.skip(other).map(|()| Self::Skipped)?,
        })
    }
}
