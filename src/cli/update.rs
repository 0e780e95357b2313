//! `update`: a bundle from a stick, and the way back to the files on disk.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use hyper::Method;
use metergate_bundle::{Architecture, Archive, Binary, Refusal, Signed, is_file_name};
use metergate_core::settings::Gateway;
use metergate_telemetry::gateway::{
    GatewayAction, GatewayAnswer, GatewayCommand, UpdateState, UpdateStatus,
};
use metergate_text::{Text, text};

use super::{FAILED, Format, files, language, printable};
use crate::config::Config;
use crate::fleet::BINARY_WANTED;
use crate::socket::Client;
use crate::updates::{Layout, Store};

const LOOK: Duration = Duration::from_millis(200);
const ANSWER_PATIENCE: Duration = Duration::from_mins(1);
/// The agent is away while it restarts, and for as long as a new binary may hang.
const LONGEST_ABSENCE: Duration = Duration::from_mins(5);

#[derive(clap::Subcommand)]
pub(super) enum Job {
    /// Give a bundle to the running agent, and wait for the end of its trial
    /// zh: 把更新包交给运行中的网关程序，并等待试运行结束
    Apply {
        /// What `metergate-hub fleet sign` wrote
        /// zh: `metergate-hub fleet sign` 生成的更新包
        file: PathBuf,
        /// Go back from this bundle to what ran before it
        /// zh: 撤销此更新包，回到它之前的版本
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Write the files that are in force into the configuration's folder, to edit them there
    /// zh: 把当前生效的配置文件写入配置目录，以便在本机修改
    Edit,
    /// Drop what bundles and the local page have brought, and use the files on disk and the installed binary
    /// zh: 丢弃更新包和本地页面带来的内容，改用磁盘上的配置文件和已安装的程序
    Reset,
    /// Tell an agent what this binary makes of a configuration
    /// zh: 供网关程序询问此程序能否使用某份配置
    #[command(hide = true)]
    Probe,
}

pub(super) async fn run(path: &Path, job: Job) -> anyhow::Result<ExitCode> {
    match job {
        Job::Apply { file, undo, format } => return apply(path, &file, undo, format).await,
        Job::Edit => edit(path)?,
        Job::Reset => reset(path)?,
        Job::Probe => crate::fleet::answer_probe()?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn apply(
    path: &Path,
    file: &Path,
    is_undo: bool,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let file = File::open(file)
        .with_context(|| text!("cannot read {file}", "无法读取 {file}", file = file.display()))?;
    let mut archive = Archive::open(BufReader::new(file))?;
    let signed = archive.signed(&(gateway.tenant.clone(), gateway.id.clone()), is_undo)?;
    // The agent judges it before anything is copied.
    let mut answer = offer(&gateway, &signed).await?;
    if answer.error.as_deref() == Some(BINARY_WANTED)
        && let Some(binary) = signed.unverified()?.binaries.get(Architecture::own())
    {
        let store = Store::new(&gateway.data_dir);
        let mut copy = || {
            let mut incoming = store.incoming(&binary.sha256)?;
            incoming.set_len(0)?;
            let copied = std::io::copy(&mut archive.binary(binary)?, &mut incoming);
            ensure!(copied.map_err(Refusal::damaged)? == binary.packed_bytes, Binary::mismatch());
            Ok(())
        };
        copy().inspect_err(|_| store.drop_incoming())?;
        answer = offer(&gateway, &signed).await?;
    }
    ensure!(answer.error.is_none(), answer.reason());
    let status = follow(path, &gateway, signed.unverified()?.number).await?;
    let text = if format.json { serde_json::to_string(&status)? } else { describe(&status) };
    writeln!(std::io::stdout(), "{text}")?;
    let wanted = if is_undo { UpdateState::RolledBack } else { UpdateState::Kept };
    Ok(if status.state == wanted { ExitCode::SUCCESS } else { FAILED.into() })
}

async fn offer(gateway: &Gateway, signed: &Signed) -> anyhow::Result<GatewayAnswer> {
    let action = GatewayAction::Update(signed.to_offer()?);
    let command = serde_json::to_vec(&GatewayCommand {
        device_id: gateway.id.clone(),
        action,
        ..GatewayCommand::default()
    })?;
    let reply = Client::running(&gateway.data_dir)
        .await?
        .call(Method::POST, "/cli/gateway", command, ANSWER_PATIENCE)
        .await?;
    reply.parse()
}

async fn follow(path: &Path, gateway: &Gateway, number: u64) -> anyhow::Result<UpdateStatus> {
    let (mut shown, mut heard) = (None, Instant::now());
    loop {
        if let Some(status) = super::status::fetch(path, gateway).await.ok().filter(|it| it.running)
        {
            let update = status.update.filter(|it| it.number == number);
            let update = update.context(text!(
                "the agent has dropped the bundle: apply it again",
                "网关程序已放弃此更新包，请重新应用"
            ))?;
            if update.state.has_ended() {
                return Ok(update);
            } else if shown.replace(update.state) != Some(update.state) {
                eprintln!("{}", describe(&update));
            }
            heard = Instant::now();
        } else if heard.elapsed() > LONGEST_ABSENCE {
            bail!(text!("the agent is not running", "网关程序未运行"));
        }
        tokio::time::sleep(LOOK).await;
    }
}

pub(super) fn describe(update: &UpdateStatus) -> String {
    let (number, state, detail) = (update.number, update.state.title(), update.detail());
    let line = text!("Bundle {number} is {state}", "更新包 {number} {state}");
    printable(if detail.is_empty() { line } else { line.because(detail) }.get(language()))
}

/// Root writes here by what the agent has stored, so each name is checked again.
fn edit(path: &Path) -> anyhow::Result<()> {
    let (store, layout) = (Store::new(&Config::load_gateway(path)?.data_dir), Layout::of(path));
    let state = store.state()?;
    ensure!(
        state.trial.is_none(),
        text!(
            "an update is on trial: try again when it has ended",
            "更新正在试运行，请在其结束后重试"
        )
    );
    let replaced = state
        .current
        .overlay
        .replaced
        .iter()
        .filter(|it| is_file_name(it.0) && state.main == Layout::identity(path));
    for (name, replaced) in replaced {
        let (file, text) =
            (layout.path(name), replaced.with.as_deref().map(|it| store.text(it)).transpose()?);
        if fs::read_to_string(&file).ok() == text {
            continue;
        } else if let Ok(old) = fs::read(&file) {
            // Hidden, so that no `include` finds it.
            let copy = |count| {
                file.with_file_name(format!(
                    ".{}.{count}",
                    file.file_name().unwrap_or_default().display()
                ))
            };
            let kept = (1..).map(copy).find(|it| !it.exists()).unwrap_or_default();
            files::replace(&kept, |out| Ok(out.write_all(&old)?))?;
            fs::set_permissions(&kept, file.metadata()?.permissions())?;
            tell(text!(
                "{file} as it was is kept as {kept}.",
                "{file} 的原内容已另存为 {kept}。",
                file = file.display(),
                kept = kept.display()
            ))?;
        }
        match text {
            Some(text) => {
                fs::create_dir_all(file.with_file_name(""))?;
                files::replace(&file, |out| Ok(out.write_all(text.as_bytes())?))?;
            }
            None => fs::remove_file(file)?,
        }
    }
    store.edit(|now| {
        ensure!(
            *now == state,
            text!("the configuration has changed meanwhile", "配置在此期间已被修改")
        );
        now.current.overlay.replaced.clear();
        // It stood on files that are no longer there.
        now.previous.take_if(|it| it.overlay != state.current.overlay);
        now.previous.iter_mut().for_each(|it| it.overlay.replaced.clear());
        Ok(())
    })?;
    tell(text!(
        "The files on disk are now those in force. Edit them, and run `metergate reload`. A bundle that has changed them can no longer be undone.",
        "磁盘上的文件现在就是生效的配置。修改后请运行 `metergate reload`。改动过这些文件的更新包已不能再撤销。"
    ))
}

fn reset(path: &Path) -> anyhow::Result<()> {
    Store::new(&Config::load_gateway(path)?.data_dir).edit(|state| {
        state.give_up(&text!("it was reset on the box", "已在本机重置"));
        // What was delivered stays known, so that the files on disk count as drift.
        (state.current.binary, state.current.number, state.current.config, state.previous) =
            Default::default();
        state.current.overlay.replaced.clear();
        Ok(())
    })?;
    tell(text!(
        "The files on disk and the installed binary run from the next start: systemctl restart metergate",
        "下次启动起，将使用磁盘上的配置文件和已安装的程序：systemctl restart metergate"
    ))
}

fn tell(text: Text) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", text.get(language()))?)
}
