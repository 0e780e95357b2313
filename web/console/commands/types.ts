export type Values = Record<string, string | number | boolean>;

export interface Item {
  item: string;
  ok: boolean;
  error?: string;
  text: string;
  lines?: string[];
  before?: Values;
  values?: Values;
}

/** A refusal by the gateway has only `cmdId`, `state`, `error` and `message`. */
export interface Answer {
  cmdId: string;
  tenantId?: string;
  gatewayId?: string;
  deviceId?: string;
  action?: string;
  to?: string;
  state: string;
  error?: string;
  message?: string;
  items?: Item[];
  acceptedTs?: number;
  finishedTs?: number;
  progress?: { total: number; ended: number; succeeded: number; unknown: number };
  results?: Answer[];
}

/** The `detail` of a `command` event. */
export interface Change {
  cmdId?: string;
  partOf?: string | null;
  route?: string;
  caller?: string;
  by?: string;
  action?: string;
  state?: string;
  error?: string;
  values?: Values;
  before?: Values;
  after?: Values;
  items?: Item[];
}
