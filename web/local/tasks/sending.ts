// The page names each command itself, so that it can find the outcome even if no answer comes.

import { explain, navigate, NoAnswer, Refusal, request, Store, t, token } from "../../shared";
import type { Command, Item, Right } from "../types";

const MAX_REMEMBERED = 50;

export interface Sending {
  id: string;
  command: Command;
  /** Of the read that this one retries, the items that need no retry. */
  earlier: Item[];
  error?: unknown;
  isOver: boolean;
}

export const sendings = new Store<Sending[]>([]);
token.subscribe(() => sendings.set([]));

export function newId(): string {
  const bytes = Array.from(crypto.getRandomValues(new Uint8Array(8)));
  return `page-${bytes.map((it) => it.toString(16).padStart(2, "0")).join("")}`;
}

function note(sending: Sending): void {
  const others = sendings.value.filter((it) => it.id !== sending.id);
  sendings.set([sending, ...others].slice(0, MAX_REMEMBERED));
}

/** Sending the same id twice runs it once. */
export async function send(
  id: string,
  command: Command,
  otherToken?: string,
  earlier: Item[] = [],
) {
  note({ id, command, earlier, isOver: false });
  const body = { ...command, cmdId: id, waitMs: 0 };
  const error = await request("commands", {
    body,
    minimal: true,
    token: otherToken || undefined,
  }).then(
    () => undefined,
    (error: unknown) => error,
  );
  note({ id, command, earlier, error, isOver: true });
  return error;
}

export function read(command: Omit<Command, "action">, earlier: Item[] = []): void {
  const id = newId();
  void send(id, { ...command, action: "read" }, undefined, earlier);
  navigate(["tasks", id]);
}

/** A refusal is thrown, for the dialog that has asked. */
export async function change(command: Command, otherToken: string): Promise<void> {
  const id = newId();
  const error = await send(id, command, otherToken);
  if (error && !(error instanceof NoAnswer)) throw new Error(why(error));
  navigate(["tasks", id]);
}

export function neededRight(action: string): Right | null {
  if (action === "read" || action === "refetch") return null;
  return ["write", "set-clock", "downlink"].includes(action) ? "write" : "control";
}

/** In place of the agent's advice where that is for a terminal or a program. */
export function advice(code: string | undefined): string | undefined {
  switch (code) {
    case "device_offline":
      return t(
        "The device is offline, so nothing was sent. Try later, or hold the command until it is back.",
        "设备离线，未下发任何内容。请稍后重试，或保留任务等设备上线后执行。",
      );
    case "unauthorized":
      return t("This token was refused. Nothing was done.", "令牌不正确，未执行任何操作。");
    case "unknown_device":
      return t("This gateway has no such device.", "本网关没有这台设备。");
    case "unknown_command":
      return t("This gateway has no such task.", "本网关没有这个任务。");
    case "unknown_point":
      return t(
        "The device has no such point. Nothing was sent.",
        "设备没有这个点位，未下发任何内容。",
      );
    case "too_large":
      return t(
        "These are too many devices to name one by one. Choose a group, or fewer.",
        "逐台指定的设备过多。请按分组操作，或缩小范围。",
      );
    case "unexpected_count":
      return t(
        "The devices have changed since they were listed, so nothing was sent. Update the list.",
        "设备清单已有变动，未下发任何内容。请更新列表后重试。",
      );
    default:
      return undefined;
  }
}

export const why = (error: unknown): string =>
  (error instanceof Refusal && advice(error.code)) || explain(error);

/** The same error, as this page words it. */
export const reworded = (error: unknown): unknown =>
  error instanceof Refusal ? new Error(why(error)) : error;
