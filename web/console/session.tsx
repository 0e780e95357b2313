// What the token may see and do, and the times of its gateways.

import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import { age, dateTime, lookUp, Select, setQuery, t, useRoute, zoneLabel } from "../shared";

export interface Session {
  name: string | null;
  tenantId: string | null;
  readOnly: boolean;
  control: boolean;
  fleet: boolean;
  tenants: string[];
  timezone: string;
  otherTimezones: Record<string, string>;
  billingDays: Record<string, number>;
  relaysCommands: boolean;
  replays: boolean;
  version: string;
  ts: number;
}

interface Known extends Session {
  /** Of the hub's clock over the browser's. */
  leadMs: number;
  /** The hub cannot reach Kafka, so what it knows of the gateways is not current. */
  isCutOff: boolean;
}

export const SessionContext = createContext<Known | null>(null);

export function useSession(): Known & { now: number } {
  const known = useContext(SessionContext);
  if (!known) throw new Error("no session");
  return { ...known, now: Date.now() + known.leadMs };
}

export interface OfGateway {
  tenantId?: string;
  gatewayId?: string;
}

export const zoneOf = (session: Session, { tenantId, gatewayId }: OfGateway): string =>
  lookUp(session.otherTimezones, `${tenantId}:${gatewayId}`) ?? session.timezone;

/** In its gateway's zone, which is named unless it is the usual one. `short` has no year on a phone. */
export function Time({ ts, of = {}, short }: { ts: number; of?: OfGateway; short?: boolean }) {
  const session = useSession();
  const zone = zoneOf(session, of);
  const [day = "", time] = dateTime(ts, zone).split(" ");
  return (
    <span class="time">
      <span>
        <span class={short ? "optional" : undefined}>{day.slice(0, 5)}</span>
        {day.slice(5)}
      </span>{" "}
      <span>{time}</span>
      {zone !== session.timezone && <span class="note">{` ${zoneLabel(zone, ts)}`}</span>}
    </span>
  );
}

export const Age = ({ ts }: { ts: number }) => <>{age(ts, useSession().now)}</>;

/** Figures that are current only while the hub reaches Kafka. */
export const Current = ({ children }: { children: ComponentChildren }) => (
  <div class={`stack current ${useSession().isCutOff ? "stale" : ""}`}>{children}</div>
);

/** The one in the address, or the only one. It is empty for all. */
export function useTenant(): string {
  const { tenants } = useSession();
  return useRoute().query.get("tenant") ?? (tenants.length === 1 ? (tenants[0] ?? "") : "");
}

/** With `one`, that tenant is chosen and there is no choice of all. */
export function TenantSelect({ one }: { one?: string }) {
  const { tenants } = useSession();
  const tenant = useTenant();
  if (tenants.length < 2) return null;
  const choices = tenants.map((it) => [it, it] as const);
  return (
    <Select
      name="tenant"
      named
      label={t("Tenant", "租户")}
      value={one ?? tenant}
      choices={one ? choices : [["", t("All tenants", "全部租户")], ...choices]}
      onChange={(it) => setQuery({ tenant: it, cursor: null, group: null, gateway: null })}
    />
  );
}
