import type { Figure } from "../../shared";
import type { Page } from "../answer";

export interface Segment {
  meterId: string | null;
  fromTs: number;
  toTs: number;
  opening: Figure | null;
  closing: Figure | null;
  ratio: Figure;
  consumption: Figure | null;
}

interface Amounts {
  deviceId: string;
  name: string | null;
  point: string;
  unit: string;
  fromTs: number;
  toTs: number;
  consumption: Figure | null;
  flags: string[];
}

export interface Row extends Amounts {
  segments: Segment[];
}

export interface Balance extends Amounts {
  subMeters: Figure | null;
  loss: Figure | null;
  lossPercent: Figure | null;
}

export interface Report extends Page {
  rows: Row[];
  balances: Balance[];
}

export interface Total {
  group: string | null;
  point: string;
  unit: string;
  consumption: Figure | null;
  known: Figure;
  devices: number;
  counted: number;
  withoutFigure: number;
}

export interface Totals {
  totals: Total[];
  flagged: number;
  flaggedIds: string[];
  mainMeters: number;
  mainMeterIds: string[];
}
