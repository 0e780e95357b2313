//! How a caller follows a command. It is woken by the result, and never polls.

use metergate_telemetry::CommandState;
use std::time::Duration;

use metergate_telemetry::Answer;
use metergate_text::text;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Refusal;

/// A healthy commit takes milliseconds.
const COMMIT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Shown {
    /// `None` until the command is on disk.
    pub(super) answer: Option<Answer>,
    /// Nothing more will happen to it in this run of the agent.
    pub(super) settled: bool,
}

pub struct Ticket(pub(super) watch::Receiver<Shown>);

impl Ticket {
    pub(super) fn settled(answer: Answer) -> Self {
        Self(watch::channel(Shown { answer: Some(answer), settled: true }).1)
    }

    /// It is not final only if the agent stops first.
    pub(super) async fn last_state(mut self) -> CommandState {
        let shown = self.0.wait_for(|shown| shown.settled).await;
        shown.ok().and_then(|it| Some(it.answer.as_ref()?.state)).unwrap_or_default()
    }

    /// The answer once it is final, or as it stands after `patience`.
    pub async fn wait(mut self, patience: Duration) -> Result<Answer, Refusal> {
        // However a wait ends, what is shown by then is the answer.
        let _ = timeout(patience, self.0.wait_for(|shown| shown.settled)).await;
        let committed = self.0.wait_for(|shown| shown.settled || shown.answer.is_some());
        let _ = timeout(COMMIT_PATIENCE, committed).await;
        let overdue = text!(
            "the command's commit is overdue, and it may still run",
            "命令提交超时，但仍可能执行"
        );
        self.0.borrow().answer.clone().ok_or(Refusal::Journal(overdue))
    }
}
