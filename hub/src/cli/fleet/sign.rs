//! `fleet sign`.

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use metergate_bundle::{Allowed, Architecture, Archive, ArchiveWriter, Binary, Manifest, Signed};
use metergate_sheet::Encoding;
use metergate_text::text;
use serde_json::json;

use super::keys;
use super::sites::{Template, read_sites};
use crate::cli::tell;

const MAX_BINARY_MIB: u64 = 128;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("content").required(true).multiple(true).args(["template", "binary"])))]
pub(super) struct Options {
    /// The private key
    /// zh: 私钥文件
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Higher than that of any bundle before
    /// zh: 更新包编号，须大于之前的所有编号
    #[arg(long)]
    number: u64,
    /// A CSV or xlsx table with the columns gateway and tenant, and one for each {{name}} in the template
    /// zh: 站点表（CSV 或 xlsx），含“网关”“租户”两列，模板中的每个 {{名称}} 再各占一列
    #[arg(long, value_name = "FILE")]
    sites: PathBuf,
    /// A folder of .toml files. With metergate.toml it is the whole configuration
    /// zh: 存放 .toml 文件的目录。含 metergate.toml 时即为完整配置
    #[arg(long, value_name = "FOLDER")]
    template: Option<PathBuf>,
    /// The agent's binary. Repeat it for each architecture
    /// zh: 网关程序文件。每种架构写一次
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    /// What it is for, in one line
    /// zh: 一句话说明此次更新
    #[arg(long)]
    title: Option<String>,
    /// How long a box has to reach the broker and read its devices, before it goes back
    /// zh: 试运行时长。到时仍连不上 Kafka 或采不到设备，网关就自动回退
    #[arg(long, value_name = "TIME", default_value = "10m")]
    trial: humantime::Duration,
    /// Allow a binary of an older version
    /// zh: 允许降级到较旧的版本
    #[arg(long)]
    downgrade: bool,
    /// Allow it to replace files that were edited on a box
    /// zh: 允许覆盖在网关上修改过的文件
    #[arg(long)]
    replace_local_edits: bool,
    /// Allow it to lack devices that a box is reading
    /// zh: 允许删除网关正在采集的设备
    #[arg(long)]
    remove_devices: bool,
    /// Allow new brokers or topics through which this hub does not reach a box
    /// zh: 允许改用本平台无法到达的 Kafka 地址或主题
    #[arg(long)]
    other_hub: bool,
    /// The character set of a CSV table, such as gbk
    /// zh: CSV 站点表的字符集，如 gbk
    #[arg(long, value_name = "LABEL")]
    encoding: Option<Encoding>,
    /// The bundle to write
    /// zh: 要生成的更新包文件
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Options {
    pub(super) fn run(&self, json: bool) -> anyhow::Result<()> {
        let named = |file: &Path| file.display().to_string();
        let sites = read_sites(&self.sites, self.encoding.unwrap_or_default())
            .with_context(|| named(&self.sites))?;
        let template = self
            .template
            .as_deref()
            .map(|it| Template::read(it).with_context(|| named(it)))
            .transpose()?
            .unwrap_or_default();
        let (key, output) = (keys::load(&self.key)?, self.output.display());
        let unwritable = || text!("cannot write {output}", "无法写入 {output}");
        let mut file = tempfile::Builder::new();
        let file = file
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(std::path::absolute(&self.output)?.with_file_name(""))
            .with_context(unwritable)?;
        let (mut archive, mut binaries) =
            (ArchiveWriter::new(BufWriter::new(file.as_file())), BTreeMap::new());
        for path in &self.binary {
            let (architecture, binary, packed) = pack(path).with_context(|| named(path))?;
            ensure!(
                !binaries.contains_key(architecture),
                text!(
                    "two binaries are for {architecture}",
                    "有两个程序文件都是 {architecture} 架构的"
                )
            );
            archive.add_binary(&binary, &packed).with_context(unwritable)?;
            binaries.insert(architecture.to_owned(), binary);
        }
        let Self { number, downgrade, replace_local_edits, remove_devices, other_hub, .. } = *self;
        let allowed = Allowed { downgrade, replace_local_edits, remove_devices, other_hub };
        template.check_folders(&sites)?;
        for site in &sites {
            let undo = Manifest {
                number,
                title: self.title.clone().unwrap_or_else(|| format!("#{number}")),
                tenant_id: site.tenant.clone(),
                gateway_id: site.gateway.clone(),
                trial_seconds: self.trial.as_secs(),
                undo: true,
                allowed,
                ..Manifest::default()
            };
            let files = template.render(site).map_err(|it| it.about(&site.gateway))?;
            for manifest in
                [Manifest { undo: false, files, binaries: binaries.clone(), ..undo.clone() }, undo]
            {
                let bytes = serde_json::to_vec_pretty(&manifest)?;
                let signed = Signed {
                    signature: minisign::sign(None, &key, &bytes[..], None, None)?.into_string(),
                    manifest: bytes,
                };
                manifest
                    .check()
                    .and_then(|()| signed.to_offer())
                    .with_context(|| site.gateway.clone())?;
                archive
                    .add_signed(
                        &(site.tenant.clone(), site.gateway.clone()),
                        manifest.undo,
                        &signed,
                    )
                    .with_context(unwritable)?;
            }
        }
        archive.finish().and_then(|it| it.into_inner()?.sync_all()).with_context(unwritable)?;
        // It must not be too large for a hub.
        Archive::open(file.as_file())?;
        file.persist(&self.output).with_context(unwritable)?;
        let (gateways, download) =
            (sites.len(), binaries.values().map(|it| it.packed_bytes).max().unwrap_or(0));
        if json {
            return Ok(super::print(
                json!({ "number": number, "gateways": gateways, "binaryBytes": download }),
            )?);
        }
        Ok(tell(text!(
            "Wrote bundle {number} to {output}. Gateways: {gateways}. `metergate-hub fleet rollout {output}` shows what it would change.",
            "已把更新包 {number} 写入 {output}，共 {gateways} 台网关。运行 `metergate-hub fleet rollout {output}` 可查看将带来的改动。"
        ))?)
    }
}

fn pack(path: &Path) -> anyhow::Result<(&'static str, Binary, Vec<u8>)> {
    let program = metergate_support::config_file::read_bytes(path, MAX_BINARY_MIB)?;
    let architecture = Architecture::of(&program).context(text!(
        "it is not a Linux program for armhf, arm64 or amd64: give bin/metergate from the tarball",
        "不是 armhf、arm64 或 amd64 的 Linux 程序：请使用压缩包中的 bin/metergate"
    ))?;
    let (binary, packed) = Binary::pack(&program)?;
    Ok((architecture, binary, packed))
}
