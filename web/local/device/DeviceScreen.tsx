import { age, href, Loaded, Name, Screen, t, Tabs, usePoll } from "../../shared";
import { Events } from "../Events";
import { DeviceState, inPath, stateOf, useSite } from "../site";
import { read, reworded } from "../tasks/sending";
import type { Device } from "../types";
import { Commands } from "./Commands";
import { Frames } from "./Frames";
import { History } from "./History";
import { Values } from "./Values";

const REFRESH_MS = 2000;

function Tab({ device, tab }: { device: Device; tab: string }) {
  switch (tab) {
    case "commands":
      return <Commands device={device} />;
    case "history":
      return <History device={device} />;
    case "events":
      return <Events deviceId={device.id} />;
    case "frames":
      return <Frames device={device} />;
    default:
      return <Values device={device} />;
  }
}

export function DeviceScreen({ id, tab }: { id: string; tab: string }) {
  const { nowTs } = useSite();
  const poll = usePoll<Device>(`devices/${inPath(id)}`, REFRESH_MS, { exact: true });
  const tabs = [
    ["", t("Values", "数据")],
    ["commands", t("Commands", "操作")],
    ["history", t("History", "历史")],
    ["events", t("Events", "事件")],
    ["frames", t("Frames", "报文")],
  ] as const;
  const device = poll.data;
  const subtitle = (
    <span class="one-line">
      <Name>{[device?.name && id, device?.link].filter(Boolean).join(" · ")}</Name>
    </span>
  );
  return (
    <Screen
      title={device?.name ?? id}
      named
      subtitle={subtitle}
      back={{ href: href(["devices"]), label: t("Devices", "设备") }}
    >
      <Loaded poll={{ ...poll, error: reworded(poll.error) }}>
        {(device) => (
          <>
            <div id="standing" class={`card standing ${stateOf(device)}`}>
              <div>
                <span class="one-line">
                  <DeviceState device={device} />{" "}
                  <span class="note">
                    {device.lastSeenTs
                      ? t(
                          `Heard ${age(device.lastSeenTs, nowTs)}`,
                          `最近通信：${age(device.lastSeenTs, nowTs)}`,
                        )
                      : t("Not heard yet", "尚未通信")}
                  </span>
                </span>
                <span class="note two-lines">
                  {device.lastError ??
                    (device.state === "online" &&
                      t("It answers without a fault.", "通信正常，没有故障。"))}
                </span>
              </div>
              <button
                id="read"
                type="button"
                class="primary"
                onClick={() => read({ deviceId: id })}
              >
                {t("Read", "抄读")}
              </button>
            </div>
            <Tabs
              label={t("About this device", "设备详情")}
              tabs={tabs.map(([path, label]) => ({
                label,
                href: href(["devices", id, path].filter(Boolean)),
                current: path === tab,
              }))}
            />
            <Tab device={device} tab={tab} />
          </>
        )}
      </Loaded>
    </Screen>
  );
}
