import { useEffect, useRef, useState } from "preact/hooks";
import { NoAnswer, type Options, request, token } from "./api";
import { language } from "./language";
import { Store, useStore } from "./store";

const RETRY_MS = 2000;

/** How many of the polls on the screen got no answer last time. */
export const unanswered = new Store(0);

export interface Poll<T> {
  /** The last answer. It stays while no answer comes, and goes with a refusal. */
  data: T | undefined;
  error: unknown;
  refresh: () => void;
}

interface Outcome<T> {
  path: string;
  data?: T;
  error?: unknown;
}

/**
 * Asks now, and again `everyMs` after each answer; with 0, only until an answer comes.
 * A path of null asks nothing. A hidden tab asks nothing either.
 */
export function usePoll<T>(path: string | null, everyMs = 0, options: Options = {}): Poll<T> {
  const [outcome, setOutcome] = useState<Outcome<T> | null>(null);
  const [round, setRound] = useState(0);
  const reader = [useStore(language), useStore(token)];
  // A change of language or token keeps the old figures on the screen, and so their mark.
  const lostPath = useRef<string | null>(null);

  useEffect(() => {
    if (path === null) return;
    const ending = new AbortController();
    let timer: number | undefined;
    let isLost = false;
    let isAsking = false;
    let isDone = false;
    const setLost = (lost: boolean) => {
      unanswered.set(unanswered.value + Number(lost) - Number(isLost));
      isLost = lost;
    };
    setLost(lostPath.current === path);
    const ask = async () => {
      clearTimeout(timer);
      if (isAsking || isDone || document.hidden) return;
      isAsking = true;
      const answer: Outcome<T> = await request<T>(path, { ...options, signal: ending.signal }).then(
        (data) => ({ path, data }),
        (error: unknown) => ({ path, error }),
      );
      isAsking = false;
      if (ending.signal.aborted) return;
      const lost = answer.error instanceof NoAnswer;
      setLost(lost || (everyMs > 0 && document.hidden));
      setOutcome((last) => (lost && last?.path === path ? { ...last, ...answer } : answer));
      isDone = !lost && !everyMs;
      if (!isDone) timer = window.setTimeout(ask, lost ? RETRY_MS : everyMs);
    };
    // What a tab showed before it was hidden is not current until the next answer.
    const onVisibility = () => {
      if (everyMs && document.hidden) setLost(true);
      else void ask();
    };
    document.addEventListener("visibilitychange", onVisibility);
    void ask();
    return () => {
      ending.abort();
      clearTimeout(timer);
      lostPath.current = isLost ? path : null;
      setLost(false);
      document.removeEventListener("visibilitychange", onVisibility);
    };
  }, [path, everyMs, round, ...reader]);

  const own = outcome?.path === path ? outcome : null;
  return { data: own?.data, error: own?.error, refresh: () => setRound((it) => it + 1) };
}

export interface Action<T, A extends unknown[]> {
  run: (...args: A) => Promise<void>;
  busy: boolean;
  result: T | undefined;
  error: unknown;
  reset: () => void;
}

/** Something that the reader starts, such as a download, with its outcome. */
export function useAction<T, A extends unknown[] = []>(
  work: (...args: A) => Promise<T>,
): Action<T, A> {
  const [state, setState] = useState<{ busy: boolean; result?: T; error?: unknown }>({
    busy: false,
  });
  const run = async (...args: A) => {
    setState({ busy: true });
    try {
      setState({ busy: false, result: await work(...args) });
    } catch (error) {
      setState({ busy: false, error });
    }
  };
  const { busy, result, error } = state;
  return { run, busy, result, error, reset: () => setState({ busy: false }) };
}
