// What the parts of the screen of usage have in common.

import { count, type Query, t } from "../../shared";
import { DeviceLink } from "../links";
import type { Balance, Row } from "./types";

export interface Scope {
  tenantId: string;
  month: string;
  /** Of the tenant and the period. */
  query: Query;
  group: string;
}

export const Link = ({ scope, row }: { scope: Scope; row: Row | Balance }) => (
  <DeviceLink
    of={{ tenantId: scope.tenantId, deviceId: row.deviceId }}
    name={row.name}
    query={{ tab: "usage", month: scope.month }}
  />
);

export const isTariff = (row: { point: string }) => /_t\d+$/.test(row.point);

export const onlyFirst = (ids: string[], of: number) =>
  t(
    `The first ${ids.length} of ${count(of)}. The download has all.`,
    `共 ${count(of)} 台，仅显示前 ${ids.length} 台，完整数据请下载。`,
  );
