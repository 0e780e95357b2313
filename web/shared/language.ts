import { recall, remember, Store } from "./store";

export type Language = "en" | "zh";
/** English, then Chinese. For tables outside a component; elsewhere use `t`. */
export type Words = readonly [english: string, chinese: string, ...rest: unknown[]];

const known = (wish: string | null | undefined): Language | null =>
  wish === "en" || wish === "zh" ? wish : null;

let chosen = known(recall("language"));

/** The reader's choice, else the server's, else the browser's. */
export const language = new Store(chosen ?? known(navigator.language.slice(0, 2)) ?? "en");

export function chooseLanguage(wish: Language): void {
  chosen = wish;
  remember("language", wish);
  language.set(wish);
}

export function suggestLanguage(wish: string | null | undefined): void {
  language.set(chosen ?? known(wish) ?? language.value);
}

export const t = (english: string, chinese: string): string =>
  language.value === "zh" ? chinese : english;

export const say = (words: Words): string => t(words[0], words[1]);

/** Keys come from outside, and may be such as `constructor`. */
export function lookUp<T>(table: Record<string, T>, key: string): T | undefined {
  return Object.prototype.hasOwnProperty.call(table, key) ? table[key] : undefined;
}

/** The words for a code, or the code itself if the table lacks it. */
export function nameIn(table: Record<string, Words>, key: string): string {
  const words = lookUp(table, key);
  return words ? say(words) : key;
}

export const list = (parts: readonly string[]): string => parts.join(t(", ", "，"));

export const count = (number: number): string =>
  String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");

/** As in "1 device", "2 devices" and "2 台设备". */
export const counted = (number: number, one: string, many: string, chinese: string): string =>
  `${count(number)} ${t(number === 1 ? one : many, chinese)}`;

export function size(bytes: number): string {
  const power = Math.min(3, Math.max(1, Math.floor(Math.log2(bytes) / 10)));
  return `${(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
