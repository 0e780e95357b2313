// A list that can be searched, filtered, sorted and paged. All of that is kept in the address.

import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { Icon } from "./Icon";
import { count, language, t } from "./language";
import { type Choice, Empty, Select } from "./parts";
import { type Query, setQuery, useRoute } from "./router";

export interface Column<R> {
  key: string;
  title: string;
  cell: (row: R) => ComponentChildren;
  sort?: (row: R) => string | number | null | undefined;
  numeric?: boolean;
  /** Left out on a phone. */
  optional?: boolean;
}

export interface Filter<R> {
  key: string;
  /** What it shows while it is not set, such as "All states". */
  label: string;
  choices: readonly Choice[];
  /** The choices are names from outside. */
  named?: boolean;
  matches: (row: R, value: string) => boolean;
}

export interface TableProps<R> {
  label: string;
  rows: readonly R[];
  rowKey: (row: R) => string;
  columns: Column<R>[];
  /** The text of a row that a search looks through. */
  search?: (row: R) => string;
  filters?: Filter<R>[];
  /** A column's key, with `-` before it for descending. Without it, the order of `rows`. */
  sort?: string;
  pageSize?: number;
  empty?: ComponentChildren;
  /** Comes before its keys in the address, where a screen has several tables. */
  prefix?: string;
  /**
   * By default rows keep their places while their cells change, so that nothing moves under a
   * finger, and a button offers the new order. They move at once when this value changes.
   */
  revision?: unknown;
  /** Rows always move at once. For a table with nothing to tap, or whose rows are not polled. */
  live?: boolean;
  /** Beside the filters. It is given the rows that are listed, on all pages. */
  actions?: (listed: readonly R[]) => ComponentChildren;
  id?: string;
}

const collator = new Intl.Collator("zh", { numeric: true });

function sorted<R>(rows: R[], columns: Column<R>[], order: string): R[] {
  const by = columns.find(({ key }) => key === order.replace(/^-/, ""))?.sort;
  if (!by) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  const keyed = rows.map((row, index) => ({ row, index, key: by(row) }));
  keyed.sort(({ key: a, index: first }, { key: b, index: second }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null) || first - second;
    const numbers = typeof a === "number" && typeof b === "number";
    return sign * (numbers ? a - b : collator.compare(String(a), String(b))) || first - second;
  });
  return keyed.map(({ row }) => row);
}

/** `wanted` in the order that it had when `view` last changed, and whether that is still its order. */
function useHeld<R>(wanted: R[], props: TableProps<R>, view: unknown[]): [R[], boolean] {
  const { rows, rowKey, live } = props;
  const keys = useRef<string[]>([]);
  useMemo(() => (keys.current = []), view);
  const held = useMemo(() => {
    const byKey = new Map(live ? [] : rows.map((row) => [rowKey(row), row]));
    const kept = keys.current.map((key) => byKey.get(key)).filter((row) => row !== undefined);
    if (kept.length) return kept;
    keys.current = wanted.map(rowKey);
    return wanted;
  }, [wanted, ...view]);
  return [held, held.length === wanted.length && held.every((row, at) => row === wanted[at])];
}

