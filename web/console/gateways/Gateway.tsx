import {
  Amount,
  Badge,
  Card,
  Code,
  count,
  Empty,
  Facts,
  href,
  Loaded,
  Name,
  nameIn,
  Screen,
  State,
  t,
  Table,
  Tabs,
  type Words,
  zoneLabel,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { DeviceList } from "../devices/Devices";
import { EventList } from "../events/Events";
import { useQuery } from "../PagedTable";
import { Age, Current, Time, useSession, useTenant, zoneOf } from "../session";
import { Told } from "../Told";
import { adviceOn, ProblemBadge } from "./problems";
import type { Gateway as Overview, Listing, Update } from "./types";

const GAP_REASONS: Record<string, Words> = {
  journal_full: ["Its storage was full", "本地存储已满"],
  damaged: ["Its storage was damaged", "本地存储损坏"],
  rejected: ["Kafka rejected them", "被 Kafka 拒收"],
};

const UPDATE_STATES: Record<string, Words> = {
  receiving: ["receiving", "接收中"],
  trying: ["on trial", "试运行中"],
  kept: ["kept", "已生效"],
  rolled_back: ["rolled back", "已回退"],
  refused: ["refused", "已拒绝"],
};

function Remedy({ problem, gateway }: { problem: string; gateway: Overview }) {
  const { tenantId: tenant, gatewayId, heartbeat } = gateway;
  switch (problem) {
    case "missing":
      return gateway.unavailable < gateway.missing ? (
        <Code>{"metergate journal replay"}</Code>
      ) : null;
    case "config_refused":
      return <Told english={heartbeat?.configError} chinese={heartbeat?.configErrorZh} />;
    case "update_failed":
      return <Told english={heartbeat?.update?.detail} chinese={heartbeat?.update?.detailZh} />;
    case "dead_letters":
      return (
        <a href={href(["letters"], { tenant, gateway: gatewayId })}>{t("See why", "查看原因")}</a>
      );
    case "devices_offline":
      return (
        <a href={href(["gateways", gatewayId], { tenant, tab: "devices" })}>
          {t("See its devices", "查看设备")}
        </a>
      );
    default:
      return null;
  }
}

function updateFacts(update: Update | null | undefined): [string, string | null][] {
  if (!update) return [];
  const bundle = (number: number | null) => (number === null ? null : `#${number}`);
  return [
    [t("Last update", "最近更新"), `#${update.number} ${nameIn(UPDATE_STATES, update.state)}`],
    [t("Configuration from", "配置来自发布"), bundle(update.config)],
    [t("Program from", "程序来自发布"), bundle(update.binary)],
    [t("Changed on site", "现场改动"), update.drift ? t("Yes", "有") : null],
  ];
}

function Status({ gateway }: { gateway: Overview }) {
  const zone = zoneOf(useSession(), gateway);
  const { heartbeat, lastHeartbeatTs: heard, problems } = gateway;
  // One that is down may have gone on reading since its last heartbeat.
  const isBacklogKnown = gateway.state !== "down";
  const number = (it: number | null) => it !== null && <Amount value={count(it)} />;
  const unsynced = <Badge tone="doubtful">{t("Not synced", "未同步")}</Badge>;
  return (
    <Current>
      <Card title={t("Problems", "问题")} id="problems">
        {problems.map((problem) => (
          <div key={problem} class="finding">
            <div>
              <ProblemBadge problem={problem} />
            </div>
            <p>
              {adviceOn(problem, gateway)}
              <Remedy problem={problem} gateway={gateway} />
            </p>
          </div>
        ))}
        {!problems.length &&
          (gateway.state === "up" ? (
            <Empty icon="check">{t("Nothing is wrong.", "一切正常。")}</Empty>
          ) : (
            <Empty>
              {t(
                "The hub has had no heartbeat from it. Both need the same ",
                "平台没有收到过它的心跳。两端需要配置相同的 ",
              )}
              <Code>{"status_topic"}</Code>
            </Empty>
          ))}
      </Card>
      <Card title={t("Now", "当前状态")} id="facts">
        <Facts
          facts={[
            [t("State", "状态"), <State state={gateway.state} />],
            [
              t("Last heartbeat", "最近心跳"),
              heard === null ? t("Never", "从未收到") : <Age ts={heard} />,
            ],
            [t("Records waiting", "待上传记录"), isBacklogKnown && number(gateway.backlog)],
            [t("Stored up to record", "已入库至序号"), number(gateway.storedSeq)],
            [
              t("Clock", "时钟"),
              heartbeat && (heartbeat.clock === "synced" ? t("Synced", "已同步") : unsynced),
            ],
            [t("Time zone", "时区"), zoneLabel(zone)],
            [t("Version", "版本"), heartbeat?.version && <Name>{heartbeat.version}</Name>],
            [
              t("Configuration", "配置指纹"),
              heartbeat?.configHash && <Code>{heartbeat.configHash}</Code>,
            ],
            ...updateFacts(heartbeat?.update),
          ]}
        />
      </Card>
      <Losses gateway={gateway} />
    </Current>
  );
}

function Losses({ gateway }: { gateway: Overview }) {
  const rows = [
    ...gateway.missingRanges.map((it) => ({ ...it, reason: null, fromTs: null })),
    ...gateway.gaps,
  ];
  if (!rows.length) return null;
  const title = t("Records that the hub lacks", "平台缺少的记录");
  return (
    <Card title={title}>
      <Table
        id="losses"
        label={title}
        live
        rows={rows}
        rowKey={(it) => `${it.runId} ${it.fromSeq} ${it.reason}`}
        columns={[
          { key: "seqs", title: t("Records", "序号"), cell: (it) => `${it.fromSeq}–${it.toSeq}` },
          {
            key: "why",
            title: t("Why", "原因"),
            cell: ({ reason }) =>
              reason ? nameIn(GAP_REASONS, reason) : t("Lost after the gateway", "上传后丢失"),
          },
          {
            key: "from",
            title: t("From", "起始时间"),
            optional: true,
            cell: ({ fromTs }) => (fromTs ? <Time ts={fromTs} of={gateway} /> : "–"),
          },
          {
            key: "count",
            title: t("Count", "条数"),
            numeric: true,
            cell: (it) => count(it.toSeq - it.fromSeq + 1),
          },
        ]}
      />
    </Card>
  );
}

export function Gateway({ id }: { id: string }) {
  const tenant = useTenant();
  const tab = useQuery("tab");
  const poll = useAnswer<Listing>(pathOf("gateways", { tenantId: tenant, gatewayId: id }), 4000);
  const tabs = [
    ["", t("Status", "状态")],
    ["devices", t("Devices", "设备")],
    ["events", t("Its own events", "网关事件")],
  ].map(([key, label = ""]) => ({
    href: href(["gateways", id], { tenant, tab: key }),
    label,
    current: key === tab,
  }));
  const content = (gateway: Overview) =>
    tab === "devices" ? (
      <DeviceList tenantId={gateway.tenantId} gatewayId={id} />
    ) : tab === "events" ? (
      <EventList tenantId={gateway.tenantId} deviceId={id} />
    ) : (
      <Status gateway={gateway} />
    );
  return (
    <Screen
      title={id}
      named
      subtitle={<Name>{tenant}</Name>}
      back={{ href: href(["gateways"]), label: t("Fleet", "网关") }}
    >
      <Tabs label={t("About this gateway", "网关详情")} tabs={tabs} />
      <Loaded poll={poll}>
        {({ gateways: [gateway] }) =>
          gateway ? (
            content(gateway)
          ) : (
            <Empty>{t("There is no such gateway.", "没有这台网关。")}</Empty>
          )
        }
      </Loaded>
    </Screen>
  );
}
