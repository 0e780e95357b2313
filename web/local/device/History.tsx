import { useMemo } from "preact/hooks";
import {
  Card,
  Chart,
  type Figure,
  FlagLegend,
  flagLabel,
  HOUR,
  isStandardPoint,
  list,
  Loaded,
  type Mark,
  pointLabel,
  Problem,
  Select,
  setQuery,
  t,
  usePoll,
  useRoute,
  Waiting,
} from "../../shared";
import { useSearch } from "../search";
import { inPath, useSite } from "../site";
import type { Device, Report } from "../types";

const STEPS = 600;
const HOURS = [1, 6, 24, 72, 168];
const USUAL_HOURS = 72;
/** A pause this many times the usual one, or an hour, is shown as a gap. */
const GAP = 3;

type Sample = [ts: number, value: Figure | null];

interface Part {
  samples: Sample[];
  next: number | null;
}

function withGaps(parts: Part[], stepMs: number): Sample[] {
  const byTime = new Map<number, Figure | null>();
  parts.forEach((part) =>
    part.samples.forEach(([ts, value]) => byTime.has(ts) || byTime.set(ts, value)),
  );
  const samples = Array.from(byTime).sort((a, b) => a[0] - b[0]);
  const pauses = samples.map(([ts], at) => ts - (samples[at - 1]?.[0] ?? ts));
  const median = [...pauses].sort((a, b) => a - b)[pauses.length >> 1] ?? 0;
  const usual = Math.max(stepMs, Math.min(HOUR, median));
  const all: Sample[] = [];
  samples.forEach((sample, at) => {
    if ((pauses[at] ?? 0) > GAP * usual) all.push([sample[0] - 1, null]);
    all.push(sample);
  });
  return all;
}

const swaps = ({ meters }: Device, since: number): Mark[] =>
  meters
    .slice(1)
    .map((it) => ({ ts: it.fromTs ?? 0, label: t("Meter or ratio changed", "换表或变更倍率") }))
    .filter((it) => it.ts >= since);

function Course({ device }: { device: Device }) {
  const { nowTs, timezone } = useSite();
  const { query } = useRoute();
  const numeric = device.amounts.filter(
    (it) => typeof it.value !== "boolean" && it.value !== "" && !isNaN(Number(it.value)),
  );
  const points = numeric.length
    ? numeric.map((it) => it.point)
    : ["energy_import", "active_power", "volume", "heat_energy"];
  const usual = useMemo(
    () =>
      (numeric.length && ["active_power", "energy_import"].find((it) => points.includes(it))) ||
      points[0],
    [],
  );
  const point = query.get("point") ?? usual ?? "";
  const hours = HOURS.find((it) => it === Number(query.get("hours"))) ?? USUAL_HOURS;
  const toTs = useMemo(() => nowTs, [point, hours]);
  const [fromTs, stepMs] = [toTs - hours * HOUR, (hours * HOUR) / STEPS];
  const search = useSearch<Part>(
    `devices/${inPath(device.id)}/history`,
    { point, fromTs, stepMs },
    () => false,
  );
  const latest = numeric.find((it) => it.point === point);
  const label = pointLabel(point);
  const { times, series } = useMemo(() => {
    const samples = withGaps(search.parts, stepMs);
    return {
      times: samples.map((it) => it[0]),
      series: [{ label, named: !isStandardPoint(point), values: samples.map((it) => it[1]) }],
    };
  }, [search.parts, label]);
  const span = (it: number) =>
    it > 24 ? t(`${it / 24} days`, `${it / 24} 天`) : t(`${it} h`, `${it} 小时`);
  const choices = (
    <>
      <Select
        name="point"
        label={t("Point", "点位")}
        named
        value={point}
        onChange={(it) => setQuery({ point: it })}
        choices={Array.from(new Set([...points, point]), (it) => [it, pointLabel(it)] as const)}
      />
      <Select
        name="hours"
        label={t("Period", "时段")}
        value={String(hours)}
        onChange={(it) => setQuery({ hours: it })}
        choices={HOURS.map((it) => [String(it), span(it)])}
      />
    </>
  );
  return (
    <Card id="course" title={t("Values", "数据曲线")} actions={choices}>
      {search.busy && !times.length ? (
        <Waiting />
      ) : (
        <Chart
          label={t("The values over time", "数值随时间的变化")}
          times={times}
          series={series}
          zone={timezone}
          unit={latest?.unit}
          range={[fromTs, toTs + stepMs]}
          marks={swaps(device, fromTs)}
        />
      )}
      {latest?.multiplied !== undefined && (
        <p class="note">
          {latest.multiplied
            ? t("Multiplied by the ratios of each time.", "已按当时的变比折算。")
            : t("Not multiplied by the ratios.", "未乘变比。")}
        </p>
      )}
      <Problem error={search.error} />
      {search.more && !search.busy && (
        <div class="row">
          <span class="note">
            {t("Older values have not been looked for yet.", "更早的数据尚未查找。")}
          </span>
          <button type="button" onClick={search.goOn}>
            {t("Look further back", "继续查找")}
          </button>
        </div>
      )}
    </Card>
  );
}

function Days({ report }: { report: Report }) {
  const { timezone } = useSite();
  const rows = report.rows.filter((it) => it.point === report.rows[0]?.point);
  const first = rows.findIndex((it) => it.consumption !== null);
  // The days before its first figure are not worth a mark each.
  const flagged = first < 0 ? [] : rows.slice(first).filter((it) => it.flags.length);
  const series = [
    { label: pointLabel(rows[0]?.point ?? ""), values: rows.map((it) => it.consumption) },
  ];
  const marks = flagged.map((it) => ({ ts: it.fromTs, label: list(it.flags.map(flagLabel)) }));
  return (
    <>
      <Chart
        label={t("Use on each day", "每日用量")}
        bars
        times={rows.map((it) => it.fromTs)}
        series={series}
        zone={timezone}
        unit={rows[0]?.unit}
        marks={marks}
      />
      <FlagLegend flags={flagged.reduce<string[]>((all, it) => all.concat(it.flags), [])} />
    </>
  );
}

export function History({ device }: { device: Device }) {
  const poll = usePoll<Report>(`devices/${inPath(device.id)}/days`, 0, {
    exact: true,
    minimal: true,
  });
  return (
    <>
      <Course device={device} />
      {poll.data?.rows.length !== 0 && (
        <Card id="days" title={t("Use on each of the last 31 days", "最近 31 天的每日用量")}>
          <Loaded poll={poll}>{(report) => <Days report={report} />}</Loaded>
        </Card>
      )}
    </>
  );
}
