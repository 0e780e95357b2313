//! The bundle as one ZIP file. No name in it ever becomes a path on a disk.

use std::io::{self, Read, Seek, SeekFrom, Write};

use metergate_text::text;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Binary, Refusal, Signed};

pub const MAX_ARCHIVE_BYTES: u64 = 1 << 30;
pub const MAX_GATEWAYS: usize = 20_000;

/// A tenant and its gateway.
pub type Target = (String, String);

fn manifest_name((tenant, gateway): &Target, is_undo: bool) -> String {
    format!("gateways/{tenant}/{gateway}/{}.json", if is_undo { "undo" } else { "update" })
}

fn binary_name(binary: &Binary) -> String {
    format!("binaries/{}.zst", binary.sha256)
}

pub struct Archive<R>(ZipArchive<R>);

impl<R: Read + Seek> Archive<R> {
    pub fn open(mut file: R) -> Result<Self, Refusal> {
        if file.seek(SeekFrom::End(0)).map_err(Refusal::damaged)? > MAX_ARCHIVE_BYTES {
            return Err(Refusal::too_large(text!("the bundle", "更新包"), MAX_ARCHIVE_BYTES));
        }
        ZipArchive::new(file).map(Self).map_err(Refusal::damaged)
    }

    /// In the order of the sites' table.
    pub fn targets(&self) -> Vec<Target> {
        let target = |name: &str| {
            let folder = name.strip_prefix("gateways/")?.strip_suffix("/update.json")?;
            folder.split_once('/').map(|(tenant, gateway)| (tenant.to_owned(), gateway.to_owned()))
        };
        self.0.file_names().filter_map(|name| target(&name.ok()?)).collect()
    }

    pub fn signed(&mut self, target: &Target, is_undo: bool) -> Result<Signed, Refusal> {
        let name = manifest_name(target, is_undo);
        if self.0.index_for_name(&name).is_none() {
            let (tenant, gateway) = target;
            return Err(Refusal::new(
                "other_gateway",
                text!(
                    "the bundle has nothing for gateway {gateway} of {tenant}",
                    "更新包中没有租户 {tenant} 的网关 {gateway}"
                ),
            ));
        }
        let signature = match self.0.by_name(&format!("{name}.minisig")) {
            Ok(signature) => Signed::read(io::empty(), signature)?.signature,
            Err(_) => String::new(),
        };
        Signed::read(self.0.by_name(&name).map_err(Refusal::damaged)?, signature.as_bytes())
    }

    /// Its compressed bytes, as many as were signed at most.
    pub fn binary(&mut self, binary: &Binary) -> Result<impl Read, Refusal> {
        let entry = self.0.by_name(&binary_name(binary)).map_err(Refusal::damaged)?;
        Ok(entry.take(binary.packed_bytes))
    }
}

pub struct ArchiveWriter<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> ArchiveWriter<W> {
    pub fn new(file: W) -> Self {
        Self(ZipWriter::new(file))
    }

    pub fn add_signed(
        &mut self,
        target: &Target,
        is_undo: bool,
        signed: &Signed,
    ) -> io::Result<()> {
        let name = manifest_name(target, is_undo);
        self.add(&name, &signed.manifest)?;
        self.add(&format!("{name}.minisig"), signed.signature.as_bytes())
    }

    pub fn add_binary(&mut self, binary: &Binary, packed: &[u8]) -> io::Result<()> {
        self.add(&binary_name(binary), packed)
    }

    pub fn finish(self) -> io::Result<W> {
        Ok(self.0.finish()?)
    }

    fn add(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.0.start_file(name, options)?;
        self.0.write_all(bytes)
    }
}
