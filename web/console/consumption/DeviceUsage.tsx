// One device's month: its days, and the readings that each figure is made of.

import {
  Card,
  Chart,
  date,
  DAY,
  Empty,
  Facts,
  FlagLegend,
  Flags,
  Loaded,
  type Mark,
  Name,
  PointName,
  pointLabel,
  t,
  Table,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { flaggedDays } from "../devices/History";
import type { Device } from "../devices/types";
import { Quantity } from "../figures";
import { Time, useSession, zoneOf } from "../session";
import { Downloads, MonthSelect, usePeriod } from "./period";
import type { Report, Row, Segment } from "./types";

function Days({ rows, zone }: { rows: Row[]; zone: string }) {
  const days = rows.filter((it) => it.point === rows[0]?.point);
  const [first] = days;
  if (!first)
    return <Empty icon="report">{t("It has no total to bill.", "此设备没有累计量。")}</Empty>;
  const flagged = flaggedDays(days, () => true);
  const span = ({ ts, toTs = ts }: Mark) =>
    Array.from(new Set([date(ts, zone), date(toTs - 1, zone)])).join(" – ");
  return (
    <>
      <Chart
        label={t("Chart of its days", "每日用量图")}
        bars
        zone={zone}
        unit={first.unit}
        times={days.map((it) => it.fromTs)}
        series={[{ label: pointLabel(first.point), values: days.map((it) => it.consumption) }]}
        // A bar is centred on the start of its day.
        marks={flagged.map((it) => ({
          ...it,
          ts: it.ts - DAY / 2,
          toTs: (it.toTs ?? 0) - DAY / 2,
        }))}
      />
      <ul class="note" id="flagged-days">
        {flagged.map((it) => (
          <li key={`${it.ts} ${it.label}`} class="key mark">{`${span(it)} ${it.label}`}</li>
        ))}
      </ul>
    </>
  );
}

function Month({ rows, device }: { rows: Row[]; device: Device }) {
  const parts = rows.reduce<(Segment & { row: Row })[]>(
    (all, row) => all.concat(row.segments.map((it) => ({ ...it, row }))),
    [],
  );
  const reading = (value: Segment["opening"], ts: number) => (
    <>
      <Quantity value={value} />
      <span class="note block">
        <Time ts={ts} of={device} />
      </span>
    </>
  );
  const [whole, made] = [t("The month", "当月用量"), t("How it is worked out", "计算依据")];
  if (!rows.length) return null;
  return (
    <>
      <Card title={whole}>
        <Table
          id="month"
          label={whole}
          live
          rows={rows}
          rowKey={(it) => it.point}
          columns={[
            {
              key: "point",
              title: t("Point", "点位"),
              cell: (it) => (
                <>
                  <PointName name={it.point} /> <Flags flags={it.flags} />
                </>
              ),
            },
            {
              key: "used",
              title: t("Used", "用量"),
              numeric: true,
              cell: (it) =>
                it.consumption === null ? (
                  t("No figure", "无法计算")
                ) : (
                  <Quantity value={it.consumption} unit={it.unit} />
                ),
            },
          ]}
        />
        <FlagLegend flags={rows.reduce<string[]>((all, it) => all.concat(it.flags), [])} />
      </Card>
      <Card title={made}>
        <ul id="segments">
          {parts.map((it) => (
            <li key={`${it.row.point} ${it.fromTs}`} class="item">
              <Facts
                facts={[
                  [pointLabel(it.row.point), <Name>{it.meterId ?? "–"}</Name>],
                  [t("Ratio", "倍率"), it.ratio],
                  [t("Opening", "起始示数"), reading(it.opening, it.fromTs)],
                  [t("Closing", "截止示数"), reading(it.closing, it.toTs)],
                  [t("Used", "用量"), <Quantity value={it.consumption} unit={it.row.unit} />],
                ]}
              />
            </li>
          ))}
        </ul>
        {!parts.length && (
          <Empty>{t("Nothing was read in this month.", "当月没有抄到示数。")}</Empty>
        )}
      </Card>
    </>
  );
}

export function DeviceUsage({ device }: { device: Device }) {
  const zone = zoneOf(useSession(), device);
  const period = usePeriod(zone, device.tenantId);
  const query = { tenantId: device.tenantId, deviceId: device.deviceId, ...period.query };
  const days = useAnswer<Report>(pathOf("consumption", { ...query, step: "day" }));
  const month = useAnswer<Report>(pathOf("consumption", query));
  return (
    <>
      <div class="row toolbar choices">
        <MonthSelect period={period} />
        <Downloads query={{ ...query, step: "day" }} name={`${device.deviceId}-${period.month}`} />
      </div>
      <Card title={t("By day", "每日用量")} id="days">
        <Loaded poll={days}>{({ rows }) => <Days rows={rows} zone={zone} />}</Loaded>
      </Card>
      {days.data && (
        <Loaded poll={month}>{({ rows }) => <Month rows={rows} device={device} />}</Loaded>
      )}
    </>
  );
}
