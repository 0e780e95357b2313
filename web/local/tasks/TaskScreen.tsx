import { useEffect, useState } from "preact/hooks";
import {
  actionLabel,
  Card,
  Confirm,
  counted,
  dateTime,
  href,
  isGoing,
  Name,
  navigate,
  NoAnswer,
  Notice,
  Problem,
  Prose,
  Refusal,
  request,
  Screen,
  State,
  stateTone,
  t,
  usePoll,
  useStore,
  Waiting,
} from "../../shared";
import { inPath, TokenField, useSite } from "../site";
import type { Task } from "../types";
import { BulkResults } from "./BulkResults";
import { ItemCard, messageOf } from "./results";
import { neededRight, read, reworded, send, type Sending, sendings, why } from "./sending";

const REFRESH_MS = 700;

/** The figures of a read depend on its `ratio`, so such a read is repeated whole. */
function retryRead(task: Task, sending?: Sending): void {
  const all = [...(sending?.earlier ?? []), ...task.items];
  const isWhole = task.state === "succeeded" || all.some((it) => it.item === "ratio");
  const items = all.filter((it) => isWhole || !it.ok).map((it) => it.item);
  if (task.error || !items.length)
    return read({ deviceId: task.deviceId, items: sending?.command.items }, sending?.earlier);
  read({ deviceId: task.deviceId, items }, isWhole ? [] : all.filter((it) => it.ok));
}

/** The gateway does not know the command, or not yet. */
function Unsent({ sending: { id, command, earlier, error, isOver } }: { sending: Sending }) {
  if (!isOver || !error)
    return (
      <Card>
        <Waiting>{t("Sending…", "正在发送…")}</Waiting>
      </Card>
    );
  const isLost = error instanceof NoAnswer;
  const isOffline = error instanceof Refusal && error.code === "device_offline";
  return (
    <Card id="unsent">
      <Notice tone={isLost ? "doubtful" : "bad"}>
        {isLost
          ? t(
              "No answer has come, so it may have arrived or not. This page keeps looking for it.",
              "尚未收到应答，命令可能已送达，也可能没有。本页会继续查询。",
            )
          : why(error)}
      </Notice>
      {command.action === "read" && (
        <div class="row">
          <button type="button" onClick={() => send(id, command, undefined, earlier)}>
            {t("Send again", "重新发送")}
          </button>
          {isOffline && (
            <button
              id="hold"
              type="button"
              onClick={() => send(id, { ...command, whenOnline: true }, undefined, earlier)}
            >
              {t("Hold until it is back", "等设备上线后执行")}
            </button>
          )}
        </div>
      )}
    </Card>
  );
}

interface AskProps {
  task: Task;
  kind: "cancel" | "retry";
  onDone: () => void;
  onClose: () => void;
}

function Ask({ task, kind, onDone, onClose }: AskProps) {
  const [otherToken, setOtherToken] = useState("");
  const right = neededRight(task.action) ?? (kind === "cancel" ? "write" : null);
  const options = { token: otherToken || undefined, minimal: true, timeoutMs: 40_000 };
  const path = `commands/${inPath(task.cmdId)}`;
  const act = async () => {
    if (kind === "cancel") return request(path, { ...options, method: "DELETE" }).then(onDone);
    const { cmdId } = await request<Task>(`${path}/retry`, { ...options, body: { waitMs: 0 } });
    navigate(["tasks", cmdId]);
  };
  const verb = kind === "cancel" ? t("Cancel the task", "取消任务") : t("Retry", "重试");
  return (
    <Confirm
      title={`${verb} · ${actionLabel(task.action, task.to)}`}
      verb={verb}
      onClose={onClose}
      onConfirm={() => act().catch((error: unknown) => Promise.reject(reworded(error)))}
    >
      <p>
        {kind === "cancel"
          ? t("What has already been sent is not undone.", "已下发的内容不会撤销。")
          : t(
              "It is sent again to the devices on which it has failed, and not to those whose outcome is unknown.",
              "只向失败的设备重新下发，结果未知的设备不会重发。",
            )}
      </p>
      {right && <TokenField right={right} value={otherToken} onInput={setOtherToken} />}
    </Confirm>
  );
}

function Outcome({ task, sending }: { task: Task; sending?: Sending }) {
  if (task.progress) return <BulkResults task={task} progress={task.progress} />;
  if (isGoing(task.state)) {
    const waiting =
      task.state === "queued"
        ? t("It is waiting for its turn, or for the device.", "正在排队，或等待设备上线。")
        : t("It is waiting for the device's answer.", "正在等待设备应答。");
    return (
      <Card>
        <Waiting>{waiting}</Waiting>
      </Card>
    );
  }
  const message = messageOf(task);
  return (
    <>
      {message && (
        <Notice tone={stateTone(task.state)}>
          <Prose text={message} />
        </Notice>
      )}
      <div class="columns" id="items">
        {[...task.items, ...(sending?.earlier ?? [])].map((it) => (
          <ItemCard key={it.item} item={it} />
        ))}
      </div>
    </>
  );
}

export function TaskScreen({ id }: { id: string }) {
  const { timezone } = useSite();
  const sending = useStore(sendings).find((it) => it.id === id);
  const [hasEnded, setHasEnded] = useState(false);
  const [asking, setAsking] = useState<AskProps["kind"] | null>(null);
  const poll = usePoll<Task>(`commands/${inPath(id)}`, hasEnded ? 0 : REFRESH_MS, {
    exact: true,
    minimal: true,
  });
  const task = poll.data;
  const isOver = task !== undefined && !isGoing(task.state);
  useEffect(() => void (isOver && setHasEnded(true)), [isOver]);

  const { action = "", to, deviceId } = task ?? sending?.command ?? {};
  const total = task?.progress?.total ?? sending?.command.expect;
  const back = task?.partOf
    ? { href: href(["tasks", task.partOf]), label: t("The whole command", "批量任务") }
    : { href: href(["tasks"]), label: t("Tasks", "任务") };
  const subtitle = (
    <span class="one-line">
      {deviceId && (
        <a href={href(["devices", deviceId])}>
          <Name>{deviceId}</Name>
        </a>
      )}
      {total !== undefined && counted(total, "device", "devices", "台设备")}
      {task && ` · ${dateTime(task.acceptedTs, timezone)}`}
    </span>
  );
  const canRetry =
    isOver &&
    (task.progress
      ? task.progress.succeeded + task.progress.unknown < task.progress.total
      : action === "read");
  // Both buttons are always there, so that neither ever takes the other's place.
  return (
    <Screen
      title={action ? actionLabel(action, to) : t("Task", "任务")}
      subtitle={subtitle}
      back={back}
    >
      <div class="card-head">
        <span id="task-state" role="status">
          {task && <State state={task.state} />}
        </span>
        <div class="row">
          <button
            id="cancel"
            type="button"
            disabled={!task || isOver}
            onClick={() => setAsking("cancel")}
          >
            {t("Cancel", "取消")}
          </button>
          <button
            id="retry"
            type="button"
            class="primary"
            disabled={!canRetry}
            onClick={() => task && (task.progress ? setAsking("retry") : retryRead(task, sending))}
          >
            {t("Retry", "重试")}
          </button>
        </div>
      </div>
      {task ? (
        <Outcome task={task} sending={sending} />
      ) : sending ? (
        <Unsent sending={sending} />
      ) : poll.error ? (
        <Problem error={reworded(poll.error)} />
      ) : (
        <Waiting />
      )}
      {task && asking && (
        <Ask task={task} kind={asking} onDone={poll.refresh} onClose={() => setAsking(null)} />
      )}
    </Screen>
  );
}
