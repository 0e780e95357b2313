//! What the installed binary does first at `run`: it counts a trial's starts, and hands over to a bundle's binary.
//!
//! A binary on trial runs as its child, so that a crash or a hang is undone by code that is known to
//! work. One that was kept takes over the process.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hyper::Method;
use metergate_bundle::digest_of;
use metergate_journal::{is_newer, lock_directory, set_aside_if_newer};
use metergate_support::clock::boot_id;
use metergate_telemetry::gateway::UpdateState;
use metergate_text::{Text, text};
use nix::errno::Errno;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::trial::patience;
use crate::config::{Config, sources};
use crate::socket::Client;
use crate::systemd::{feed_watchdog, notify};
use crate::updates::{Program, State, Store};

/// The installed binary's path, in a binary that it has launched.
const LAUNCHER: &str = "METERGATE_LAUNCHER";
const ON_TRIAL: &str = "METERGATE_ON_TRIAL";
/// A cut of the power is not the trial's fault, unless it comes again and again.
const MAX_STARTS: u32 = 3;
/// Of a kept binary, each before it has run for `STEADY`.
const MAX_CRASHES: u32 = 5;
const STEADY: Duration = Duration::from_hours(1);
const LOOK: Duration = Duration::from_millis(50);
const HEALTH_CHECK: Duration = Duration::from_secs(2);
/// Within the unit's own limit.
const LONGEST_STOP: Duration = Duration::from_secs(70);

/// Read early, since the kernel's name for it changes when a package replaces the file.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os(LAUNCHER)
        .map(PathBuf::from)
        .or_else(|| std::env::current_exe().ok())
        .unwrap_or_default()
});

type Stop<'a> = Pin<&'a mut dyn Future<Output = ()>>;

pub(crate) struct Launcher {
    main: PathBuf,
    store: Option<Store>,
}

impl Launcher {
    pub(crate) fn new(path: &Path) -> Self {
        LazyLock::force(&INSTALLED);
        Self { main: path.to_owned(), store: sources::store(path) }
    }

    pub(super) fn installed() -> &'static Path {
        &INSTALLED
    }

    pub(super) fn installed_identity() -> std::io::Result<String> {
        INSTALLED.metadata().map(|it| format!("{}-{}", it.len(), it.mtime()))
    }

    /// Root would be running what an unprivileged user can write.
    pub(super) fn check_owner(store: &Store) -> anyhow::Result<()> {
        ensure!(
            store.data_dir.metadata()?.uid() == geteuid().as_raw(),
            text!(
                "a bundle's binary runs only as the user who owns data_dir: start the agent as that user, as systemctl does",
                "更新包中的程序只能由数据目录的属主运行：请以该用户启动网关程序，或使用 systemctl"
            )
        );
        Ok(())
    }

    pub(super) fn is_supervised() -> bool {
        std::env::var_os(ON_TRIAL).is_some()
    }

    /// Returns true if this process is to be the agent, and false if it was stopped meanwhile.
    pub(crate) async fn hand_over(&self, mut stop: Stop<'_>) -> anyhow::Result<bool> {
        let Some(store) =
            self.store.as_ref().filter(|it| it.state().is_ok_and(|it| it != State::default()))
        else {
            return Ok(true);
        };
        while std::env::var_os(LAUNCHER).is_none() {
            let state = begin_a_start(store, &self.main)?;
            let program = state.in_force().binary.as_ref();
            let path = program.map_or_else(|| Ok(INSTALLED.clone()), |it| checked(store, it));
            let fault = match (&state.trial, path) {
                (_, Err(error)) => Text::of(&error),
                (Some(trial), Ok(path)) if trial.setup.binary != state.current.binary => {
                    match supervise(store, &path, Duration::from_secs(trial.seconds), stop.as_mut())
                        .await
                    {
                        Ok(None) => return Ok(false),
                        Ok(Some(fault)) => fault,
                        Err(error) => Text::of(&error),
                    }
                }
                (_, Ok(path)) if program.is_some() => {
                    Text::of(same_command(&path).env(LAUNCHER, &*INSTALLED).exec())
                }
                _ => break,
            };
            store.edit(|now| {
                if state.trial.is_some() {
                    now.give_up(&fault);
                } else {
                    now.fall_back(&fault);
                }
                Ok(())
            })?;
        }
        let state = store.state()?;
        if state.owes_event && state.last.is_some_and(|it| it.state == UpdateState::RolledBack) {
            let _lock = lock_directory(&store.data_dir)?;
            if let Ok(Some(kept)) = set_aside_if_newer(&store.data_dir) {
                tracing::error!(
                    "the binary on trial has left a journal of a later format, which is kept as {}",
                    kept.display()
                );
            }
        }
        Ok(true)
    }

    pub(crate) fn is_trying(&self) -> bool {
        self.store.as_ref().is_some_and(|it| it.state().is_ok_and(|it| it.trial.is_some()))
    }

    /// True if there was a trial, which this ends.
    pub(crate) fn give_up_trial(&self, cause: &Text) -> bool {
        let store = self.store.as_ref().filter(|_| self.is_trying());
        let give_up = |state: &mut State| {
            state.give_up(cause);
            Ok(())
        };
        store.is_some_and(|it| it.edit(give_up).is_ok())
    }

    pub(crate) async fn note_steady_in_time(&self) {
        tokio::time::sleep(STEADY).await;
        self.note_steady();
    }

    /// The starts so far do not count against the binary.
    pub(crate) fn note_steady(&self) {
        if let Some(store) =
            self.store.as_ref().filter(|it| it.state().is_ok_and(|it| it.unsteady_starts.0 > 0))
        {
            let _ = store.edit(|state| Ok(std::mem::take(&mut state.unsteady_starts)));
        }
    }

    /// The process keeps its id, so a service manager sees no end.
    pub(crate) fn start_again(&self) -> anyhow::Result<()> {
        if Self::is_supervised() {
            return Ok(());
        }
        Err(same_command(&INSTALLED).env_remove(LAUNCHER).exec())
            .context(text!("cannot start again", "无法重新启动"))
    }
}

