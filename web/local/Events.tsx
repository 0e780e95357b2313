import { useMemo, useState } from "preact/hooks";
import {
  Card,
  type Column,
  EventDetail,
  eventLabel,
  EventName,
  type Filter,
  Icon,
  moment,
  Name,
  Problem,
  Screen,
  t,
  Table,
  Waiting,
} from "../shared";
import { useSearch } from "./search";
import { DeviceLink, useSite } from "./site";

const AT_A_TIME = 200;

interface Happening {
  seq: number;
  sourceTs: number;
  deviceId: string;
  event: string;
  detail: Record<string, unknown> | null;
}

interface Part {
  events: Happening[];
  next: number | null;
}

const eventsOf = (parts: Part[]) =>
  parts.reduce<Happening[]>((all, it) => all.concat(it.events), []);

function Found({ deviceId }: { deviceId?: string }) {
  const { timezone, nowTs, gatewayId } = useSite();
  const search = useSearch<Part>(
    "events",
    { deviceId, limit: AT_A_TIME },
    (parts) => eventsOf(parts).length >= AT_A_TIME,
  );
  const rows = useMemo(() => eventsOf(search.parts), [search.parts]);
  const device = (it: Happening) =>
    it.deviceId === gatewayId ? <Name>{gatewayId}</Name> : <DeviceLink id={it.deviceId} />;
  const detail = (it: Happening) => (
    <EventDetail event={it.event} detail={it.detail} zone={timezone} />
  );
  const columns: Column<Happening>[] = [
    {
      key: "time",
      title: t("Time", "时间"),
      cell: (it) => <span class="note">{moment(it.sourceTs, timezone, nowTs)}</span>,
    },
    ...(deviceId ? [] : [{ key: "device", title: t("Device", "设备"), cell: device }]),
    {
      key: "event",
      title: t("Event", "事件"),
      cell: (it) => (
        <>
          <EventName event={it.event} />
          <span class="note block phone-only">{detail(it)}</span>
        </>
      ),
    },
    { key: "detail", title: t("Detail", "详情"), optional: true, cell: detail },
  ];
  const kinds: Filter<Happening> = {
    key: "event",
    label: t("All events", "全部事件"),
    choices: Array.from(new Set(rows.map((it) => it.event)), (it) => [it, eventLabel(it)] as const),
    matches: (it, event) => it.event === event,
  };
  if (search.busy && !rows.length) return <Waiting />;
  return (
    <>
      {(rows.length > 0 || !search.error) && (
        <Table
          id="events"
          label={t("Events", "事件")}
          rows={rows}
          rowKey={(it) => String(it.seq)}
          columns={columns}
          filters={[kinds]}
          search={deviceId ? undefined : (it) => `${it.deviceId} ${eventLabel(it.event)}`}
          live
          empty={t("No events.", "没有事件。")}
        />
      )}
      <Problem error={search.error} />
      {search.more && (
        <div class="row">
          <button type="button" disabled={search.busy} onClick={search.goOn}>
            {t("Look further back", "查找更早的事件")}
          </button>
        </div>
      )}
    </>
  );
}

export function Events({ deviceId }: { deviceId?: string }) {
  const [round, setRound] = useState(0);
  const refresh = (
    <button id="refresh" type="button" class="quiet small" onClick={() => setRound(round + 1)}>
      <Icon name="refresh" />
      {t("Refresh", "刷新")}
    </button>
  );
  return (
    <Card title={t("Newest first", "从新到旧")} actions={refresh}>
      <Found key={round} deviceId={deviceId} />
    </Card>
  );
}

export const EventsScreen = () => (
  <Screen title={t("Events", "事件")}>
    <Events />
  </Screen>
);
