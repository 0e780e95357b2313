// Asking the hub. Numbers arrive exactly, and a refusal that will pass is asked again.

import { useEffect, useRef } from "preact/hooks";
import { type Poll, type Query, queryString, Refusal, usePoll } from "../shared";

const RETRY_MS = 3000;
/** The hub itself waits 30 s for a turn at the store. */
const ANSWER_MS = 40_000;

export interface Page {
  more?: boolean;
  next?: string;
}

/** A parameter with several values is repeated. */
export function pathOf(route: string, query: Query, lists: Record<string, string[]> = {}): string {
  const repeated = new URLSearchParams();
  for (const [key, values] of Object.entries(lists)) {
    new Set(values).forEach((value) => repeated.append(key, value));
  }
  return route + queryString(query, repeated);
}

interface Wishes {
  /** The last answer outlasts a refusal, and the wait for another path. */
  keep?: boolean;
  timeoutMs?: number;
}

export function useAnswer<T>(path: string | null, everyMs = 0, wishes: Wishes = {}): Poll<T> {
  const { keep, timeoutMs = everyMs && everyMs <= 5000 ? undefined : ANSWER_MS } = wishes;
  const poll = usePoll<T>(path, everyMs, { exact: true, timeoutMs });
  const last = useRef<T>();
  const { error } = poll;
  useEffect(() => {
    if (!(error instanceof Refusal && [429, 503].includes(error.status))) return;
    const timer = setTimeout(poll.refresh, RETRY_MS);
    return () => clearTimeout(timer);
  }, [error]);
  last.current = poll.data ?? last.current;
  return keep ? { ...poll, data: last.current } : poll;
}
