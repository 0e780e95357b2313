//! One connection to IoTDB. The fields' numbers are those of its `client.thrift`.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use metergate_text::{Text, text};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol, TType,
};

use super::wire::Wire;
use crate::http_client::excerpt;

const PROTOCOL_V3: i32 = 2;
const FETCH_ROWS: i32 = 5000;
const MAX_FRAME_BYTES: u32 = 256 << 20;
/// Success, and success with the advice to ask another node next time.
const GOOD: [i64; 2] = [200, 400];
const MALFORMED: Text = Text::fixed("IoTDB's answer is malformed", "IoTDB 的应答格式有误");

pub(super) struct Login {
    pub(super) address: String,
    pub(super) user: String,
    pub(super) password: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("IoTDB answers {code}: {message}", "IoTDB 返回 {code}：{message}"))]
pub(super) struct Refusal {
    pub(super) code: i32,
    message: String,
}

pub(super) enum Column<'a> {
    Tag(Vec<String>),
    Text(Vec<&'a str>),
    Long(Vec<i64>),
    Double(Vec<Option<f64>>),
}

pub(super) struct Session {
    stream: TcpStream,
    id: i64,
    statement_id: i64,
}

impl Session {
    pub(super) fn open(login: &Login, timeout: Duration) -> anyhow::Result<Self> {
        let mut attempts = login
            .address
            .to_socket_addrs()
            .context(text!("cannot find IoTDB", "无法解析 IoTDB 的地址"))?
            .map(|it| TcpStream::connect_timeout(&it, timeout));
        let first = attempts
            .next()
            .context(text!("IoTDB's name has no address", "IoTDB 的域名没有对应的地址"))?;
        let stream = first
            .or_else(|error| attempts.find_map(Result::ok).ok_or(error))
            .context(text!("cannot connect to IoTDB", "无法连接 IoTDB"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        let mut session = Self { stream, id: 0, statement_id: 0 };
        let settings = [("version", "V_1_0"), ("sql_dialect", "table")]
            .map(|(key, it)| (Wire::text(key), Wire::text(it)));
        let request = Wire::of([
            (1, Wire::I32(PROTOCOL_V3)),
            (2, Wire::text("UTC")),
            (3, Wire::text(&login.user)),
            (4, Wire::text(&login.password)),
            (5, Wire::Map(settings.into())),
        ]);
        let opened = session.call("openSession", request)?;
        check(opened.field(1))?;
        if let Some(Wire::Map(settings)) = opened.field(4) {
            let is_other = |(key, value): &(Wire, Wire)| {
                key.bytes() == b"timestamp_precision" && value.bytes() != b"ms"
            };
            ensure!(
                !settings.iter().any(is_other),
                text!(
                    "IoTDB's timestamp_precision must be ms",
                    "IoTDB 的 timestamp_precision 须为 ms"
                )
            );
        }
        session.id = opened.field(3).and_then(Wire::integer).context(MALFORMED)?;
        session.statement_id = session
            .call("requestStatementId", Wire::I64(session.id))?
            .integer()
            .context(MALFORMED)?;
        Ok(session)
    }

    fn call(&mut self, name: &str, argument: Wire) -> anyhow::Result<Wire> {
        let mut request = Vec::new();
        let mut out = TBinaryOutputProtocol::new(&mut request, true);
        out.write_message_begin(&TMessageIdentifier::new(name, TMessageType::Call, 0))?;
        Wire::of([(1, argument)]).write(&mut out)?;
        let frame =
            self.exchange(&request).context(text!("IoTDB does not answer", "IoTDB 无应答"))?;
        let mut input = TBinaryInputProtocol::new(&frame[..], true);
        let kind = input.read_message_begin()?.message_type;
        match Wire::read(&mut input, TType::Struct, 0)? {
            Wire::Struct(mut fields) if kind == TMessageType::Reply => {
                fields.remove(&0).context(MALFORMED)
            }
            other => bail!(text!(
                "IoTDB fails: {cause}",
                "IoTDB 出错：{cause}",
                cause = message(other.field(1))
            )),
        }
    }

    fn exchange(&mut self, request: &[u8]) -> anyhow::Result<Vec<u8>> {
        self.stream.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat())?;
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        ensure!(
            u32::from_be_bytes(length) <= MAX_FRAME_BYTES,
            text!("this is not its RPC port", "这不是它的 RPC 端口")
        );
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame)
    }