fn begin_a_start(store: &Store, main: &Path) -> anyhow::Result<State> {
    // A second agent must not count as a start.
    let (_lock, installed) = (lock_directory(&store.data_dir)?, Launcher::installed_identity()?);
    let state = store.state()?;
    if state.in_force().binary.is_some() {
        Launcher::check_owner(store)?;
    }
    // A package that is older than what the box has may not be able to take over.
    let is_installed_anew = state.current.binary.as_ref().is_some_and(|it| it.over != installed);
    let yields = is_installed_anew
        && (is_newer(&store.data_dir)
            || (Config::load(main).is_err() && Config::load_last_good(main).is_none()));
    let is_outdated = |it: &mut Program| it.over != installed;
    let begin = |state: &mut State| {
        if let Some(program) = state.current.binary.as_mut().filter(|_| yields) {
            tracing::warn!(
                "the installed binary cannot read the journal or the configuration, so the bundle's goes on"
            );
            program.over.clone_from(&installed);
        }
        if state.trial.as_mut().and_then(|it| it.setup.binary.as_mut()).is_some_and(is_outdated) {
            state.give_up(&text!("a package was installed meanwhile", "期间安装了新的软件包"));
        } else if state.trial.as_ref().is_some_and(|it| it.starts >= MAX_STARTS) {
            state.give_up(&text!(
                "its trial was cut short {MAX_STARTS} times",
                "试运行已中断 {MAX_STARTS} 次"
            ));
        }
        state.setups().for_each(|it| drop(it.binary.take_if(is_outdated)));
        state.trial.iter_mut().for_each(|it| it.starts += 1);
        // A cut of the power is not a crash.
        let starts = if state.unsteady_starts.1 == boot_id() { state.unsteady_starts.0 } else { 0 };
        if state.trial.is_some() || state.current.binary.is_none() {
            state.unsteady_starts = Default::default();
        } else if starts < MAX_CRASHES {
            state.unsteady_starts = (starts + 1, boot_id());
        } else {
            state.fall_back(&text!(
                "its binary has ended {MAX_CRASHES} times in a row, soon after a start",
                "其中的程序连续 {MAX_CRASHES} 次在启动后不久退出"
            ));
        }
        Ok(state.clone())
    };
    let _ = store.tidy();
    // A disk that takes nothing must not keep the agent from starting.
    Ok(store
        .edit(begin)
        .inspect_err(|it| tracing::warn!("cannot note this start: {it:#}"))
        .unwrap_or(state))
}

