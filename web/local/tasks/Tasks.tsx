import {
  actionLabel,
  Card,
  type Column,
  counted,
  type Filter,
  href,
  isGoing,
  Loaded,
  moment,
  Name,
  queryString,
  Screen,
  State,
  t,
  Table,
  usePoll,
  useRoute,
} from "../../shared";
import { useSite } from "../site";
import type { Task } from "../types";
import { Summary } from "./results";

const LISTED = 50;
const REFRESH_MS = 3000;

export function TaskList({ deviceId }: { deviceId?: string }) {
  const { timezone, nowTs } = useSite();
  const { path, query } = useRoute();
  const before = query.get("before");
  const poll = usePoll<{ commands: Task[]; more: boolean }>(
    `commands${queryString({ deviceId, before, limit: LISTED })}`,
    REFRESH_MS,
    { exact: true },
  );
  const whom = (it: Task) =>
    it.progress ? (
      counted(it.progress.total, "device", "devices", "台设备")
    ) : (
      <Name>{it.deviceId}</Name>
    );
  const summary = (it: Task, kind: string) => (
    <span class={`two-lines ${kind}`}>
      <Summary task={it} />
    </span>
  );
  const columns: Column<Task>[] = [
    {
      key: "task",
      title: t("Task", "任务"),
      cell: (it) => (
        <>
          <a class="one-line" href={href(["tasks", it.cmdId])}>
            {actionLabel(it.action, it.to)}
            {!deviceId && <> · {whom(it)}</>}
          </a>
          {summary(it, "note phone-only")}
        </>
      ),
    },
    {
      key: "outcome",
      title: t("Outcome", "结果"),
      optional: true,
      cell: (it) => summary(it, "note"),
    },
    {
      key: "state",
      title: t("State", "状态"),
      numeric: true,
      cell: (it) => (
        <>
          <State state={it.state} />
          <span class="note block">
            {moment(it.acceptedTs, timezone, nowTs).replace(/^\d{4}-/, "")}
          </span>
        </>
      ),
    },
  ];
  const kinds: Filter<Task> = {
    key: "state",
    label: t("All states", "全部状态"),
    choices: [
      ["going", t("Not ended", "未结束")],
      ["failed", t("Not done", "未成功")],
    ],
    matches: ({ state }, kind) =>
      kind === "going" ? isGoing(state) : !isGoing(state) && state !== "succeeded",
  };
  return (
    <Loaded poll={poll}>
      {({ commands, more }) => (
        <>
          <Table
            id="tasks"
            label={t("Tasks", "任务")}
            rows={commands}
            rowKey={(it) => it.cmdId}
            columns={columns}
            revision={before}
            filters={deviceId ? [] : [kinds]}
            search={
              deviceId ? undefined : (it) => `${it.deviceId ?? ""} ${actionLabel(it.action, it.to)}`
            }
            empty={t("No tasks yet.", "暂无任务。")}
          />
          {more && (
            <a href={href(path, { before: commands[commands.length - 1]?.cmdId })}>
              {t("Older tasks", "更早的任务")}
            </a>
          )}
        </>
      )}
    </Loaded>
  );
}

export const Tasks = () => (
  <Screen title={t("Tasks", "任务")}>
    <Card>
      <TaskList />
    </Card>
  </Screen>
);
