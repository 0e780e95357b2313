import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { language, t } from "./language";
import { Amount, Empty, Name } from "./parts";
import { DAY, dateTime, offsetMs, zoneLabel } from "./time";

export interface Series {
  label: string;
  /** The label is a name from outside. */
  named?: boolean;
  /** One for each time. A null leaves a gap. A string keeps its digits in the legend. */
  values: readonly (number | string | null)[];
}

/** Something that happened at a time, or with `toTs` during one. It is listed below the chart. */
export interface Mark {
  ts: number;
  toTs?: number;
  label: string;
}

export interface ChartProps {
  /** Says what it shows, to those who cannot see it. */
  label: string;
  /** Unix ms, ascending. */
  times: readonly number[];
  series: readonly Series[];
  zone: string;
  unit?: string | null;
  bars?: boolean;
  marks?: readonly Mark[];
  /** The times at its two edges, where they are not those of the data. */
  range?: readonly [number, number];
  /** The scale then goes from 0 to at least this. */
  leastTop?: number;
  height?: number;
}

const COLOURS = 4;
const MAX_LISTED_MARKS = 12;

const colour = (name: string) => getComputedStyle(document.body).getPropertyValue(name).trim();

function drawMarks(plot: uPlot, marks: readonly Mark[]): void {
  const { ctx, bbox } = plot;
  const x = (ts: number) =>
    Math.min(bbox.left + bbox.width, Math.max(bbox.left, plot.valToPos(ts, "x", true)));
  ctx.save();
  ctx.fillStyle = colour("--doubtful");
  for (const { ts, toTs } of marks) {
    ctx.globalAlpha = toTs ? 0.15 : 0.8;
    ctx.fillRect(x(ts), bbox.top, Math.max(2, x(toTs ?? ts) - x(ts)), bbox.height);
  }
  ctx.restore();
}

function optionsOf(latest: { current: ChartProps }, point: (index: number | null) => void) {
  const { series, bars, zone, leastTop = 0 } = latest.current;
  const axis = {
    stroke: colour("--quiet"),
    font: "12px system-ui, sans-serif",
    grid: { stroke: colour("--line"), width: 1 },
    ticks: { show: false },
  };
  const tick = (ts: number, step: number) => {
    const text = dateTime(ts, zone);
    if (step < 60_000) return text.slice(11);
    return step >= DAY || text.endsWith("00:00:00") ? text.slice(5, 10) : text.slice(11, 16);
  };
  const edges = (_: uPlot, min: number, max: number): uPlot.Range.MinMax => {
    const { range, times } = latest.current;
    const margin = bars || min === max ? ((times[1] ?? min + DAY) - min) / 2 : 0;
    return range ? [range[0], range[1]] : [min - margin, max + margin];
  };
  const options: Omit<uPlot.Options, "width" | "height"> = {
    ms: 1,
    // A date whose fields in the browser's zone are those of the time in the chart's.
    tzDate: (ts) => new Date(ts + offsetMs(ts, zone) + new Date(ts).getTimezoneOffset() * 60_000),
    legend: { show: false },
    padding: [10, 18, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: edges },
      y:
        bars || leastTop
          ? { range: (_, min, max) => [Math.min(0, min), Math.max(leastTop, max) * 1.05 || 1] }
          : {},
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 72,
        grid: { show: false },
        values: (_, splits, _axis, _space, step) => splits.map((ts) => tick(ts, step)),
      },
      {
        ...axis,
        values: (_, splits) => splits.map((it) => String(Number(it.toPrecision(12)))),
        size: (_, values) => 14 + 7 * Math.max(2, ...(values ?? []).map((it) => it.length)),
      },
    ],
    series: [
      {},
      ...series.map((_, index): uPlot.Series => {
        const stroke = colour(`--series-${index % COLOURS}`);
        if (!bars) {
          const fill = series.length === 1 ? colour("--series-wash") : undefined;
          return { stroke, fill, width: 2, points: { size: 6, fill: stroke, filter: lonePoints } };
        }
        const paths = uPlot.paths.bars?.({ size: [0.7, 48] });
        return { stroke, fill: stroke, width: 0, paths, points: { show: false } };
      }),
    ],
    hooks: {
      drawAxes: [(plot) => drawMarks(plot, latest.current.marks ?? [])],
      setCursor: [(plot) => point(plot.cursor.idx ?? null)],
    },
  };
  return options;
}

/** A value between two gaps makes no line, so it gets a dot. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? []);
  const isLone = (at: number) =>
    values[at] != null && values[at - 1] == null && values[at + 1] == null;
  return values.map((_, at) => at).filter(isLone);
}

function Plot(props: ChartProps) {
  const { times, series, zone, unit, marks = [], height = 220 } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const latest = useRef(props);
  const [pointed, setPointed] = useState<number | null>(null);
  latest.current = props;

  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return;
    const size = () => ({ width: element.clientWidth, height });
    const made = new uPlot({ ...optionsOf(latest, setPointed), ...size() }, undefined, element);
    const resize = () => made.setSize(size());
    plot.current = made;
    addEventListener("resize", resize);
    return () => {
      removeEventListener("resize", resize);
      made.destroy();
    };
  }, [series.length, props.bars, zone, height, language.value]);

  useLayoutEffect(() => {
    const numbers = series.map(({ values }) => values.map((it) => (it === null ? it : Number(it))));
    plot.current?.setData([[...times], ...numbers]);
  }, [times, series, marks.length, props.bars, zone, height, language.value]);

  const hasValue = times.map((_, at) => series.some(({ values }) => values[at] != null));
  const at = pointed ?? hasValue.lastIndexOf(true);
  const when = (ts: number) => dateTime(ts, zone).slice(0, 16);
  return (
    <figure class="chart">
      <div ref={frame} role="img" aria-label={props.label} style={{ height }} />
      <figcaption class="note">
        <span>{`${when(times[at] ?? 0)} ${zoneLabel(zone, times[at])}`}</span>
        {series.map(({ label, named, values }, index) => (
          <span key={label} class={`key series-${index % COLOURS}`}>
            {named ? <Name>{label}</Name> : label} <Amount value={values[at] ?? "–"} unit={unit} />
          </span>
        ))}
        {marks.slice(-MAX_LISTED_MARKS).map(({ ts, toTs, label }) => (
          <span key={`${ts} ${label}`} class="key mark">
            {`${label} ${when(ts)}${toTs ? ` – ${when(toTs)}` : ""}`}
          </span>
        ))}
      </figcaption>
    </figure>
  );
}

export function Chart(props: ChartProps) {
  if (props.series.some(({ values }) => values.some((it) => it !== null)))
    return <Plot {...props} />;
  return <Empty icon="report">{t("No values in this period.", "此时段内没有数据。")}</Empty>;
}
