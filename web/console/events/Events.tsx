import {
  Badge,
  Card,
  date,
  DAY,
  EventDetail,
  EventName,
  Screen,
  say,
  setQuery,
  startOf,
  t,
  type Words,
} from "../../shared";
import { type Page, pathOf, useAnswer } from "../answer";
import { DeviceLink, useDevices } from "../links";
import { Filter, type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import { TenantSelect, Time, useSession, useTenant, zoneOf } from "../session";

export interface StoredEvent<Detail = Record<string, unknown>> {
  tenantId: string;
  gatewayId: string;
  deviceId: string;
  runId: string;
  seq: number;
  sourceTs: number;
  event: string;
  detail: Detail | null;
}

export const eventKey = (it: StoredEvent<unknown>): string =>
  `${it.tenantId}:${it.gatewayId}:${it.runId}:${it.seq}`;

const KINDS: Record<string, readonly [...Words, names: string]> = {
  alarms: ["Alarms", "告警", "alarm alarm_cleared alert reverse_power voltage_limit current_limit"],
  presence: ["Online and offline", "上线与离线", "online offline power_off power_on start"],
  metering: [
    "Metering",
    "计量异常",
    "meter_changed meter_mismatch ratio_mismatch register_decreased register_jump register_rollover " +
      "register_went_back address_conflict meter_cleared meter_stopped meter_racing clock_skew",
  ],
  losses: [
    "Lost data",
    "数据丢失",
    "history_missing uplinks_missing events_missing reports_dropped link_interrupted journal_salvaged undecoded",
  ],
};

/** The alarms that no newer event has cleared. `events` are the newest, and come newest first. */
function uncleared(events: StoredEvent[]): Set<string> {
  const [seen, found] = [new Set<string>(), new Set<string>()];
  for (const it of events.filter(({ event }) => event === "alarm" || event === "alarm_cleared")) {
    const subject = JSON.stringify([it.tenantId, it.deviceId, it.detail?.point]);
    if (it.event === "alarm" && !seen.has(subject)) found.add(eventKey(it));
    seen.add(subject);
  }
  return found;
}

/** The end of the day that is in the address. */
export function useUntil(): number | null {
  return startOf(useQuery("until"), useSession().timezone) + DAY || null;
}

export function UntilBox() {
  const { now, timezone } = useSession();
  const today = date(now, timezone);
  const choose = (day: string) => setQuery({ until: day < today ? day : null, cursor: null });
  return (
    <label class="until">
      <span class="note">{t("Until", "截至")}</span>
      <input
        type="date"
        value={useQuery("until") || today}
        max={today}
        onChange={(event) => choose(event.currentTarget.value)}
      />
    </label>
  );
}

export function EventList({ tenantId, deviceId }: { tenantId: string; deviceId?: string }) {
  const session = useSession();
  const [kind, cursor, to] = [useQuery("kind"), useQuery("cursor"), useUntil()];
  const names = Object.entries(KINDS)
    .find(([key]) => key === kind)?.[1]
    .slice(-1)[0];
  const query = { tenantId, deviceId, cursor, to, order: "newest", limit: 50 };
  const path = pathOf("events", query, { event: names ? String(names).split(" ") : [] });
  const isNewest = !cursor && !to;
  const poll = useAnswer<Page & { events: StoredEvent[] }>(path, isNewest ? 10_000 : 0);
  const events = poll.data?.events ?? [];
  const deviceOf = useDevices(deviceId ? [] : events, tenantId);
  const standing = uncleared(isNewest ? events : []);

  const device: PagedColumn<StoredEvent> = {
    key: "device",
    title: t("Device", "设备"),
    share: 24,
    optional: true,
    cell: (it) => (
      <div class="one-line">
        <DeviceLink of={it} name={deviceOf(it)?.name} />
      </div>
    ),
  };
  const columns: PagedColumn<StoredEvent>[] = [
    {
      key: "time",
      title: t("Time", "时间"),
      share: 20,
      optional: true,
      cell: (it) => <Time ts={it.sourceTs} of={it} />,
    },
    ...(deviceId ? [] : [device]),
    {
      key: "event",
      title: t("Event", "事件"),
      share: 52,
      cell: (it) => (
        <>
          <div class="phone-only spread">
            {!deviceId && device.cell(it)}
            <span class="note nowrap">
              <Time ts={it.sourceTs} of={it} />
            </span>
          </div>
          <div class="event">
            <div class="badge-line badges">
              <EventName event={it.event} />{" "}
              {standing.has(eventKey(it)) && (
                <Badge tone="doubtful">{t("Not cleared", "未解除")}</Badge>
              )}
            </div>
            <div class="note">
              <EventDetail event={it.event} detail={it.detail} zone={zoneOf(session, it)} />
            </div>
          </div>
        </>
      ),
    },
  ];
  return (
    <Card>
      <PagedTable
        id="events"
        label={t("Events", "事件")}
        poll={poll}
        view={path}
        rows={(it) => it.events}
        next={(it) => it.next}
        rowKey={eventKey}
        isLasting={() => true}
        columns={columns}
        toolbar={
          <>
            <Filter
              name="kind"
              label={t("All events", "全部事件")}
              choices={Object.entries(KINDS).map(([key, words]) => [key, say(words)])}
            />
            <UntilBox />
          </>
        }
        summary={() => t("Newest first", "最新的在前")}
        empty={t("There are no such events.", "没有此类事件。")}
      />
    </Card>
  );
}

export const Events = () => (
  <Screen title={t("Events", "事件与告警")} actions={<TenantSelect />}>
    <EventList tenantId={useTenant()} />
  </Screen>
);
