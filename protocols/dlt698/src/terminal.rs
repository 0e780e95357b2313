//! What only a terminal has: its archive of meters, and the schemes by which it collects from them.

use crate::{Address, Column, Data, Oad, Results};

pub const ARCHIVE: Oad = Oad(0x6000_0200);
pub const SCHEMES: Oad = Oad(0x6014_0200);
pub const COLLECTED: Oad = Oad(0x6012_0300);
/// Two columns of the collected data.
pub const METER: Oad = Oad(0x202A_0200);
pub const READ_TIME: Oad = Oad(0x6041_0200);

/// One entry of the archive, without its password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archived {
    pub index: u16,
    pub address: Address,
    pub baud: Option<u32>,
    pub protocol: Option<&'static str>,
    pub port: Option<Oad>,
}

/// `None` if an entry cannot be understood, as a list with a hole would say that a meter is missing.
pub fn archive(results: &Results) -> Option<Vec<Archived>> {
    let entry = |entry: &Data| {
        let [index, basics, ..] = entry.items() else { return None };
        let [address, baud, protocol, port, ..] = basics.items() else { return None };
        let code = |it: &Data| usize::try_from(it.integer()?).ok();
        let bauds = [300, 600, 1200, 2400, 4800, 7200, 9600, 19_200];
        let protocols = ["DL/T 645-1997", "DL/T 645-2007", "DL/T 698.45", "CJ/T 188"];
        Some(Archived {
            index: index.integer()?.try_into().ok()?,
            address: address.address()?.padded(),
            baud: code(baud).and_then(|it| bauds.get(it).copied()),
            protocol: code(protocol).and_then(|it| protocols.get(it.checked_sub(1)?).copied()),
            port: if let Data::Oad(port) = port { Some(*port) } else { None },
        })
    };
    elements(results).map(entry).collect()
}

/// Every column that some scheme collects, once.
pub fn collected_columns(schemes: &Results) -> Vec<Column> {
    const MAX_COLUMNS: usize = 64;
    let mut columns = Vec::new();
    for listed in elements(schemes).filter_map(|it| it.items().get(3)).flat_map(Data::items) {
        if let Data::Column(column) = listed
            && columns.len() < MAX_COLUMNS
            && !columns.contains(column)
        {
            columns.push(column.clone());
        }
    }
    columns
}

fn elements(results: &Results) -> impl Iterator<Item = &Data> {
    results.values.iter().flat_map(|it| &it.1).flat_map(Data::items)
}
