import type { Figure } from "../../shared";

export interface Meter {
  fromTs: number | null;
  number: string | null;
  ct: Figure | null;
  pt: Figure | null;
  opening?: Figure | Record<string, Figure>;
  closing?: Figure | Record<string, Figure>;
}

export interface Device {
  tenantId: string;
  deviceId: string;
  gatewayId: string;
  name: string | null;
  groups: string[];
  parent: string | null;
  enabled: boolean;
  protocol: string | null;
  timezone: string | null;
  /** Without a value for so long, it is silent. */
  silentAfterMs: number;
  meters: Meter[];
  points: { name: string; unit?: string }[];
  actions: string[];
}

export interface LivePoint {
  point: string;
  value: Figure | boolean;
  unit?: string;
  sourceTs: number;
  ratio?: Figure;
  primary?: Figure;
  beforeRatio?: true;
}

export interface Live {
  devices: { tenantId: string; deviceId: string; points: LivePoint[] }[];
}

export interface Group {
  name: string;
  devices: number;
}
