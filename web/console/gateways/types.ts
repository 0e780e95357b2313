import type { Page } from "../answer";

export interface DeviceCounts {
  online: number;
  offline: number;
  unknown: number;
}

export interface Update {
  number: number;
  state: string;
  detail: string | null;
  detailZh: string | null;
  ts: number;
  config: number | null;
  binary: number | null;
  drift: boolean;
}

export interface Gateway {
  tenantId: string;
  gatewayId: string;
  state: string;
  problems: string[];
  storedSeq: number | null;
  missing: number;
  missingRanges: { runId: string; fromSeq: number; toSeq: number }[];
  /** Of the missing, those that the gateway no longer has. */
  unavailable: number;
  deadLetters: number;
  lastHeartbeatTs: number | null;
  backlog: number | null;
  gaps: Gap[];
  heartbeat: {
    version?: string;
    clock?: string;
    configHash?: string;
    configError?: string | null;
    configErrorZh?: string | null;
    update?: Update | null;
    devices?: Partial<DeviceCounts>;
  } | null;
}

export interface Gap {
  runId: string;
  seq: number;
  sourceTs: number;
  fromSeq: number;
  toSeq: number;
  reason: string;
  fromTs: number | null;
  toTs: number | null;
}

export interface Listing extends Page {
  gateways: Gateway[];
  gapsComplete: boolean;
  matching: number;
  counts: {
    total: number;
    up: number;
    withProblems: number;
    problems: Record<string, number | undefined>;
    devices: DeviceCounts;
  };
}
