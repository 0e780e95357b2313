// A list that the hub searches and pages. Its filters and its page are kept in the address.

import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import {
  type Choice,
  type Column,
  Empty,
  Icon,
  Loaded,
  type Poll,
  Select,
  setQuery,
  t,
  useRoute,
} from "../shared";

const TYPING_MS = 250;

export const useQuery = (key: string): string => useRoute().query.get(key) ?? "";

export function SearchBox({ label }: { label: string }) {
  const asked = useQuery("q");
  const [typed, setTyped] = useState(asked);
  useEffect(() => setTyped(asked), [asked]);
  useEffect(() => {
    if (typed === asked) return;
    const timer = setTimeout(() => setQuery({ q: typed, cursor: null }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <input
      type="search"
      maxLength={80}
      aria-label={label}
      placeholder={label}
      value={typed}
      onInput={(event) => setTyped(event.currentTarget.value)}
    />
  );
}

/** `label` is also the choice of no filter. */
export function Filter(props: { name: string; label: string; choices: Choice[]; named?: boolean }) {
  const value = useQuery(props.name);
  const isListed = !value || props.choices.some(([key]) => key === value);
  return (
    <Select
      {...props}
      value={value}
      choices={[
        ["", props.label],
        ...props.choices,
        ...(isListed ? [] : [[value, value] as const]),
      ]}
      onChange={(it) => setQuery({ [props.name]: it, cursor: null })}
    />
  );
}

export interface PagedColumn<R> extends Column<R> {
  /** Its share of the table, so that a changing cell moves no other. */
  share: number;
}

interface Props<A, R> {
  id: string;
  label: string;
  poll: Poll<A>;
  rows: (answer: A) => R[];
  /** The cursor of the next page, if there is one. */
  next: (answer: A) => string | undefined;
  rowKey: (row: R) => string;
  columns: PagedColumn<R>[];
  /** The rows are laid out anew when it changes. */
  view: string;
  toolbar?: ComponentChildren;
  summary?: (answer: A) => string;
  empty: ComponentChildren;
  /** A row stays true after it has left the page. */
  isLasting?: (row: R) => boolean;
}

export function PagedTable<A, R>(props: Props<A, R>) {
  return (
    <div class="table paged" id={props.id}>
      {props.toolbar && <div class="row toolbar">{props.toolbar}</div>}
      <Loaded poll={props.poll}>
        {(answer) => <Rows key={props.view} {...props} answer={answer} />}
      </Loaded>
    </div>
  );
}

/** Rows keep their places while their cells change, and a button offers the new order. */
function Rows<A, R>(props: Props<A, R> & { answer: A }) {
  const { answer, columns, rowKey } = props;
  const [updates, setUpdates] = useState(0);
  const fresh = props.rows(answer);
  const held = useMemo(() => new Map<string, R>(), [updates]);
  const isFirst = held.size === 0;
  for (const row of fresh) if (isFirst || held.has(rowKey(row))) held.set(rowKey(row), row);
  const keys = fresh.map(rowKey);
  const isCurrent = JSON.stringify(keys) === JSON.stringify([...held.keys()]);
  const next = props.next(answer);
  const isPaged = Boolean(useQuery("cursor") || next);

  const classOf = ({ numeric, optional }: Column<R>) =>
    `${numeric ? "numeric" : ""} ${optional ? "optional" : ""}`.trim() || undefined;
  const cells = (row: R, hasLeft: boolean) =>
    columns.map((column, at) => (
      <td key={column.key} class={classOf(column)} data-column={column.key}>
        <div class={hasLeft && at > 0 ? "unseen" : undefined}>{column.cell(row)}</div>
      </td>
    ));
  const empty = next
    ? t("None so far. Older ones may follow.", "暂未找到，可翻页继续查找。")
    : null;
  if (!held.size && !isPaged) return <Empty>{props.empty}</Empty>;
  return (
    <>
      <div class="pager">
        <span class="note">{props.summary?.(answer)}</span>
        <button
          type="button"
          class={`quiet update ${isCurrent ? "unseen" : ""}`}
          onClick={() => setUpdates(updates + 1)}
        >
          <Icon name="refresh" />
          {t("Update list", "更新列表")}
        </button>
        <span class={isPaged ? "pages" : "pages unseen"}>
          <Pager next={next} />
        </span>
      </div>
      {held.size ? (
        <table aria-label={props.label}>
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column.key} class={classOf(column)} style={{ width: `${column.share}%` }}>
                  {column.title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {Array.from(held, ([key, row]) => (
              <tr key={key}>{cells(row, !keys.includes(key) && !props.isLasting?.(row))}</tr>
            ))}
          </tbody>
        </table>
      ) : (
        <Empty>{empty ?? t("There are no more.", "没有更多了。")}</Empty>
      )}
      {isPaged && held.size > 15 && (
        <div class="pager">
          <span class="note" />
          <Pager next={next} scrolls />
        </div>
      )}
    </>
  );
}

/** By a cursor, the one before it. After a reload, the page before is the first. */
const previousCursors = new Map<string, string>();

function Pager({ next, scrolls }: { next?: string; scrolls?: boolean }) {
  const cursor = useQuery("cursor");
  const anchor = useRef<HTMLButtonElement>(null);
  const go = (to?: string) => {
    if (scrolls) anchor.current?.closest(".card")?.scrollIntoView();
    setQuery({ cursor: to });
  };
  return (
    <>
      <button
        ref={anchor}
        type="button"
        class="square to-left"
        aria-label={t("Previous page", "上一页")}
        disabled={!cursor}
        onClick={() => go(previousCursors.get(cursor))}
      >
        <Icon name="left" />
      </button>
      <button
        type="button"
        class="square to-right"
        aria-label={t("Next page", "下一页")}
        disabled={!next}
        onClick={() => (previousCursors.set(next ?? "", cursor), go(next))}
      >
        <Icon name="right" />
      </button>
    </>
  );
}
