import { Card, counted, list, Name, PointName, Screen, t } from "../../shared";
import { type Page, pathOf, useAnswer } from "../answer";
import { DeviceLink, GatewayLink } from "../links";
import { Filter, type PagedColumn, PagedTable, SearchBox, useQuery } from "../PagedTable";
import { Age, Current, TenantSelect, useTenant } from "../session";
import type { Device, Group, Live } from "./types";
import { LiveValue, newestTs, pointsOf, Presence, ratioNote } from "./values";

export const useGroups = (tenantId: string): Group[] =>
  useAnswer<{ groups: Group[] }>(pathOf("groups", { tenantId, limit: 2000 })).data?.groups ?? [];

export const GroupFilter = ({ tenantId }: { tenantId: string }) => (
  <Filter
    name="group"
    named
    label={t("All groups", "全部分组")}
    choices={useGroups(tenantId).map(({ name }) => [name, name])}
  />
);

const columnsWith = (live: Live | undefined): PagedColumn<Device>[] => [
  {
    key: "device",
    title: t("Device", "设备"),
    share: 27,
    cell: (it) => (
      <>
        <div class="one-line">
          <DeviceLink of={it} name={it.name} />
        </div>
        <div class="note one-line">
          <Name>{it.deviceId}</Name>
        </div>
      </>
    ),
  },
  {
    key: "place",
    title: t("Gateway and groups", "网关和分组"),
    share: 30,
    optional: true,
    cell: (it) => (
      <>
        <div class="one-line">
          <GatewayLink of={it} />
        </div>
        <div class="note one-line">
          <Name>{list(it.groups)}</Name>
        </div>
      </>
    ),
  },
  {
    key: "state",
    title: t("State", "状态"),
    share: 17,
    cell: (it) => {
      const points = pointsOf(live, it);
      const ts = newestTs(points);
      return (
        <>
          <div class="badge-line">{live && <Presence device={it} points={points} />}</div>
          <div class="note one-line">{ts !== null && <Age ts={ts} />}</div>
        </>
      );
    },
  },
  {
    key: "value",
    title: t("Latest value", "最新值"),
    share: 21,
    numeric: true,
    cell: (it) => {
      const [first] = pointsOf(live, it);
      return (
        <>
          <div class="one-line">{first ? <LiveValue of={first} device={it} /> : "–"}</div>
          <div class="note one-line">
            {first && <PointName name={first.point} />} {first && ratioNote(first)}
          </div>
        </>
      );
    },
  },
];

export function DeviceList({ tenantId, gatewayId }: { tenantId: string; gatewayId?: string }) {
  const chosen = { search: useQuery("q"), group: useQuery("group"), silent: useQuery("silent") };
  const cursor = useQuery("cursor");
  const path = pathOf("devices", { tenantId, gatewayId, ...chosen, cursor, limit: 50 });
  const poll = useAnswer<Page & { devices: Device[] }>(path);
  const deviceId = poll.data?.devices.map((it) => it.deviceId) ?? [];
  const live = useAnswer<Live>(
    deviceId.length ? pathOf("live", { tenantId }, { deviceId }) : null,
    3000,
  );
  return (
    <Current>
      <Card>
        <PagedTable
          id="devices"
          label={t("Devices", "设备")}
          poll={poll}
          view={path}
          rows={(it) => it.devices}
          next={(it) => it.next}
          rowKey={(it) => `${it.tenantId}:${it.deviceId}`}
          columns={columnsWith(live.data)}
          toolbar={
            <>
              <SearchBox label={t("Name, id or meter number", "名称、编号或表号")} />
              {!gatewayId && <GroupFilter tenantId={tenantId} />}
              <Filter
                name="silent"
                label={t("All states", "全部状态")}
                choices={[["true", t("Silent", "未上报")]]}
              />
            </>
          }
          summary={({ devices, next }) =>
            next || cursor
              ? counted(devices.length, "on this page", "on this page", "台（本页）")
              : counted(devices.length, "device", "devices", "台设备")
          }
          empty={
            Object.values(chosen).some(Boolean)
              ? t("No device matches.", "没有匹配的设备。")
              : t(
                  "There are no devices yet. They appear when a gateway sends its list.",
                  "还没有设备。网关上报设备清单后，它们会显示在这里。",
                )
          }
        />
      </Card>
    </Current>
  );
}

export const Devices = () => (
  <Screen title={t("Devices", "设备")} actions={<TenantSelect />}>
    <DeviceList tenantId={useTenant()} />
  </Screen>
);
