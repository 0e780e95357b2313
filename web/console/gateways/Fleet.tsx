import {
  Amount,
  Card,
  count,
  counted,
  href,
  list,
  Name,
  say,
  Screen,
  Stat,
  State,
  t,
  type Tone,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { GatewayLink } from "../links";
import { Filter, type PagedColumn, PagedTable, SearchBox, useQuery } from "../PagedTable";
import { Age, Current, TenantSelect, useTenant } from "../session";
import { ProblemBadge, PROBLEMS, summaryOf } from "./problems";
import type { Gateway, Listing } from "./types";

function Tiles({ tenant, counts }: { tenant: string; counts?: Listing["counts"] }) {
  const tile = (problem: string, label: string, note: string, tone: Tone) => {
    const number = counts && (counts.problems[problem] ?? 0);
    return (
      <Stat
        id={`count-${problem}`}
        label={label}
        value={number === undefined ? "–" : count(number)}
        note={note}
        tone={number ? tone : "neutral"}
        href={href(["gateways"], { tenant, problem })}
      />
    );
  };
  const devices = counts?.devices;
  const all = devices && count(devices.online + devices.offline + devices.unknown);
  return (
    <div class="stats six">
      <Stat
        id="count-up"
        label={t("Gateways up", "在线网关")}
        value={counts ? count(counts.up) : "–"}
        note={counts && t(`of ${count(counts.total)}`, `共 ${count(counts.total)} 台`)}
        tone={counts?.total && counts.up === counts.total ? "good" : "neutral"}
        href={href(["gateways"], { tenant })}
      />
      {tile("down", t("Down", "中断"), t("no heartbeat", "收不到心跳"), "bad")}
      {tile("behind", t("Behind", "数据积压"), t("with a backlog", "有记录待上传"), "doubtful")}
      {tile(
        "missing",
        t("Missing records", "记录缺失"),
        t("lost on the way", "传输途中丢失"),
        "bad",
      )}
      {tile(
        "config_refused",
        t("Config refused", "配置被拒"),
        t("with a fault", "沿用上一份配置"),
        "bad",
      )}
      <Stat
        id="count-devices"
        label={t("Devices offline", "离线设备")}
        value={devices ? count(devices.offline) : "–"}
        note={all && t(`of ${all}`, `共 ${all} 台`)}
        tone={devices?.offline ? "doubtful" : "neutral"}
        href={href(["gateways"], { tenant, problem: "devices_offline" })}
      />
    </div>
  );
}

function Online({ gateway }: { gateway: Gateway }) {
  const { online = 0, offline = 0, unknown = 0 } = gateway.heartbeat?.devices ?? {};
  if (gateway.state !== "up") return <>–</>;
  return <Amount value={`${count(online)} / ${count(online + offline + unknown)}`} />;
}

const columns = (): PagedColumn<Gateway>[] => [
  {
    key: "gateway",
    title: t("Gateway", "网关"),
    share: 28,
    cell: (it) => (
      <>
        <div class="one-line">
          <GatewayLink of={it} />
        </div>
        <div class="note one-line">
          <Name>{it.tenantId}</Name>
        </div>
      </>
    ),
  },
  {
    key: "state",
    title: t("State", "状态"),
    share: 34,
    cell: (it) => (
      <>
        <div class="badge-line">
          {it.problems[0] ? <ProblemBadge problem={it.problems[0]} /> : <State state={it.state} />}
        </div>
        <div class="note one-line">
          {list(it.problems.map((one) => summaryOf(one, it))) ||
            (it.state === "up"
              ? t("No problems", "没有问题")
              : t("No heartbeat yet", "尚未收到心跳"))}
        </div>
      </>
    ),
  },
  {
    key: "devices",
    title: t("Devices online", "在线设备"),
    share: 13,
    numeric: true,
    optional: true,
    cell: (it) => <Online gateway={it} />,
  },
  {
    key: "version",
    title: t("Version", "版本"),
    share: 10,
    numeric: true,
    optional: true,
    cell: (it) => <Name>{it.heartbeat?.version ?? "–"}</Name>,
  },
  {
    key: "heard",
    title: t("Last heartbeat", "最近心跳"),
    share: 15,
    numeric: true,
    optional: true,
    cell: (it) => (it.lastHeartbeatTs === null ? "–" : <Age ts={it.lastHeartbeatTs} />),
  },
];

function verdictOn({ total, up, withProblems }: Listing["counts"]): string {
  if (withProblems)
    return counted(withProblems, "needs attention", "need attention", "台网关需要处理");
  if (up < total)
    return counted(total - up, "has no heartbeat", "have no heartbeat", "台网关尚无心跳");
  return t("All is well", "一切正常");
}

export function Fleet() {
  const tenantId = useTenant();
  const chosen = {
    search: useQuery("q"),
    problem: useQuery("problem"),
    cursor: useQuery("cursor"),
  };
  const path = pathOf("gateways", { tenantId, ...chosen, order: "worst", limit: 50 });
  const poll = useAnswer<Listing>(path, 4000);
  const counts = poll.data?.counts;
  const problems = Object.entries(PROBLEMS).map(([key, words]) => [key, say(words)] as const);
  return (
    <Screen
      title={t("Fleet", "网关")}
      subtitle={<div class="one-line figure">{counts && verdictOn(counts)}</div>}
      actions={<TenantSelect />}
    >
      <Current>
        <Tiles tenant={tenantId} counts={counts} />
        <Card>
          <PagedTable
            id="gateways"
            label={t("Gateways", "网关")}
            poll={poll}
            view={path}
            rows={(it) => it.gateways}
            next={(it) => it.next}
            rowKey={(it) => `${it.tenantId}:${it.gatewayId}`}
            columns={columns()}
            toolbar={
              <>
                <SearchBox label={t("Search gateways", "搜索网关")} />
                <Filter
                  name="problem"
                  label={t("All gateways", "全部网关")}
                  choices={[["any", t("Any problem", "有问题的")], ...problems]}
                />
              </>
            }
            summary={(it) =>
              it.gapsComplete
                ? counted(it.matching, "gateway", "gateways", "台网关")
                : t("Counts may be old", "统计可能滞后")
            }
            empty={
              counts?.total
                ? t("No gateway matches.", "没有匹配的网关。")
                : t(
                    "There are no gateways yet. Add one to the hub's catalog.",
                    "还没有网关。请在平台的设备目录中添加。",
                  )
            }
          />
        </Card>
      </Current>
    </Screen>
  );
}
