// Requests to the server that the page came from. A token travels only in a header.

import { language, t } from "./language";
import { recall, remember, Store } from "./store";

const ANSWER_MS = 10_000;
const DOWNLOAD_MS = 300_000;

export const token = new Store(recall("token") ?? "");
/** The server has refused the last token. */
export const tokenRefused = new Store(false);

export function signIn(given: string): void {
  remember("token", given);
  tokenRefused.set(false);
  token.set(given);
}

export const signOut = (): void => signIn("");

/** The server said no. `code` is its `error`. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    readonly body: Record<string, unknown>,
  ) {
    super(message);
  }
}

/** The request may have arrived or not. */
export class NoAnswer extends Error {}

export function explain(error: unknown): string {
  if (error instanceof NoAnswer) {
    return t("No answer came. Check the connection.", "没有收到应答，请检查网络连接。");
  }
  return error instanceof Error ? error.message : String(error);
}

export interface Options {
  method?: "GET" | "POST" | "PUT" | "DELETE";
  /** Sent as JSON, unless it is a file. With it, the method is POST. */
  body?: unknown;
  /** In place of the session's. Its refusal does not sign out. */
  token?: string;
  /** Numbers with a fraction or over 15 digits arrive as strings, so 92.7900 keeps its digits. */
  exact?: boolean;
  /** Asks for an answer without its long lists. */
  minimal?: boolean;
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** A number of an answer that was asked for with `exact`. */
export type Figure = string | number;

export function parseExactly(json: string): unknown {
  const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
  const keep = (it: string) => (/^("|-?\d{1,15}$)/.test(it) ? it : `"${it}"`);
  return JSON.parse(json.replace(stringOrNumber, keep));
}

function refusalOf(status: number, text: string): Error {
  try {
    const body = JSON.parse(text) as Record<string, unknown>;
    if (typeof body.error !== "string") return new NoAnswer();
    const message = t(String(body.message), String(body.messageZh ?? body.message));
    return new Refusal(status, body.error, message, body);
  } catch {
    // Something between here and the server has answered, such as a proxy.
    return new NoAnswer();
  }
}

async function exchange<T>(
  path: string,
  options: Options,
  read: (response: Response, waitAgain: () => void) => Promise<T>,
): Promise<T> {
  const { body, signal, timeoutMs = ANSWER_MS } = options;
  const used = options.token ?? token.value;
  const ending = new AbortController();
  const end = () => ending.abort();
  let timer = setTimeout(end, timeoutMs);
  const waitAgain = () => {
    clearTimeout(timer);
    timer = setTimeout(end, timeoutMs);
  };
  signal?.addEventListener("abort", end);
  try {
    const response = await fetch(`v1/${path}`, {
      method: options.method ?? (body === undefined ? "GET" : "POST"),
      headers: {
        // A header takes bytes, not text.
        Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(used))}`,
        ...(options.minimal && { Prefer: "return=minimal" }),
        "Accept-Language": language.value,
        "Content-Type": body instanceof Blob ? "application/octet-stream" : "application/json",
      },
      body: body instanceof Blob ? body : JSON.stringify(body),
      cache: "no-store",
      signal: ending.signal,
    });
    if (response.ok) return await read(response, waitAgain);
    if (response.status === 401 && options.token === undefined && used === token.value) {
      signOut();
      tokenRefused.set(true);
    }
    throw refusalOf(response.status, await response.text());
  } catch (error) {
    throw error instanceof Refusal ? error : new NoAnswer();
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", end);
  }
}

/** `path` is what follows `/v1/`. It throws a `Refusal` or a `NoAnswer`. */
export function request<T>(path: string, options: Options = {}): Promise<T> {
  return exchange(path, options, async (response) => {
    const text = (await response.text()) || "null";
    return (options.exact ? parseExactly(text) : JSON.parse(text)) as T;
  });
}

/** For an answer with a JSON value on each line. Its timeout is for each wait between them. */
export function follow<T>(path: string, take: (line: T) => void, options: Options): Promise<void> {
  return exchange(path, options, async (response, waitAgain) => {
    const [reader, decoder] = [response.body?.getReader(), new TextDecoder()];
    let unfinished = "";
    while (reader) {
      const { value, done } = await reader.read();
      if (done) return;
      waitAgain();
      const lines = (unfinished + decoder.decode(value, { stream: true })).split("\n");
      unfinished = lines.pop() ?? "";
      lines.filter(Boolean).forEach((line) => take(JSON.parse(line) as T));
    }
  });
}

export async function download(path: string, name: string, options: Options = {}): Promise<void> {
  const file = await exchange(path, { timeoutMs: DOWNLOAD_MS, ...options }, (it) => it.blob());
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = name;
  document.body.appendChild(link).click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_MS);
}
