import { useEffect, useState } from "preact/hooks";
import {
  Card,
  Code,
  Confirm,
  count,
  counted,
  Facts,
  href,
  isGoing,
  list,
  Loaded,
  Name,
  navigate,
  Notice,
  Progress,
  request,
  Screen,
  State,
  stateLabel,
  t,
  Table,
  Waiting,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { DeviceLink, useDevices } from "../links";
import { Time, useSession, useTenant } from "../session";
import { titleOf } from "./Commands";
import { FirstReason, Outcome, Value } from "./Outcome";
import { inReadersWords } from "./reasons";
import type { Answer } from "./types";

/** The hub waits 30 s for a gateway to answer a cancellation. */
const CANCEL_MS = 40_000;
const MAX_NAMED = 10;
const UNDONE = ["failed", "expired", "cancelled"];

function Results({ results, tenantId }: { results: Answer[]; tenantId: string }) {
  const deviceOf = useDevices(results, tenantId);
  const states = Array.from(new Set(results.map((it) => it.state)));
  const firstValue = (it: Answer) => {
    const [point, value] = Object.entries(it.items?.[0]?.values ?? {})[0] ?? [];
    const unit = deviceOf(it)?.points.find(({ name }) => name === point)?.unit;
    return point && value !== undefined && <Value point={point} value={value} unit={unit} />;
  };
  return (
    <Table
      id="results"
      label={t("Results", "结果")}
      rows={results}
      rowKey={(it) => it.deviceId ?? ""}
      search={(it) => `${it.deviceId} ${deviceOf(it)?.name ?? ""}`}
      filters={[
        {
          key: "state",
          label: t("All results", "全部结果"),
          choices: states.map((it) => [it, stateLabel(it)]),
          matches: (it, state) => it.state === state,
        },
      ]}
      columns={[
        {
          key: "device",
          title: t("Device", "设备"),
          cell: (it) => (
            <DeviceLink of={{ tenantId, deviceId: it.deviceId }} name={deviceOf(it)?.name} />
          ),
        },
        {
          key: "state",
          title: t("Result, before CT and PT", "结果（未乘倍率）"),
          cell: (it) => (
            <>
              <State state={it.state} />
              <div class="note two-lines short">
                {it.state === "succeeded" ? firstValue(it) : <FirstReason of={it} />}
              </div>
            </>
          ),
        },
      ]}
    />
  );
}

function Known({ answer, tenantId }: { answer: Answer; tenantId: string }) {
  const { progress, acceptedTs, finishedTs, state } = answer;
  const device = useDevices([answer], tenantId)(answer);
  const time = (ts?: number) => (ts ? <Time ts={ts} of={device ?? answer} /> : "–");
  const done =
    progress &&
    t(
      `${count(progress.succeeded)} of ${count(progress.total)} done`,
      `成功 ${progress.succeeded} / ${progress.total}`,
    );
  return (
    <>
      <Card id="facts">
        <Facts
          facts={[
            [t("State", "状态"), <State state={state} />],
            [
              t("Device", "设备"),
              done ??
                (device ? (
                  <DeviceLink of={device} name={device.name} />
                ) : (
                  <Name>{answer.deviceId ?? "–"}</Name>
                )),
            ],
            [t("Accepted", "受理时间"), time(acceptedTs)],
            [t("Ended", "结束时间"), time(finishedTs)],
            [t("Id", "命令编号"), <Code>{answer.cmdId}</Code>],
          ]}
        />
        {progress && (
          <Progress label={t("Progress", "进度")} done={progress.ended} total={progress.total} />
        )}
      </Card>
      <Card title={t("Result", "结果")} id="outcome">
        {answer.error && (
          <Notice tone={state === "unknown" ? "doubtful" : "bad"}>
            <FirstReason of={answer} />
          </Notice>
        )}
        {answer.results ? (
          <Results results={answer.results} tenantId={tenantId} />
        ) : isGoing(state) ? (
          <Waiting>
            {t(
              "Waiting for the gateway. You can leave this screen.",
              "正在等待网关回复，可以先离开此页面。",
            )}
          </Waiting>
        ) : (
          <Outcome answer={answer} device={device} />
        )}
      </Card>
    </>
  );
}

export function Command({ id }: { id: string }) {
  const { readOnly } = useSession();
  const tenantId = useTenant();
  const [asking, setAsking] = useState<"cancel" | "retry" | null>(null);
  const [everyMs, setEveryMs] = useState(1000);
  const pathTo = (suffix = "") =>
    pathOf(`commands/${encodeURIComponent(id)}${suffix}`, { tenantId });
  // A result that comes late can still replace `no_result`.
  const poll = useAnswer<Answer>(pathTo(), everyMs, { timeoutMs: 15_000 });
  const answer = poll.data;
  const isOpen = answer !== undefined && isGoing(answer.state);
  const pace = answer && !isOpen ? 15_000 : 1000 + (answer?.progress?.total ?? 0);
  useEffect(() => setEveryMs(pace), [pace]);
  const undone =
    answer?.results?.filter((it) => UNDONE.includes(it.state) && it.error !== "superseded") ?? [];
  const title = answer ? titleOf(answer) : t("Command", "命令");

  const cancel = () =>
    request(pathTo(), { method: "DELETE", timeoutMs: CANCEL_MS }).then(
      poll.refresh,
      inReadersWords,
    );
  const retry = () =>
    request<Answer>(pathTo("/retry"), { body: { waitMs: 0 }, timeoutMs: CANCEL_MS }).then(
      (it) => navigate(["commands", it.cmdId], { tenant: tenantId }),
      inReadersWords,
    );
  const mayRetry = answer?.results && (!readOnly || answer.action === "read");
  const actions = (
    <>
      {mayRetry && (
        <button
          id="retry"
          type="button"
          disabled={isOpen || !undone.length}
          onClick={() => setAsking("retry")}
        >
          {t("Retry the failed", "重试失败项")}
        </button>
      )}
      {answer && !readOnly && (
        <button
          id="cancel"
          type="button"
          class="risky"
          disabled={!isOpen}
          onClick={() => setAsking("cancel")}
        >
          {t("Cancel it", "取消命令")}
        </button>
      )}
    </>
  );
  return (
    <Screen
      title={title}
      back={{ href: href(["commands"]), label: t("Commands", "命令") }}
      actions={actions}
    >
      <Loaded poll={poll}>
        {(it) => <Known answer={it} tenantId={it.tenantId ?? tenantId} />}
      </Loaded>
      {asking === "cancel" && (
        <Confirm
          title={t("Cancel this command?", "取消这条命令？")}
          verb={t("Cancel it", "确认取消")}
          dangerous
          onConfirm={cancel}
          onClose={() => setAsking(null)}
        >
          <p>
            {t("A change that has begun is finished all the same.", "已经开始执行的操作仍会完成。")}
          </p>
        </Confirm>
      )}
      {asking === "retry" && (
        <Confirm
          title={title}
          verb={t("Retry", "重试")}
          onConfirm={retry}
          onClose={() => setAsking(null)}
        >
          <p>
            {t(
              "It is sent again where it has failed. Devices whose outcome is unknown are left out.",
              "只向失败的设备重新下发，结果未知的设备不会重发。",
            )}
          </p>
          <Notice tone="doubtful">
            <Name>{list(undone.slice(0, MAX_NAMED).map((it) => it.deviceId ?? ""))}</Name>
            {undone.length > MAX_NAMED &&
              ` … ${counted(undone.length, "device", "devices", "台设备")}`}
          </Notice>
        </Confirm>
      )}
    </Screen>
  );
}
