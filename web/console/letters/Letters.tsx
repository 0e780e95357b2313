import { useState } from "preact/hooks";
import {
  Badge,
  Card,
  Code,
  count,
  Dialog,
  Facts,
  href,
  list,
  Name,
  nameIn,
  Notice,
  Problem,
  type Query,
  request,
  say,
  Screen,
  t,
  useAction,
} from "../../shared";
import { type Page, pathOf, useAnswer } from "../answer";
import { Filter, type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import { TenantSelect, Time, useSession, useTenant } from "../session";
import { adviceOn, REASONS } from "./reasons";

interface Letter {
  id: string;
  reason: string;
  message: string;
  ts: number;
  tenantId?: string;
  gatewayId?: string;
  deviceId?: string;
  payload?: string;
  payloadHex?: string;
}

interface Replayed {
  letters: number;
  written: number;
  stillRefused: Record<string, number>;
}

const REPLAY_MS = 600_000;
const MAX_SHOWN_CHARS = 4000;

const Reason = ({ reason }: { reason: string }) => (
  <Badge tone="doubtful">{nameIn(REASONS, reason)}</Badge>
);

function Report({ replayed: { letters, written, stillRefused } }: { replayed: Replayed }) {
  const refused = Object.entries(stillRefused).map(
    ([reason, it]) => `${nameIn(REASONS, reason)} ${count(it)}`,
  );
  return (
    <Notice tone={refused.length ? "doubtful" : "good"}>
      <span role="status">
        {t(
          `Letters tried: ${count(letters)}. Values and events stored: ${count(written)}.`,
          `已重放 ${count(letters)} 条死信，入库 ${count(written)} 条数据。`,
        )}
        {refused.length > 0 && t(` Not stored: ${list(refused)}.`, `未能入库：${list(refused)}。`)}
      </span>
    </Notice>
  );
}

interface ReplayProps {
  /** Without it, all that `query` chooses. */
  letter?: Letter;
  query: Query;
  onClose: () => void;
  onReplayed: () => void;
}

function Replay({ letter, query, onClose, onReplayed }: ReplayProps) {
  const { replays, readOnly } = useSession();
  const action = useAction(async () => {
    const path = pathOf("dead-letters/replay", { ...query, id: letter?.id });
    const replayed = await request<Replayed>(path, { method: "POST", timeoutMs: REPLAY_MS });
    onReplayed();
    return replayed;
  });
  const title = letter
    ? nameIn(REASONS, letter.reason)
    : t("Replay the listed letters", "重放所列死信");
  const name = (it?: string) => it && <Name>{it}</Name>;
  return (
    <Dialog title={title} onClose={onClose}>
      <div class="stack">
        {letter ? (
          <>
            <p>{adviceOn(letter.reason)}</p>
            <Facts
              facts={[
                [t("Time", "时间"), <Time ts={letter.ts} of={letter} />],
                [t("Tenant", "租户"), name(letter.tenantId)],
                [t("Gateway", "网关"), name(letter.gatewayId)],
                [t("Device", "设备"), name(letter.deviceId)],
              ]}
            />
            <details>
              <summary>{t("The letter as it was written", "死信原文")}</summary>
              <pre>
                <Code>
                  {`${letter.message}\n\n${(letter.payload ?? letter.payloadHex ?? "").slice(0, MAX_SHOWN_CHARS)}`}
                </Code>
              </pre>
            </details>
          </>
        ) : (
          <p>
            {t(
              "The letters on all pages of this list are checked against the catalog as it is now. Those that pass are stored and closed, and the others stay.",
              "列表中所有页的死信都将按当前的设备目录重新校验。通过的入库并关闭，其余的保留。",
            )}
          </p>
        )}
        <div class="row end">
          <button type="button" id="close" onClick={onClose}>
            {t("Close", "关闭")}
          </button>
          <button
            type="button"
            class="primary"
            disabled={!replays || readOnly || action.busy}
            onClick={() => void action.run()}
          >
            {t("Replay", "重放")}
          </button>
        </div>
        {readOnly && <p class="note">{t("This token may only read.", "此令牌只有查看权限。")}</p>}
        {!replays && (
          <p class="note">
            {t(
              "Replay is off. The hub's configuration needs ",
              "重放未开启，需要在平台配置中设置 ",
            )}
            <Code>{"replay_enabled = true"}</Code>
          </p>
        )}
        {action.result && <Report replayed={action.result} />}
        <Problem error={action.error} />
      </div>
    </Dialog>
  );
}

export function Letters() {
  const tenantId = useTenant();
  const query = { tenantId, gatewayId: useQuery("gateway"), reason: useQuery("reason") };
  const path = pathOf("dead-letters", { ...query, cursor: useQuery("cursor"), limit: 50 });
  const poll = useAnswer<Page & { letters: Letter[] }>(path, 30_000);
  const [opened, setOpened] = useState<{ letter?: Letter } | null>(null);
  // After a replay, the list is laid out anew with the first answer that is newer than this one.
  const [before, setBefore] = useState<unknown>(null);
  const onReplayed = () => (setBefore(poll.data), poll.refresh());

  const columns: PagedColumn<Letter>[] = [
    {
      key: "time",
      title: t("Time", "时间"),
      share: 18,
      optional: true,
      cell: (it) => <Time ts={it.ts} of={it} />,
    },
    {
      key: "reason",
      title: t("Reason", "原因"),
      share: 48,
      cell: (it) => (
        <>
          <Reason reason={it.reason} />
          <div class="note optional">{adviceOn(it.reason)}</div>
          <div class="note one-line phone-only">
            <Name>{it.deviceId ?? "–"}</Name>
          </div>
        </>
      ),
    },
    {
      key: "from",
      title: t("From", "来源"),
      share: 22,
      optional: true,
      cell: (it) => (
        <>
          <Name>{it.deviceId ?? "–"}</Name>
          <span class="note block">
            <Name>{[it.tenantId, it.gatewayId].filter(Boolean).join(" / ")}</Name>
          </span>
        </>
      ),
    },
    {
      key: "open",
      title: t("Letter", "死信"),
      share: 14,
      numeric: true,
      cell: (letter) => (
        <button type="button" class="small" onClick={() => setOpened({ letter })}>
          {t("Open", "查看")}
        </button>
      ),
    },
  ];
  const actions = (
    <>
      <TenantSelect />
      <button
        id="replay"
        type="button"
        class="primary"
        disabled={!poll.data?.letters.length}
        onClick={() => setOpened({})}
      >
        {t("Replay all", "全部重放")}
      </button>
    </>
  );
  return (
    <Screen
      title={t("Dead letters", "死信")}
      subtitle={t("Records that the hub could not store", "平台未能入库的记录")}
      actions={actions}
    >
      <Card>
        <PagedTable
          id="letters"
          label={t("Dead letters", "死信")}
          poll={before && before === poll.data ? { ...poll, data: undefined } : poll}
          view={path}
          rows={(it) => it.letters}
          next={(it) => it.next}
          rowKey={(it) => it.id}
          columns={columns}
          toolbar={
            <>
              <Filter
                name="reason"
                label={t("All reasons", "全部原因")}
                choices={Object.entries(REASONS)
                  .filter(([key]) => key !== "expired")
                  .map(([key, words]) => [key, say(words)])}
              />
              {query.gatewayId && (
                <a
                  class="button"
                  href={href(["letters"], { tenant: tenantId, reason: query.reason })}
                >
                  <Name>{query.gatewayId}</Name>&nbsp;×
                </a>
              )}
            </>
          }
          summary={() => t("Oldest first", "最早的在前")}
          empty={
            query.reason || query.gatewayId
              ? t("No letter matches.", "没有匹配的死信。")
              : t("There are no dead letters.", "没有死信。")
          }
        />
      </Card>
      {opened && (
        <Replay {...opened} query={query} onClose={() => setOpened(null)} onReplayed={onReplayed} />
      )}
    </Screen>
  );
}