export function Table<R>(props: TableProps<R>) {
  const { rows, columns, search, filters = [], pageSize = 50, prefix = "" } = props;
  const { query } = useRoute();
  const [updates, setUpdates] = useState(0);
  const get = (key: string) => query.get(prefix + key) ?? "";
  const set = (key: string, value: Query[string]) =>
    setQuery({ [`${prefix}page`]: null, [prefix + key]: value });
  const order = get("sort") || (props.sort ?? "");
  const view = JSON.stringify([get("q"), order, filters.map(({ key }) => get(key))]);

  const wanted = useMemo(() => {
    const words = get("q").toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = filters.filter(({ key }) => get(key));
    const isFound = (text: string) => words.every((word) => text.includes(word));
    const matches = (row: R) =>
      chosen.every((filter) => filter.matches(row, get(filter.key))) &&
      (!search || !words.length || isFound(search(row).toLowerCase()));
    return sorted(rows.filter(matches), columns, order);
  }, [rows, view, language.value]);
  const [listed, isCurrent] = useHeld(wanted, props, [view, updates, props.revision]);

  const pages = Math.max(1, Math.ceil(listed.length / pageSize));
  const page = Math.min(pages, Math.max(1, Math.floor(Number(get("page"))) || 1));
  const shown = listed.slice((page - 1) * pageSize, page * pageSize);
  const classOf = ({ numeric, optional }: Column<R>) =>
    `${numeric ? "numeric" : ""} ${optional ? "optional" : ""}`.trim() || undefined;
  const directionOf = (key: string) =>
    order === key ? "ascending" : order === `-${key}` ? "descending" : undefined;
  const [first, last] = [(page - 1) * pageSize + 1, (page - 1) * pageSize + shown.length];
  const total = count(listed.length);

  if (!rows.length) return <Empty>{props.empty ?? t("Nothing yet.", "暂无内容。")}</Empty>;
  return (
    <div class="table" id={props.id}>
      {(search || filters.length > 0 || props.actions) && (
        <div class="row toolbar">
          {search && (
            <input
              type="search"
              aria-label={t("Search", "搜索")}
              placeholder={t("Search", "搜索")}
              value={get("q")}
              onInput={(event) => set("q", event.currentTarget.value)}
            />
          )}
          {filters.map(({ key, label, choices, named }) => (
            <Select
              key={key}
              name={key}
              label={label}
              named={named}
              value={get(key)}
              choices={[["", label], ...choices]}
              onChange={(value) => set(key, value)}
            />
          ))}
          {props.actions?.(listed)}
        </div>
      )}
      {(!props.live || pages > 1) && (
        <div class="pager">
          <span class="note" role="status">
            {pages > 1
              ? t(`${count(first)}–${count(last)} of ${total}`, `${first}–${last}，共 ${total} 条`)
              : t(`${total} listed`, `共 ${total} 条`)}
          </span>
          <button
            type="button"
            class={`quiet update ${isCurrent ? "unseen" : ""}`}
            onClick={() => setUpdates(updates + 1)}
          >
            <Icon name="refresh" />
            {t("Update list", "更新列表")}
          </button>
          {pages > 1 && <Pager page={page} pages={pages} go={(to) => set("page", to)} />}
        </div>
      )}
      {shown.length ? (
        <div class="scroll" role="group" aria-label={props.label} tabIndex={0}>
          <table>
            <thead>
              <tr>
                {columns.map((column) => (
                  <th key={column.key} class={classOf(column)} aria-sort={directionOf(column.key)}>
                    {column.sort ? (
                      <button
                        type="button"
                        data-sort={column.key}
                        onClick={() => set("sort", (order === column.key ? "-" : "") + column.key)}
                      >
                        {column.title}
                      </button>
                    ) : (
                      column.title
                    )}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {shown.map((row) => (
                <tr key={props.rowKey(row)}>
                  {columns.map((column) => (
                    <td key={column.key} class={classOf(column)} data-column={column.key}>
                      {column.cell(row)}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      ) : (
        <Empty>{t("Nothing matches.", "没有匹配项。")}</Empty>
      )}
      {pages > 1 && shown.length > 15 && (
        <div class="pager">
          <span class="note">{`${page} / ${pages}`}</span>
          <Pager page={page} pages={pages} go={(to) => (set("page", to), scrollTo(0, 0))} />
        </div>
      )}
    </div>
  );
}

function Pager({ page, pages, go }: { page: number; pages: number; go: (page: number) => void }) {
  const button = (to: number, label: string, icon: "left" | "right") => (
    <button
      type="button"
      class={`square to-${icon}`}
      aria-label={label}
      disabled={to < 1 || to > pages}
      onClick={() => go(to)}
    >
      <Icon name={icon} />
    </button>
  );
  return (
    <>
      {button(page - 1, t("Previous page", "上一页"), "left")}
      {button(page + 1, t("Next page", "下一页"), "right")}
    </>
  );
}
