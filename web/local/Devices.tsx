import { useMemo, useState } from "preact/hooks";
import {
  age,
  Card,
  type Column,
  type Filter,
  href,
  list,
  Loaded,
  Name,
  Screen,
  stateLabel,
  t,
  Table,
  usePoll,
  useRoute,
} from "../shared";
import { DeviceLink, DeviceState, QuantityValue, stateOf, useSite } from "./site";
import { BulkDialog } from "./tasks/BulkDialog";
import type { Listed } from "./types";

const STATES = ["offline", "troubled", "unknown", "online"];
const LEAST_REFRESH_MS = 3000;
/** A large site is asked less often, to spare a small gateway. */
const REFRESH_MS_A_DEVICE = 3;

const byId = new Intl.Collator("zh", { numeric: true });

const label = (state: string) => (state === "troubled" ? t("Warning", "异常") : stateLabel(state));

export function Devices() {
  const site = useSite();
  const { query } = useRoute();
  const total = Object.values(site.counts).reduce((sum, it) => sum + it);
  const everyMs = Math.max(LEAST_REFRESH_MS, total * REFRESH_MS_A_DEVICE);
  const poll = usePoll<{ devices: Listed[] }>("devices", everyMs, {
    exact: true,
    timeoutMs: 30_000,
  });
  const devices = useMemo(
    () => [...(poll.data?.devices ?? [])].sort((a, b) => byId.compare(a.id, b.id)),
    [poll.data],
  );
  const [chosen, setChosen] = useState<readonly Listed[] | null>(null);

  const columns: Column<Listed>[] = [
    {
      key: "name",
      title: t("Device", "设备"),
      sort: (it) => it.name ?? it.id,
      cell: (it) => (
        <>
          <span class="one-line">
            <DeviceLink id={it.id} name={it.name} />
          </span>
          <span class="note one-line phone-only">
            {it.lastError ?? <Name>{it.name ? it.id : it.link}</Name>}
          </span>
          <span class="note one-line optional">
            <Name>{it.name && it.id}</Name>
          </span>
        </>
      ),
    },
    {
      key: "state",
      title: t("State", "状态"),
      sort: (it) => STATES.indexOf(stateOf(it)),
      cell: (it) => (
        <>
          <DeviceState device={it} />
          <span class={`reading phone-only ${it.state === "offline" ? "old" : ""}`}>
            {it.main && <QuantityValue of={it.main} />}
          </span>
        </>
      ),
    },
    {
      key: "why",
      title: t("Last heard", "最近通信"),
      optional: true,
      sort: (it) => it.lastSeenTs ?? 0,
      cell: (it) => (
        <>
          <span class="one-line">
            {it.lastSeenTs ? age(it.lastSeenTs, site.nowTs) : t("Not yet", "尚未通信")}
          </span>
          <span class="note one-line">{it.lastError}</span>
        </>
      ),
    },
    {
      key: "link",
      title: t("Line and groups", "链路和分组"),
      optional: true,
      sort: (it) => it.link,
      cell: (it) => (
        <>
          <span class="one-line">
            <Name>{it.link}</Name>
          </span>
          <span class="note one-line">
            <Name>{list(it.groups ?? [])}</Name>
          </span>
        </>
      ),
    },
    {
      key: "value",
      title: t("Reading", "示数"),
      numeric: true,
      optional: true,
      sort: ({ main }) => main && Number(main.value),
      cell: ({ main, state }) =>
        main && (
          <span class={state === "offline" ? "old" : undefined}>
            <QuantityValue of={{ ...main, multiplied: undefined }} />
            <span class="note block">
              {main.multiplied === false && t("not multiplied, ", "未乘变比，")}
              {age(main.sourceTs, site.nowTs)}
            </span>
          </span>
        ),
    },
  ];
  const named = (names: string[]) => names.map((it) => [it, it] as const);
  const filters: Filter<Listed>[] = [
    {
      key: "state",
      label: t("State", "状态"),
      choices: STATES.map((it) => [it, label(it)]),
      matches: (it, state) => stateOf(it) === state,
    },
    {
      key: "group",
      label: t("Group", "分组"),
      named: true,
      choices: named(Object.keys(site.groups)),
      matches: (it, group) => it.groups?.includes(group) ?? false,
    },
    {
      key: "link",
      label: t("Line", "链路"),
      named: true,
      choices: named(site.linkIds),
      matches: (it, link) => it.link === link,
    },
  ];
  const search = (it: Listed) =>
    [it.id, it.name, it.link, it.groups?.join(" "), stateOf(it), label(stateOf(it))].join(" ");
  const bulk = (listed: readonly Listed[]) => (
    <button id="bulk" type="button" disabled={!listed.length} onClick={() => setChosen(listed)}>
      {t("Command for these…", "批量操作…")}
    </button>
  );
  const empty = (
    <p>
      {t("No device is configured. ", "尚未配置设备。")}
      <a href={href(["tools", "scan"])}>{t("Find some", "去搜索设备")}</a>
    </p>
  );
  const isNarrowed = ["q", "state", "link"].some((key) => query.get(key));
  return (
    <Screen title={t("Devices", "设备")}>
      <Card>
        <Loaded poll={poll}>
          {() => (
            <Table
              id="devices"
              label={t("Devices", "设备")}
              rows={devices}
              rowKey={(it) => it.id}
              columns={columns}
              filters={filters}
              search={search}
              sort="state"
              actions={bulk}
              empty={empty}
            />
          )}
        </Loaded>
      </Card>
      {chosen && (
        <BulkDialog
          listed={chosen}
          group={isNarrowed ? undefined : query.get("group")}
          onClose={() => setChosen(null)}
        />
      )}
    </Screen>
  );
}
