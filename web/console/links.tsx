// Links to devices and gateways.

import { href, Name, type Query } from "../shared";
import { pathOf, useAnswer } from "./answer";
import type { Device } from "./devices/types";

export interface OfDevice {
  tenantId?: string;
  deviceId?: string;
  gatewayId?: string;
}

export const deviceHref = ({ tenantId, deviceId = "" }: OfDevice, query: Query = {}): string =>
  href(["devices", deviceId], { tenant: tenantId, ...query });

export const GatewayLink = ({ of: { tenantId, gatewayId = "" } }: { of: OfDevice }) => (
  <a href={href(["gateways", gatewayId], { tenant: tenantId })}>
    <Name>{gatewayId}</Name>
  </a>
);

/** To the gateway, for what concerns no device. */
export function DeviceLink(props: { of: OfDevice; name?: string | null; query?: Query }) {
  const { of, name } = props;
  if (of.deviceId === of.gatewayId) return <GatewayLink of={of} />;
  return (
    <a href={deviceHref(of, props.query)}>
      <Name>{name ?? of.deviceId}</Name>
    </a>
  );
}

const MAX_NAMED = 100;

/** Looks up the devices of some rows, which have only their ids. */
export function useDevices(
  rows: OfDevice[],
  tenantId: string,
): (of: OfDevice) => Device | undefined {
  const ids = Array.from(new Set(rows.map((it) => it.deviceId ?? "").filter(Boolean)));
  const deviceId = ids.slice(0, MAX_NAMED).sort();
  const path = ids.length ? pathOf("devices", { tenantId }, { deviceId }) : null;
  const devices = useAnswer<{ devices: Device[] }>(path, 0, { keep: true }).data?.devices ?? [];
  return (of) => {
    const found = devices.filter(
      (it) => it.deviceId === of.deviceId && (of.tenantId ?? it.tenantId) === it.tenantId,
    );
    return found.length === 1 ? found[0] : undefined;
  };
}
