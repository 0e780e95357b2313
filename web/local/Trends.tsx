// The overview's two smaller cards.

import { useRef } from "preact/hooks";
import { Amount, Card, Chart, count, MINUTE, Name, Progress, t } from "../shared";
import { useSite } from "./site";

const PLOTTED_MS = 5 * MINUTE;
/** A longer pause is a gap in the plot. */
const PAUSE_MS = 10_000;
const MAX_LINES = 12;

export function Backlog() {
  const { nowTs, timezone, journal } = useSite();
  const seen = useRef<[number, number | null][]>([]);
  const last = seen.current[seen.current.length - 1]?.[0];
  if (last !== nowTs) {
    seen.current = seen.current.filter(([ts]) => ts > nowTs - PLOTTED_MS && ts < nowTs);
    if (last && nowTs - last > PAUSE_MS) seen.current.push([nowTs - 1, null]);
    seen.current.push([nowTs, journal.backlog]);
  }
  const label = t("Records waiting", "待上传记录");
  const series = [{ label, values: seen.current.map((it) => it[1]) }];
  const fromTs = Math.min(seen.current[0]?.[0] ?? nowTs, nowTs - MINUTE);
  // With a floor under the scale, one record on its way does not look like an outage.
  return (
    <Card title={t("The backlog, live", "待上传记录的实时变化")}>
      <Chart
        label={label}
        times={seen.current.map((it) => it[0])}
        series={series}
        zone={timezone}
        range={[fromTs, nowTs]}
        leastTop={20}
        height={140}
      />
    </Card>
  );
}

export function Lines() {
  const lines = Object.entries(useSite().lines);
  if (!lines.length) return null;
  const more = lines.length - MAX_LINES;
  return (
    <Card title={t("Online, by line", "各链路在线情况")}>
      <ul class="lines">
        {lines.slice(0, MAX_LINES).map(([link, [online, all]]) => (
          <li key={link}>
            <span class="one-line">
              <Name>{link}</Name>
            </span>
            <Amount value={`${count(online)} / ${count(all)}`} />
            <Progress label={t("Devices online", "在线设备")} done={online} total={all} />
          </li>
        ))}
      </ul>
      {more > 0 && (
        <p class="note">{t(`and ${count(more)} more lines`, `另有 ${count(more)} 条链路`)}</p>
      )}
    </Card>
  );
}
