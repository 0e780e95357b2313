import {
  Card,
  type Column,
  count,
  href,
  isGoing,
  Loaded,
  Name,
  Progress,
  queryString,
  setQuery,
  Stat,
  State,
  t,
  Table,
  usePoll,
  useRoute,
} from "../../shared";
import { inPath } from "../site";
import type { Task } from "../types";
import { Summary } from "./results";

const LISTED = 50;
const REFRESH_MS = 2000;

export function BulkResults({
  task,
  progress,
}: {
  task: Task;
  progress: NonNullable<Task["progress"]>;
}) {
  const { query } = useRoute();
  const offset = Math.max(0, Math.floor(Number(query.get("offset"))) || 0);
  const unsuccessful = query.get("unsuccessful") && "true";
  const path = `commands/${inPath(task.cmdId)}/results${queryString({ offset, unsuccessful, limit: LISTED })}`;
  const poll = usePoll<{ results: Task[]; more: boolean }>(
    path,
    isGoing(task.state) ? REFRESH_MS : 0,
    { exact: true },
  );
  const { total, ended, succeeded, unknown } = progress;
  const failed = ended - succeeded - unknown;
  const summary = (it: Task, kind = "") => (
    <span class={`note two-lines ${kind}`}>
      <Summary task={it} />
    </span>
  );
  const columns: Column<Task>[] = [
    {
      key: "task",
      title: t("Device", "设备"),
      cell: (it) => (
        <>
          <a
            class="one-line"
            href={href(
              it.state === "queued" ? ["devices", it.deviceId ?? ""] : ["tasks", it.cmdId],
            )}
          >
            <Name>{it.deviceId}</Name>
          </a>
          {summary(it, "phone-only")}
        </>
      ),
    },
    { key: "outcome", title: t("Outcome", "结果"), optional: true, cell: (it) => summary(it) },
    {
      key: "state",
      title: t("State", "状态"),
      numeric: true,
      cell: (it) => <State state={it.state} />,
    },
  ];
  const turn = (by: number, label: string, disabled: boolean) => (
    <button
      type="button"
      class="small"
      disabled={disabled}
      onClick={() => setQuery({ offset: Math.max(0, offset + by) })}
    >
      {label}
    </button>
  );
  return (
    <>
      <div class="stats" id="progress">
        <Stat
          label={t("Done", "成功")}
          value={count(succeeded)}
          tone={succeeded ? "good" : "neutral"}
          note={t(`of ${count(total)}`, `共 ${count(total)} 台`)}
        />
        <Stat
          label={t("Not done", "未成功")}
          value={count(failed)}
          tone={failed ? "bad" : "neutral"}
        />
        <Stat
          label={t("Unknown", "结果未知")}
          value={count(unknown)}
          tone={unknown ? "doubtful" : "neutral"}
          note={unknown > 0 && t("Read them back", "请抄读核对")}
        />
        <Stat label={t("Waiting", "等待中")} value={count(total - ended)} />
      </div>
      <Card>
        <Progress label={t("Progress", "进度")} done={ended} total={total} />
        <div class="card-head">
          <label class="check">
            <input
              id="unsuccessful"
              type="checkbox"
              checked={Boolean(unsuccessful)}
              onChange={() => setQuery({ unsuccessful: unsuccessful ? null : 1, offset: null })}
            />
            {t("Only those not done", "只看未成功的")}
          </label>
          {total > LISTED && (
            <div class="row">
              {turn(-LISTED, t("Previous", "上一页"), !offset)}
              {turn(LISTED, t("Next", "下一页"), !poll.data?.more)}
            </div>
          )}
        </div>
        <Loaded poll={poll}>
          {({ results }) => (
            <Table
              id="results"
              label={t("Results", "结果")}
              rows={results}
              rowKey={(it) => it.cmdId}
              columns={columns}
              live={!unsuccessful}
              revision={isGoing(task.state)}
              empty={t("None.", "没有。")}
            />
          )}
        </Loaded>
      </Card>
    </>
  );
}
