// Every change of a device, as its gateway has recorded it, whichever way it was ordered.

import {
  actionLabel,
  Card,
  href,
  lookUp,
  Name,
  nameIn,
  PointName,
  State,
  t,
  type Words,
} from "../../shared";
import { type Page, pathOf, useAnswer } from "../answer";
import { eventKey, type StoredEvent, UntilBox, useUntil } from "../events/Events";
import { DeviceLink, useDevices } from "../links";
import { type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import { Time } from "../session";
import { FirstReason, Value } from "./Outcome";
import type { Change } from "./types";

type Entry = StoredEvent<Change>;

const ROUTES: Record<string, Words> = {
  kafka: ["through the platform", "经平台下发"],
  http: ["on the gateway's page or routes", "经网关页面或接口"],
  cli: ["on the gateway's command line", "经网关命令行"],
  socket: ["by a program on the gateway", "经网关本机程序"],
};

function Who({ change: { by, caller, route } }: { change: Change }) {
  return (
    <>
      <Name>{[by, caller].filter(Boolean).join(" · ") || "–"}</Name>
      <span class="note block">{route && nameIn(ROUTES, route)}</span>
    </>
  );
}

function Effect({ change }: { change: Change }) {
  const { before = {}, after = {} } = change;
  return (
    <>
      <State state={change.state ?? "unknown"} />
      <div class="note">
        <FirstReason of={change} />
        {Object.entries(after).map(([point, value]) => {
          const old = lookUp(before, point);
          return (
            <div key={point}>
              <PointName name={point} /> {old !== undefined && <Value point={point} value={old} />}{" "}
              → <Value point={point} value={value} />
            </div>
          );
        })}
      </div>
    </>
  );
}

function What({ entry }: { entry: Entry }) {
  const { action = "", values, route, cmdId = "", partOf } = entry.detail ?? {};
  const label = actionLabel(action, String(values?.to));
  if (route !== "kafka") return <>{label}</>;
  return <a href={href(["commands", partOf ?? cmdId], { tenant: entry.tenantId })}>{label}</a>;
}

export function AuditTrail({ tenantId }: { tenantId: string }) {
  const query = { tenantId, event: "command", order: "newest", limit: 50 };
  const path = pathOf("events", { ...query, cursor: useQuery("cursor"), to: useUntil() });
  const poll = useAnswer<Page & { events: Entry[] }>(path, 10_000);
  const deviceOf = useDevices(poll.data?.events ?? [], tenantId);
  const device = (it: Entry) => (
    <div class="one-line">
      <DeviceLink of={it} name={deviceOf(it)?.name} />
    </div>
  );
  const columns: PagedColumn<Entry>[] = [
    {
      key: "change",
      title: t("Change", "操作"),
      share: 24,
      cell: (it) => (
        <>
          <What entry={it} />
          <div class="phone-only">{device(it)}</div>
          <div class="note">
            <Time ts={it.sourceTs} of={it} />
          </div>
        </>
      ),
    },
    { key: "device", title: t("Device", "设备"), share: 24, optional: true, cell: device },
    {
      key: "who",
      title: t("Ordered by", "操作人"),
      share: 26,
      optional: true,
      cell: (it) => <Who change={it.detail ?? {}} />,
    },
    {
      key: "effect",
      title: t("Result", "结果"),
      share: 26,
      cell: (it) => (
        <>
          <Effect change={it.detail ?? {}} />
          <div class="phone-only note">
            <Who change={it.detail ?? {}} />
          </div>
        </>
      ),
    },
  ];
  return (
    <Card>
      <PagedTable
        id="audit"
        label={t("Audit trail", "操作审计")}
        poll={poll}
        view={path}
        rows={(it) => it.events}
        next={(it) => it.next}
        rowKey={eventKey}
        isLasting={() => true}
        columns={columns}
        toolbar={<UntilBox />}
        summary={() => t("Newest first", "最新的在前")}
        empty={t("No device has been changed.", "还没有对设备做过操作。")}
      />
    </Card>
  );
}
