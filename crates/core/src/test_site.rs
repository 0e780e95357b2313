//! A gateway with a data directory of its own, for tests.

use bytesize::MIB;
use metergate_journal::{Journal, Options, View};
use metergate_telemetry::Record;
use tempfile::TempDir;

use crate::settings::Gateway;

pub struct Site {
    pub gateway: Gateway,
    pub config: Options,
    _directory: TempDir,
}

impl Default for Site {
    fn default() -> Self {
        let directory = TempDir::new().unwrap();
        let gateway = Gateway {
            id: "gw".into(),
            tenant: "tenant".into(),
            data_dir: directory.path().into(),
            timezone: jiff::tz::TimeZone::UTC,
            language: Default::default(),
            trust_clock: true,
            billing_day: 1,
        };
        Self {
            gateway,
            config: Options { max_size: MIB, ..Default::default() },
            _directory: directory,
        }
    }
}

impl Site {
    pub fn journal_on_runtime(&self) -> Journal {
        Journal::on_runtime(&self.gateway.owner(), self.config).unwrap()
    }

    pub fn records(&self) -> Vec<Record> {
        let mut view = View::open(&self.gateway.data_dir).unwrap();
        let (mut seqs, mut records) = (view.held(), Vec::new());
        while !seqs.is_empty() {
            records.extend(view.next(&mut seqs, |_| true).unwrap());
        }
        records
    }
}
