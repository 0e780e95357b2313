//! `fleet keygen`, and the private key. Both files are minisign's.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use metergate_text::text;
use minisign::{KeyAlgorithm, KeyPair, SecretKey, SecretKeyBox};
use serde_json::json;

use crate::cli::tell;

const PASSWORD: &str = "METERGATE_KEY_PASSWORD";

#[derive(clap::Args)]
pub(super) struct Options {
    /// The new file for the private key. The public one goes beside it, ending in .pub
    /// zh: 保存私钥的新文件。公钥写在同一目录，扩展名为 .pub
    file: PathBuf,
    /// Do not protect it with a password, which is otherwise asked for or taken from METERGATE_KEY_PASSWORD
    /// zh: 不设密码。默认会询问密码，或从 METERGATE_KEY_PASSWORD 读取
    #[arg(long)]
    no_password: bool,
}

impl Options {
    pub(super) fn run(&self, json: bool) -> anyhow::Result<()> {
        let public_file = self.file.with_extension("pub");
        for file in [&self.file, &public_file] {
            ensure!(
                !file.exists() && self.file != public_file,
                text!(
                    "{file} is not overwritten: choose another name",
                    "不会覆盖 {file}，请换一个文件名",
                    file = file.display()
                )
            );
        }
        let KeyPair { pk, sk } = match self.no_password {
            true => KeyPair::generate_unencrypted_keypair(KeyAlgorithm::Ed25519)?,
            false => KeyPair::generate_encrypted_keypair(KeyAlgorithm::Ed25519, password()?)?,
        };
        for (file, mode, text) in [
            (&self.file, 0o600, sk.to_box(None)?.into_string()),
            (&public_file, 0o644, pk.to_box()?.into_string()),
        ] {
            let new = File::options().write(true).create_new(true).mode(mode).open(file);
            new.and_then(|mut it| it.write_all(text.as_bytes()).and_then(|()| it.sync_all()))
                .with_context(|| {
                    text!("cannot write {file}", "无法写入 {file}", file = file.display())
                })?;
        }
        let (key, file) = (pk.to_base64(), self.file.display());
        if json {
            return Ok(super::print(json!({ "publicKey": key }))?);
        }
        Ok(tell(text!(
            "Keep {file} off the gateways and the hub. Add this to the configuration of each:\n\n[fleet]\npublic_keys = [\"{key}\"]",
            "请妥善保管 {file}，不要放在网关或平台上。在网关和平台的配置中加入：\n\n[fleet]\npublic_keys = [\"{key}\"]"
        ))?)
    }
}

pub(super) fn load(file: &Path) -> anyhow::Result<SecretKey> {
    let load = || {
        let text = String::from_utf8(metergate_support::config_file::read_bytes(file, 1)?)?;
        let open = SecretKeyBox::from(text.clone()).into_unencrypted_secret_key();
        open.or_else(|_| anyhow::Ok(SecretKeyBox::from(text).into_secret_key(password()?)?))
    };
    load().with_context(|| {
        text!("cannot use the private key {file}", "无法使用私钥 {file}", file = file.display())
    })
}

/// `None` has minisign ask for it.
fn password() -> anyhow::Result<Option<String>> {
    let password = std::env::var(PASSWORD).ok().filter(|it| !it.is_empty());
    ensure!(
        password.is_some() || std::io::stdin().is_terminal(),
        text!(
            "there is no terminal to ask for its password: set {PASSWORD}",
            "没有可输入密码的终端：请设置 {PASSWORD}"
        )
    );
    Ok(password)
}
