// The journal is looked through a part at a time, newest first.

import { useEffect, useState } from "preact/hooks";
import { type Query, queryString, request } from "../shared";

/** Each takes the gateway up to a second. */
const REQUESTS_AT_A_TIME = 20;

interface Part {
  next: number | null;
}

export interface Search<P> {
  parts: P[];
  busy: boolean;
  error: unknown;
  /** There are older records. */
  more: boolean;
  goOn: () => void;
}

/** It goes on until `isEnough` holds for the parts that this round has brought. */
export function useSearch<P extends Part>(
  path: string,
  query: Query,
  isEnough: (parts: P[]) => boolean,
): Search<P> {
  const key = path + queryString(query);
  const [state, setState] = useState({ key, parts: [] as P[], busy: true, error: null as unknown });
  const [round, setRound] = useState(0);
  const { parts, busy, error } = state.key === key ? state : { parts: [], busy: true, error: null };

  useEffect(() => {
    const ending = new AbortController();
    const found: P[] = [];
    const show = (busy: boolean, error: unknown = null) =>
      ending.signal.aborted || setState({ key, parts: [...parts, ...found], busy, error });
    const look = async () => {
      let before = parts[parts.length - 1]?.next;
      while (before !== null && found.length < REQUESTS_AT_A_TIME && !isEnough(found)) {
        show(true);
        const options = { exact: true, signal: ending.signal };
        const part = await request<P>(path + queryString({ ...query, before }), options);
        found.push(part);
        before = part.next;
        if (ending.signal.aborted) return;
      }
    };
    look().then(
      () => show(false),
      (error: unknown) => show(false, error),
    );
    return () => ending.abort();
  }, [key, round]);

  const more = parts[parts.length - 1]?.next !== null;
  return { parts, busy, error, more, goOn: () => setRound(round + 1) };
}
