import { useState } from "preact/hooks";
import {
  Card,
  Code,
  Empty,
  Facts,
  type Figure,
  href,
  isStandardPoint,
  list,
  Loaded,
  Name,
  pointLabel,
  PointName,
  Screen,
  t,
  Table,
  Tabs,
  zoneLabel,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { CommandList } from "../commands/Commands";
import { SendToDevice } from "../commands/Send";
import { DeviceUsage } from "../consumption/DeviceUsage";
import { EventList } from "../events/Events";
import { deviceHref, DeviceLink, GatewayLink } from "../links";
import { useQuery } from "../PagedTable";
import { Age, Current, Time, useSession, useTenant, zoneOf } from "../session";
import { History } from "./History";
import type { Device as Described, Live, LivePoint, Meter } from "./types";
import {
  byImportance,
  isHistory,
  isRegister,
  LiveValue,
  pointsOf,
  Presence,
  ratioNote,
} from "./values";

const TILES = 4;

function Tile({ device, name, point }: { device: Described; name: string; point?: LivePoint }) {
  const note = point && ratioNote(point);
  return (
    <div class="stat neutral" data-point={name}>
      <span class="note">{isStandardPoint(name) ? pointLabel(name) : <Name>{name}</Name>}</span>
      <b>{point ? <LiveValue of={point} device={device} /> : "–"}</b>
      <span class="note">
        {point && <Age ts={point.sourceTs} />}
        {note && ` · ${note}`}
      </span>
    </div>
  );
}

function Values({ device, points }: { device: Described; points: LivePoint[] }) {
  // A model that several kinds of device share names points that this one may lack.
  const listed = byImportance(device.points, (it) => it.name).map((it) => it.name);
  const names = Array.from(new Set([...points.map((it) => it.point), ...listed]));
  const tiles = names.slice(
    0,
    Math.min(TILES, points.filter((it) => !isHistory(it.point)).length || TILES),
  );
  const title = t("All live values", "全部实时值");
  return (
    <>
      <Current>
        <div class="stats values">
          {tiles.map((name) => (
            <Tile
              key={name}
              device={device}
              name={name}
              point={points.find((it) => it.point === name)}
            />
          ))}
        </div>
      </Current>
      <History device={device} names={names} />
      <Current>
        <Card title={title}>
          <Table
            id="values"
            label={title}
            live
            prefix="v"
            rows={points}
            rowKey={(it) => it.point}
            empty={t(
              "No value has come since the hub started.",
              "平台服务启动以来，还没有收到它的数据。",
            )}
            columns={[
              {
                key: "point",
                title: t("Point", "点位"),
                cell: (it) => <PointName name={it.point} />,
              },
              {
                key: "value",
                title: t("Value", "数值"),
                numeric: true,
                cell: (it) => (
                  <>
                    <LiveValue of={it} device={device} />
                    <span class="note block">{ratioNote(it)}</span>
                  </>
                ),
              },
              {
                key: "raw",
                title: t("Meter's value × ratio", "表计值 × 倍率"),
                numeric: true,
                optional: true,
                cell: (it) =>
                  it.ratio &&
                  !isRegister(it.point) && (
                    <span class="note figure">{`${it.value} × ${it.ratio}`}</span>
                  ),
              },
              {
                key: "age",
                title: t("Read", "采集时间"),
                numeric: true,
                cell: (it) => <Age ts={it.sourceTs} />,
              },
            ]}
          />
        </Card>
      </Current>
    </>
  );
}

const noted = (reading: Meter["opening"]): string =>
  typeof reading === "object"
    ? list(Object.values<Figure>(reading).map(String))
    : `${reading ?? "–"}`;

function Details({ device }: { device: Described }) {
  const { tenantId, parent, protocol, groups } = device;
  const title = t("Meters", "表计履历");
  return (
    <>
      <Card title={t("Device", "设备")}>
        <Facts
          facts={[
            [t("Id", "编号"), <Name>{device.deviceId}</Name>],
            [t("Tenant", "租户"), <Name>{tenantId}</Name>],
            [t("Gateway", "网关"), <GatewayLink of={device} />],
            [t("Groups", "分组"), groups.length > 0 && <Name>{list(groups)}</Name>],
            [
              t("Main meter", "上级总表"),
              parent && <DeviceLink of={{ tenantId, deviceId: parent }} />,
            ],
            [t("Protocol", "协议"), protocol && <Code>{protocol}</Code>],
            [t("Time zone", "时区"), zoneLabel(zoneOf(useSession(), device))],
          ]}
        />
      </Card>
      <Card title={title}>
        <Table
          id="meters"
          label={title}
          live
          rows={[...device.meters].reverse()}
          rowKey={(it) => `${it.fromTs}`}
          empty={t("Its gateway names no meter.", "网关没有提供表计信息。")}
          columns={[
            {
              key: "number",
              title: t("Number", "表号"),
              cell: (it) => (
                <span class="nowrap">
                  <Name>{it.number ?? "–"}</Name>
                </span>
              ),
            },
            {
              key: "from",
              title: t("Since", "启用时间"),
              cell: ({ fromTs }) => (fromTs ? <Time ts={fromTs} of={device} /> : "–"),
            },
            {
              key: "ratio",
              title: "CT / PT",
              numeric: true,
              cell: (it) => `${it.ct ?? 1} / ${it.pt ?? 1}`,
            },
            {
              key: "opening",
              title: t("First reading", "装表示数"),
              numeric: true,
              optional: true,
              cell: (it) => noted(it.opening),
            },
            {
              key: "closing",
              title: t("Last reading", "拆表示数"),
              numeric: true,
              optional: true,
              cell: (it) => noted(it.closing),
            },
          ]}
        />
      </Card>
    </>
  );
}

function Known({ device }: { device: Described }) {
  const { tenantId, deviceId } = device;
  const tab = useQuery("tab");
  const [isSending, setSending] = useState(false);
  const poll = useAnswer<Live>(pathOf("live", { tenantId, deviceId }), 2000);
  const live = poll.data;
  const points = pointsOf(live, device);
  const { relaysCommands, isCutOff } = useSession();
  const tabs = [
    [
      "",
      t("Values", "数据"),
      <Loaded poll={poll}>{() => <Values device={device} points={points} />}</Loaded>,
    ],
    ["usage", t("Usage", "用量"), <DeviceUsage device={device} />],
    ["events", t("Events", "事件"), <EventList tenantId={tenantId} deviceId={deviceId} />],
    ["commands", t("Commands", "命令"), <CommandList tenantId={tenantId} deviceId={deviceId} />],
    ["details", t("Info", "档案"), <Details device={device} />],
  ] as const;
  const [shown, , content] = tabs.find(([key]) => key === tab) ?? tabs[0];
  return (
    <Screen
      title={device.name ?? deviceId}
      named
      back={{ href: href(["devices"]), label: t("Devices", "设备") }}
      subtitle={
        <div class={`badge-line ${isCutOff ? "stale" : ""}`}>
          <Name>{deviceId}</Name> {live && <Presence device={device} points={points} />}
        </div>
      }
      actions={
        relaysCommands && (
          <button id="send" type="button" class="primary" onClick={() => setSending(true)}>
            {t("Command", "下发命令")}
          </button>
        )
      }
    >
      <Tabs
        label={t("About this device", "设备详情")}
        tabs={tabs.map(([key, label]) => ({
          href: deviceHref(device, { tab: key }),
          label,
          current: key === shown,
        }))}
      />
      {content}
      {isSending && <SendToDevice device={device} onClose={() => setSending(false)} />}
    </Screen>
  );
}

export function Device({ id }: { id: string }) {
  const poll = useAnswer<{ devices: Described[] }>(
    pathOf("devices", { tenantId: useTenant(), deviceId: id }),
  );
  const [only, other] = poll.data?.devices ?? [];
  if (only && !other) return <Known key={only.tenantId} device={only} />;
  return (
    <Screen title={id} named back={{ href: href(["devices"]), label: t("Devices", "设备") }}>
      <Loaded poll={poll}>
        {({ devices }) => (
          <Empty>
            {other
              ? t("Several tenants have a device of this id.", "多个租户都有这个编号的设备。")
              : t("There is no such device.", "没有这台设备。")}
            {devices.map((it) => (
              <div key={it.tenantId}>
                <DeviceLink of={it} name={it.tenantId} />
              </div>
            ))}
          </Empty>
        )}
      </Loaded>
    </Screen>
  );
}
