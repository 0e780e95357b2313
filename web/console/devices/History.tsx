// One point's history, with its gaps, changes of meter and corrections marked.

import { useMemo } from "preact/hooks";
import {
  Card,
  Chart,
  date,
  DAY,
  type Figure,
  flagLabel,
  isStandardPoint,
  language,
  Loaded,
  type Mark,
  Name,
  pointLabel,
  Select,
  setQuery,
  startOf,
  t,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import type { Report, Row } from "../consumption/types";
import { useQuery } from "../PagedTable";
import { useSession, zoneOf } from "../session";
import type { Device } from "./types";
import { isRegister } from "./values";

interface Metering {
  meterId: string | null;
  ct: Figure | null;
  pt: Figure | null;
}

interface Series {
  unit: string | null;
  fromTs: number;
  toTs: number;
  more: boolean;
  beforeRatio: boolean;
  spans: { ts: number; value: Figure; min: Figure; max: Figure }[];
  gaps: { fromTs: number; toTs: number }[];
  changes: { ts: number; previous: Metering; current: Metering }[];
}

const PERIODS = [1, 7, 31, 92];
const USUAL_DAYS = 7;

function changeLabel({ previous, current }: Series["changes"][number]): string {
  const ratio = (it: Metering) => `CT ${it.ct ?? 1}${it.pt ? ` PT ${it.pt}` : ""}`;
  const flag = previous.meterId === current.meterId ? "ratio_changed" : "meter_changed";
  const isSame = ratio(previous) === ratio(current);
  return flagLabel(flag) + (isSame ? "" : ` (${ratio(previous)} → ${ratio(current)})`);
}

/** The days that have one of these flags. Neighbours share a mark. */
export function flaggedDays(rows: Row[], isWanted: (flag: string) => boolean): Mark[] {
  const marks: Mark[] = [];
  for (const { fromTs, toTs, flags } of rows) {
    for (const label of flags.filter(isWanted).map(flagLabel)) {
      const before = marks.find((it) => it.label === label && it.toTs === fromTs);
      if (before) before.toTs = toTs;
      else marks.push({ ts: fromTs, toTs, label });
    }
  }
  return marks;
}

function Plot(props: { point: string; series: Series; days: Row[]; zone: string }) {
  const { point, series, zone } = props;
  const { spans, gaps, changes, unit } = series;
  const lines = useMemo(() => {
    // A line crosses no gap, and does not join two meters' registers.
    const cuts = [
      ...gaps.map((it) => it.fromTs + 1),
      ...(isRegister(point) ? changes.map((it) => it.ts - 1) : []),
    ];
    const all = [...spans, ...cuts.map((ts) => ({ ts, value: null, min: null, max: null }))];
    all.sort((a, b) => a.ts - b.ts);
    const isDense = spans.filter((it) => it.min !== it.max).length > spans.length / 4;
    const line = (label: string, key: "value" | "min" | "max", named = false) => ({
      label,
      named,
      values: all.map((it) => it[key]),
    });
    return {
      times: all.map((it) => it.ts),
      series:
        isDense && !isRegister(point)
          ? [line(t("Highest", "最高"), "max"), line(t("Lowest", "最低"), "min")]
          : [line(pointLabel(point), "value", !isStandardPoint(point))],
    };
  }, [series, point, language.value]);
  const marks = [
    ...gaps.map(({ fromTs, toTs }) => ({ ts: fromTs, toTs, label: t("No values", "无数据") })),
    ...changes.map((it) => ({ ts: it.ts, label: changeLabel(it) })),
    ...flaggedDays(props.days, (flag) =>
      ["corrected", "jump", "decreased", "rollover"].includes(flag),
    ),
  ].sort((a, b) => a.ts - b.ts);
  const lowest = Math.min(...spans.map((it) => Number(it.min)));
  const highest = Math.max(...spans.map((it) => Number(it.max)));
  return (
    <>
      <Chart
        label={t("Chart of its history", "历史曲线")}
        {...lines}
        zone={zone}
        unit={unit}
        marks={marks}
        range={[series.fromTs, series.toTs]}
        height={260}
      />
      {spans.length > 0 && (
        <p class="note">
          {t(`Lowest ${lowest}, highest ${highest} `, `最低 ${lowest}，最高 ${highest} `)}
          <Name>{unit}</Name>
          {series.beforeRatio && t(" · As on the meter, before CT and PT", " · 表计原值，未乘倍率")}
          {series.more &&
            t(
              " · There are too many values to chart the whole period. Choose a shorter one.",
              " · 数据过多，只画出了前一部分，请缩短时段。",
            )}
        </p>
      )}
    </>
  );
}

export function History({ device, names }: { device: Device; names: string[] }) {
  const session = useSession();
  const zone = zoneOf(session, device);
  const { tenantId, deviceId } = device;
  const point = useQuery("point") || names[0];
  const asked = Number(useQuery("days"));
  const days = PERIODS.includes(asked) ? asked : USUAL_DAYS;
  const today = date(session.now, zone);
  const until = useQuery("until");
  const last =
    /^20\d\d-\d\d-\d\d$/.test(until) && startOf(until, zone) && until < today ? until : today;
  const dayAt = (offset: number) => date(startOf(last, zone) + (offset + 0.5) * DAY, zone);
  const [from, to] = [dayAt(1 - days), last === today ? null : dayAt(1)];

  const path = point ? pathOf("series", { tenantId, deviceId, point, from, to }) : null;
  const poll = useAnswer<Series>(path, to ? 0 : 60_000);
  const period = { tenantId, deviceId, from, to: to ?? today, step: "day" };
  const report = useAnswer<Report>(point && from < today ? pathOf("consumption", period) : null);
  const rows = report.data?.rows.filter((it) => it.point === report.data?.rows[0]?.point) ?? [];
  if (!point) return null;
  const daysLabel = (it: number) => (it === 1 ? t("1 day", "1 天") : t(`${it} days`, `${it} 天`));
  return (
    <Card title={t("History", "历史曲线")} id="history">
      <div class="row toolbar choices">
        <select
          name="point"
          aria-label={t("Point", "点位")}
          value={point}
          onChange={(event) => setQuery({ point: event.currentTarget.value })}
        >
          {Array.from(new Set([...names, point]), (name) => (
            <option
              key={name}
              value={name}
              ref={(it) => it?.setAttribute("translate", isStandardPoint(name) ? "yes" : "no")}
            >
              {pointLabel(name)}
            </option>
          ))}
        </select>
        <Select
          name="days"
          label={t("Period", "时段")}
          value={String(days)}
          choices={PERIODS.map((it) => [String(it), daysLabel(it)])}
          onChange={(it) => setQuery({ days: it })}
        />
        <input
          type="date"
          aria-label={t("Last day", "截止日期")}
          value={last}
          max={today}
          onChange={(event) => setQuery({ until: event.currentTarget.value })}
        />
      </div>
      <div class="chart-room stack">
        <Loaded poll={poll}>
          {(series) => <Plot point={point} series={series} days={rows} zone={zone} />}
        </Loaded>
      </div>
    </Card>
  );
}
