// Times in a given zone, such as `Asia/Shanghai`, whatever the browser's is.

import { t } from "./language";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const formats = new Map<string, Intl.DateTimeFormat | null>();

function formatIn(timeZone: string): Intl.DateTimeFormat | null {
  if (!formats.has(timeZone)) {
    const n = "numeric";
    const fields = { year: n, month: n, day: n, hour: n, minute: n, second: n } as const;
    try {
      formats.set(
        timeZone,
        new Intl.DateTimeFormat("en-US", { timeZone, hour12: false, ...fields }),
      );
    } catch {
      formats.set(timeZone, null);
    }
  }
  return formats.get(timeZone) ?? null;
}

/** How far the zone is ahead of UTC. A zone that the browser lacks is shown, and named, as UTC. */
export function offsetMs(ts: number, zone: string): number {
  const parts = isNaN(new Date(ts).getTime()) ? null : formatIn(zone)?.format(ts).match(/\d+/g);
  if (!parts) return 0;
  const [month = 1, day = 1, year = 1970, hour = 0, minute = 0, second = 0] = parts.map(Number);
  return Date.UTC(year, month - 1, day, hour % 24, minute, second) - Math.floor(ts / 1000) * 1000;
}

/** Such as `UTC+8`. */
export function zoneLabel(zone: string, ts = Date.now()): string {
  const minutes = Math.round(offsetMs(ts, zone) / MINUTE);
  const [hours, rest] = [Math.floor(Math.abs(minutes) / 60), Math.abs(minutes) % 60];
  if (!minutes) return "UTC";
  return `UTC${minutes < 0 ? "-" : "+"}${hours}${rest ? `:${String(rest).padStart(2, "0")}` : ""}`;
}

/** Such as `2026-12-31 23:59:00`. */
export function dateTime(ts: number, zone: string): string {
  const local = new Date(ts + offsetMs(ts, zone));
  return isNaN(local.getTime()) ? "?" : local.toISOString().slice(0, 19).replace("T", " ");
}

export const date = (ts: number, zone: string): string => dateTime(ts, zone).slice(0, 10);
export const month = (ts: number, zone: string): string => dateTime(ts, zone).slice(0, 7);
export const clock = (ts: number, zone: string): string => dateTime(ts, zone).slice(11);

/** The time of day if it is today, and otherwise with its date. */
export const moment = (ts: number, zone: string, now = Date.now()): string =>
  date(ts, zone) === date(now, zone) ? clock(ts, zone) : dateTime(ts, zone).slice(0, 16);

/** 00:00 of a date such as `2026-12-01`. */
export function startOf(day: string, zone: string): number {
  const utc = Date.parse(`${day}T00:00:00Z`);
  return utc - offsetMs(utc - offsetMs(utc, zone), zone);
}

/** A month such as `2026-12`, some months later or earlier. */
export function addMonths(from: string, months: number): string {
  const [year = 1970, number = 1] = from.split("-").map(Number);
  return new Date(Date.UTC(year, number - 1 + months)).toISOString().slice(0, 7);
}

export function duration(ms: number): string {
  const of = (unit: number) => Math.floor(ms / unit);
  if (ms < MINUTE) return t(`${of(1000)} s`, `${of(1000)} 秒`);
  if (ms < 2 * HOUR) return t(`${of(MINUTE)} min`, `${of(MINUTE)} 分钟`);
  if (ms < 2 * DAY) return t(`${of(HOUR)} h`, `${of(HOUR)} 小时`);
  return t(`${of(DAY)} days`, `${of(DAY)} 天`);
}

/** `now` should be the server's, since the browser's clock may be wrong. */
export function age(ts: number, now: number): string {
  if (ts - now > MINUTE) return t(`${duration(ts - now)} ahead`, `超前 ${duration(ts - now)}`);
  if (now - ts < 5000) return t("just now", "刚刚");
  return t(`${duration(now - ts)} ago`, `${duration(now - ts)}前`);
}
