import { useEffect, useRef, useState } from "preact/hooks";
import { follow, type Options } from "../shared";

/** Lines come faster than they are worth drawing. */
const DRAW_MS = 200;

export interface Following<L> {
  /** Null before the first start. */
  lines: L[] | null;
  busy: boolean;
  error: unknown;
  start: (path: string, options?: Options) => void;
  stop: () => void;
}

/** An answer that goes on, until it ends, has `most` lines, is stopped, or its screen is left. */
export function useFollowing<L>(most = Infinity): Following<L> {
  const [state, setState] = useState({
    lines: null as L[] | null,
    busy: false,
    error: null as unknown,
  });
  const current = useRef<AbortController>();
  const stop = () => current.current?.abort();
  useEffect(() => stop, []);

  const start = (path: string, options: Options = {}) => {
    stop();
    const [ending, lines] = [new AbortController(), [] as L[]];
    let drawn = 0;
    const draw = (busy: boolean, error: unknown = null) => {
      drawn = lines.length;
      if (current.current === ending) setState({ lines: lines.slice(0, most), busy, error });
    };
    const timer = setInterval(() => lines.length > drawn && draw(true), DRAW_MS);
    const end = (error?: unknown) => {
      clearInterval(timer);
      draw(false, ending.signal.aborted ? null : error);
    };
    current.current = ending;
    draw(true);
    follow<L>(path, (line) => lines.push(line) >= most && ending.abort(), {
      ...options,
      signal: ending.signal,
    }).then(end, end);
  };
  return { ...state, start, stop };
}