    /// Gives all of a query's rows, as text. A null is empty.
    pub(super) fn execute(&mut self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        let (id, statement) = (self.id, self.statement_id);
        let request = Wire::of([
            (1, Wire::I64(id)),
            (2, Wire::text(sql)),
            (3, Wire::I64(statement)),
            (4, Wire::I32(FETCH_ROWS)),
        ]);
        let answer = self.call("executeStatement", request)?;
        check(answer.field(1))?;
        let Some(query) = answer.field(2).and_then(Wire::integer) else { return Ok(Vec::new()) };
        let place = |at: usize| {
            answer.items(17).get(at).and_then(Wire::integer).map_or(at, |it| it as usize)
        };
        let columns = Vec::from_iter(
            answer.items(6).iter().enumerate().map(|(at, kind)| (place(at), kind.bytes())),
        );
        let mut rows = answer
            .field(7)
            .map_or(Some(Vec::new()), |it| unpack(it, &columns))
            .context(MALFORMED)?;
        let mut has_more = answer.field(14).and_then(Wire::integer) != Some(0);
        while has_more {
            let request = Wire::of([
                (1, Wire::I64(id)),
                (2, Wire::text(sql)),
                (3, Wire::I32(FETCH_ROWS)),
                (4, Wire::I64(query)),
                (5, Wire::Bool(true)),
                (7, Wire::I64(statement)),
            ]);
            let fetched = self.call("fetchResults", request)?;
            check(fetched.field(1))?;
            rows.extend(fetched.field(4).and_then(|it| unpack(it, &columns)).context(MALFORMED)?);
            has_more = fetched.field(2).and_then(Wire::integer) == Some(1)
                && fetched.field(7).and_then(Wire::integer) != Some(0);
        }
        self.call(
            "closeOperation",
            Wire::of([(1, Wire::I64(id)), (2, Wire::I64(query)), (3, Wire::I64(statement))]),
        )?;
        Ok(rows)
    }

    pub(super) fn insert(
        &mut self,
        table: &str,
        times: &[i64],
        columns: &[(&str, Column<'_>)],
    ) -> anyhow::Result<()> {
        // The server wants the rows in the order of time.
        let mut order = Vec::from_iter(0..times.len());
        order.sort_by_key(|at| times[*at]);
        let (mut values, mut nulls) = (Vec::new(), Vec::new());
        for (_, column) in columns {
            let mut bitmap = vec![0u8; times.len() / 8 + 1];
            for (row, &at) in order.iter().enumerate() {
                let mut text = |text: &str| {
                    values.extend((text.len() as u32).to_be_bytes().into_iter().chain(text.bytes()))
                };
                match column {
                    Column::Tag(all) => text(&all[at]),
                    Column::Text(all) => text(all[at]),
                    Column::Long(all) => values.extend(all[at].to_be_bytes()),
                    Column::Double(all) => {
                        values.extend(all[at].unwrap_or_default().to_be_bytes());
                        bitmap[row / 8] |= u8::from(all[at].is_none()) << (row % 8);
                    }
                }
            }
            nulls.extend([1].into_iter().chain(bitmap));
        }
        values.extend(nulls);
        let each =
            |wire: fn(&(&str, Column<'_>)) -> Wire| Wire::List(columns.iter().map(wire).collect());
        let kinds = each(|it| {
            Wire::I32(match it.1 {
                Column::Long(_) => 2,
                Column::Double(_) => 4,
                Column::Text(_) => 5,
                Column::Tag(_) => 11,
            })
        });
        let request = Wire::of([
            (1, Wire::I64(self.id)),
            (2, Wire::text(table)),
            (3, each(|it| Wire::text(it.0))),
            (4, Wire::Bytes(values)),
            (5, Wire::Bytes(order.iter().flat_map(|at| times[*at].to_be_bytes()).collect())),
            (6, kinds),
            (7, Wire::I32(times.len() as i32)),
            (8, Wire::Bool(false)),
            (9, Wire::Bool(true)),
            (10, each(|it| Wire::Byte(i8::from(!matches!(it.1, Column::Tag(_)))))),
        ]);
        check(Some(&self.call("insertTablet", request)?))
    }
}

/// A status may hold one for each part of the request.
fn check(status: Option<&Wire>) -> anyhow::Result<()> {
    let status = status.context(MALFORMED)?;
    status.items(3).iter().try_for_each(|it| check(Some(it)))?;
    match status.field(1).and_then(Wire::integer).context(MALFORMED)? {
        code if GOOD.contains(&code) => Ok(()),
        code => Err(Refusal { code: code as i32, message: message(status.field(2)) }.into()),
    }
}

fn message(text: Option<&Wire>) -> String {
    excerpt(&String::from_utf8_lossy(text.map_or(&[], Wire::bytes)))
}

/// Each column has its values one after another, and a bitmap of the rows that have one.
fn unpack(data: &Wire, columns: &[(usize, &[u8])]) -> Option<Vec<Vec<String>>> {
    let mut rows = vec![Vec::new(); data.field(1)?.bytes().len() / 8];
    for (place, kind) in columns.iter().take(if rows.is_empty() { 0 } else { usize::MAX }) {
        let (mut values, bitmap) =
            (data.items(2).get(*place)?.bytes(), data.items(3).get(*place)?.bytes());
        for (at, row) in rows.iter_mut().enumerate() {
            row.push(match *kind {
                _ if bitmap.get(at / 8)? << (at % 8) < 0x80 => String::new(),
                b"INT64" | b"TIMESTAMP" => {
                    i64::from_be_bytes(values.split_off(..8)?.try_into().ok()?).to_string()
                }
                _ => {
                    let length = u32::from_be_bytes(values.split_off(..4)?.try_into().ok()?);
                    str::from_utf8(values.split_off(..length as usize)?).ok()?.to_owned()
                }
            });
        }
    }
    Some(rows)
}