fn checked(store: &Store, program: &Program) -> anyhow::Result<PathBuf> {
    let path = store.file(&program.sha256);
    let is_whole = File::open(&path).and_then(digest_of).is_ok_and(|it| it == program.sha256);
    ensure!(is_whole, text!("its binary is damaged on the disk", "磁盘上的程序文件已损坏"));
    Ok(path)
}

fn same_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg0(&*INSTALLED).args(std::env::args_os().skip(1));
    command
}

/// Gives how the child has ended, or `None` at a stop. A child that has ended its trial itself is not judged by that.
async fn supervise(
    store: &Store,
    program: &Path,
    trial: Duration,
    mut stop: Stop<'_>,
) -> anyhow::Result<Option<Text>> {
    let (mut command, mut hangups) = (same_command(program), signal(SignalKind::hangup())?);
    command
        .env(LAUNCHER, &*INSTALLED)
        .env(ON_TRIAL, "1")
        .env_remove("NOTIFY_SOCKET")
        .env_remove("WATCHDOG_USEC");
    end_with_this_process(&mut command);
    let mut child =
        command.spawn().context(text!("its binary does not start", "其中的程序无法启动"))?;
    let (pid, mut is_stopping) = (Pid::from_raw(child.id() as i32), false);
    notify(NotifyState::Ready);
    let mut hang = std::pin::pin!(until_hung(store, trial));
    let mut deadline = Instant::now() + trial + patience(trial) + LONGEST_STOP;
    let fault = loop {
        if let Some(status) = child.try_wait()? {
            break text!("its binary has ended", "其中的程序已退出").because(ending(status));
        }
        let is_hung = tokio::select! {
            () = &mut stop, if !is_stopping => {
                (is_stopping, deadline) = (true, Instant::now() + LONGEST_STOP);
                kill(pid, Signal::SIGTERM).is_err()
            }
            _ = hangups.recv() => kill(pid, Signal::SIGHUP).is_err(),
            () = &mut hang => true,
            () = tokio::time::sleep(LOOK) => Instant::now() > deadline,
        };
        if is_hung {
            child.kill().and_then(|()| child.wait())?;
            break text!("its binary hangs", "其中的程序卡住无响应");
        }
    };
    Ok(Some(fault).filter(|_| !is_stopping))
}

/// Nothing would judge or stop a child that outlived the launcher, and it would hold `data_dir`.
#[expect(unsafe_code, reason = "the child's own code may start too late to ask for this, or never")]
fn end_with_this_process(command: &mut Command) {
    let parent = Pid::this();
    let follow = move || {
        set_pdeathsig(Signal::SIGKILL)?;
        if Pid::parent() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    // SAFETY: it makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(follow) };
}

async fn until_hung(store: &Store, trial: Duration) {
    let answers = async || {
        let client = Client::running(&store.data_dir).await.ok()?;
        client.call(Method::GET, "/healthz", Vec::new(), Duration::ZERO).await.ok()
    };
    let next_answer = async || {
        loop {
            tokio::time::sleep(HEALTH_CHECK).await;
            if answers().await.is_some() {
                return;
            }
        }
    };
    tokio::select! {
        () = feed_watchdog(async || {}) => {}
        () = async { while tokio::time::timeout(patience(trial), next_answer()).await.is_ok() {} } => {}
    }
}

pub(super) fn ending(status: ExitStatus) -> Text {
    match status.signal() {
        Some(signal) => text!("it was ended by signal {signal}", "被信号 {signal} 终止"),
        None => text!(
            "its exit status was {code}",
            "退出码为 {code}",
            code = status.code().unwrap_or_default()
        ),
    }
}
