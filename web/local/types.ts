// The agent's answers, as docs/openapi.yaml has them.

import type { Figure } from "../shared";

export type Value = Figure | boolean;
export type Right = "write" | "control" | "config";

export interface Quantity {
  point: string;
  value: Value;
  unit?: string;
  /** Absent where no ratio applies. */
  multiplied?: boolean;
}

export interface Dated extends Quantity {
  sourceTs: number;
}

export interface Listed {
  id: string;
  name?: string;
  link: string;
  groups?: string[];
  state: "online" | "offline" | "unknown";
  lastSeenTs: number | null;
  lastError: string | null;
  isTerminal?: true;
  main?: Dated;
  linkStats?: { requests: number; timeouts: number; garbled: number; medianMs: number | null };
}

export interface Meter {
  fromTs: number | null;
  number: string | null;
  ct: Figure | null;
  pt: Figure | null;
  opening: Figure | null;
  closing: Figure | null;
}

export interface Device extends Listed {
  source: string | null;
  parent: string | null;
  queued: number;
  ct: Figure | null;
  pt: Figure | null;
  isPrimary: boolean;
  meters: Meter[];
  amounts: Dated[];
  latest: Record<string, { value: Value }>;
  items: string[];
  writable: { point: string; unit: string | null }[];
  changes: string[];
}

export interface Update {
  number: number;
  state: "receiving" | "trying" | "kept" | "rolled_back" | "refused";
  detail: string | null;
  detailZh: string | null;
  drift: boolean;
}

export interface Overview {
  gatewayId: string;
  language: string;
  version: string;
  timezone: string;
  billingDay: number;
  nowTs: number;
  clockSynced: boolean;
  rights: Right[];
  configError?: string | null;
  configErrorZh?: string | null;
  update?: Update | null;
  journal: {
    backlog: number;
    bytes: number;
    lastError: string | null;
    hoursLeft: number | null;
    unsentGapFrom: number | null;
  };
  uplink: {
    state: "up" | "down" | "connecting";
    lastError: string | null;
    drainSeconds?: number;
    quarantined?: number;
    topicErrors?: Record<string, string>;
  };
  links: { id: string; lastError: string | null }[];
  linkIds: string[];
  unknownTerminals: { link: string; address: string }[];
  groups: Record<string, number>;
  counts: { online: number; troubled: number; offline: number; unknown: number };
  lines: Record<string, [online: number, all: number]>;
  problems: Listed[];
}

export interface Command {
  action: string;
  to?: string;
  deviceId?: string;
  deviceIds?: string[];
  group?: string;
  all?: true;
  expect?: number;
  items?: string[];
  values?: Record<string, string>;
  whenOnline?: boolean;
}

export interface Item {
  item: string;
  ok: boolean;
  error?: string;
  text: string;
  lines?: string[];
  amounts?: { rows: Quantity[]; remark?: string };
}

export interface Task {
  cmdId: string;
  deviceId?: string;
  partOf?: string;
  action: string;
  to?: string;
  state: string;
  items: Item[];
  error?: string;
  message?: string;
  acceptedTs: number;
  progress?: { total: number; ended: number; succeeded: number; unknown: number };
}

export interface Usage {
  deviceId: string;
  name: string | null;
  point: string;
  unit: string;
  fromTs: number;
  toTs: number;
  consumption: Figure | null;
  flags: string[];
}

export interface Report {
  rows: (Usage & {
    segments: { opening: Figure | null; closing: Figure | null; ratio: Figure }[];
  })[];
  balances: (Usage & {
    subMeters: Figure | null;
    loss: Figure | null;
    lossPercent: Figure | null;
  })[];
}
