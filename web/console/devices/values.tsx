// A device's live values.

import { Amount, Badge, State, t, valueText } from "../../shared";
import { useSession } from "../session";
import type { Device, Live, LivePoint } from "./types";

const REGISTER = /^(energy_(im|ex)port|reactive_energy_\w+|volume|heat_energy|cooling_energy)/;
const HISTORY = /^(day_end_|month_end_|curve_)/;
/** What people look at first. */
const LEADING = [
  "active_power",
  "energy_import",
  "volume",
  "heat_energy",
  "voltage_a",
  "current_a",
];

export const isHistory = (point: string): boolean => HISTORY.test(point);
export const isRegister = (point: string): boolean => REGISTER.test(point.replace(HISTORY, ""));

export function byImportance<T>(items: T[], name: (item: T) => string): T[] {
  const rank = (item: T) =>
    LEADING.indexOf(name(item)) + 1 || LEADING.length + (isHistory(name(item)) ? 2 : 1);
  return [...items].sort((a, b) => rank(a) - rank(b) || (name(a) < name(b) ? -1 : 1));
}

export function pointsOf(live: Live | undefined, { tenantId, deviceId }: Device): LivePoint[] {
  const its = live?.devices.find((it) => it.tenantId === tenantId && it.deviceId === deviceId);
  return byImportance(its?.points ?? [], (it) => it.point);
}

export const newestTs = (points: LivePoint[]): number | null =>
  points.length ? Math.max(...points.map((it) => it.sourceTs)) : null;

/** A register is as on the meter's display, and any other value is multiplied by its ratio. */
export function LiveValue({ of, device }: { of: LivePoint; device: Device }) {
  const value = isRegister(of.point) ? of.value : (of.primary ?? of.value);
  const words = valueText(of.point, value);
  const isOld = useSession().now - of.sourceTs > device.silentAfterMs && !isHistory(of.point);
  return (
    <span class={isOld ? "old" : undefined}>
      {words === String(value) ? (
        <Amount value={words} unit={of.unit} />
      ) : (
        <span class="figure">{words}</span>
      )}
    </span>
  );
}

export function ratioNote({ point, ratio, beforeRatio }: LivePoint): string {
  if (beforeRatio) return t("before CT and PT", "未乘倍率");
  return ratio && isRegister(point) ? t(`ratio ${ratio}`, `倍率 ${ratio}`) : "";
}

export function Presence({ device, points }: { device: Device; points: LivePoint[] }) {
  const { now } = useSession();
  const ts = newestTs(points);
  if (!device.enabled) return <State state="disabled" />;
  if (ts === null) return <Badge tone="neutral">{t("No values", "暂无数据")}</Badge>;
  if (now - ts > device.silentAfterMs) return <Badge tone="bad">{t("Silent", "久未上报")}</Badge>;
  return <Badge tone="good">{t("Live", "上报正常")}</Badge>;
}
