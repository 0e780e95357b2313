// One device's month: its days, and the readings that each figure is made of.

import {
  Card,
  Chart,
  Empty,
  FlagLegend,
  Flags,
  Loaded,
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
  return (
    <Chart
      label={t("Chart of its days", "每日用量图")}
      bars
      zone={zone}
      unit={first.unit}
      times={days.map((it) => it.fromTs)}
      series={[{ label: pointLabel(first.point), values: days.map((it) => it.consumption) }]}
      marks={flaggedDays(days, () => true)}
    />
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
        <Table
          id="segments"
          label={made}
          live
          prefix="s"
          rows={parts}
          rowKey={(it) => `${it.row.point} ${it.fromTs}`}
          empty={t("Nothing was read in this month.", "当月没有抄到示数。")}
          columns={[
            {
              key: "meter",
              title: t("Meter", "表号"),
              cell: (it) => (
                <span class="nowrap">
                  <Name>{it.meterId ?? "–"}</Name>
                  <span class="note block">
                    <PointName name={it.row.point} />
                  </span>
                </span>
              ),
            },
            {
              key: "opening",
              title: t("Opening", "起始示数"),
              numeric: true,
              cell: (it) => reading(it.opening, it.fromTs),
            },
            {
              key: "closing",
              title: t("Closing", "截止示数"),
              numeric: true,
              cell: (it) => reading(it.closing, it.toTs),
            },
            { key: "ratio", title: t("Ratio", "倍率"), numeric: true, cell: (it) => it.ratio },
            {
              key: "used",
              title: t("Used", "用量"),
              numeric: true,
              cell: (it) => <Quantity value={it.consumption} unit={it.row.unit} />,
            },
          ]}
        />
      </Card>
    </>
  );
}

export function DeviceUsage({ device }: { device: Device }) {
  const zone = zoneOf(useSession(), device);
  const period = usePeriod(zone);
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
