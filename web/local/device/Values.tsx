import {
  age,
  Amount,
  Card,
  count,
  dateTime,
  Empty,
  Facts,
  type Figure,
  list,
  Name,
  Notice,
  PointName,
  t,
} from "../../shared";
import { DeviceLink, QuantityValue, useSite } from "../site";
import type { Dated, Device, Meter } from "../types";

/** What a technician looks for first. */
const FIRST = [
  "energy_import",
  "volume",
  "heat_energy",
  "active_power",
  "voltage",
  "current",
  "power_factor",
];

function rank({ point }: Dated): number {
  const at = FIRST.indexOf(point.replace(/_[abcn]$/, ""));
  return at < 0 ? FIRST.length : at;
}

const ratios = ({ ct, pt }: { ct?: unknown; pt?: unknown }): string =>
  list([ct ? `CT ${String(ct)}` : "", pt ? `PT ${String(pt)}` : ""].filter(Boolean));

function ratioNote(device: Device): string {
  const configured = ratios(device);
  const own = (key: string) => Number(device.latest[key]?.value) > 1 && device.latest[key]?.value;
  const held = ratios({ ct: own("ct"), pt: own("pt") });
  if (device.isPrimary)
    return t("The meter applies its ratios itself.", "表计已自行乘以变比，示数为一次值。");
  if (configured) {
    return t(
      `${configured}. Where a value is multiplied, the meter's own is below it.`,
      `${configured}。已乘变比的数值，下方注明表计原始值。`,
    );
  }
  if (held) {
    return t(
      `The meter holds ${held}, but no ratio is configured. These values are not multiplied.`,
      `表内变比为 ${held}，但配置中没有变比，以下数值均未乘变比。`,
    );
  }
  return t(
    "No ratio is configured. These are the device's own values.",
    "未配置变比，以下为设备原始值。",
  );
}

function Latest({ device }: { device: Device }) {
  const { nowTs } = useSite();
  const rows = device.amounts
    .map((it, at) => ({ it, at }))
    .sort((a, b) => rank(a.it) - rank(b.it) || a.at - b.at);
  if (!rows.length)
    return <Empty>{t("No values since the gateway started.", "网关启动以来尚无数据。")}</Empty>;
  return (
    <>
      <p id="ratios" class="note">
        {ratioNote(device)}
      </p>
      <table id="values" class={device.state === "offline" ? "old" : undefined}>
        <tbody>
          {rows.map(({ it }) => (
            <tr key={it.point} data-point={it.point}>
              <th scope="row">
                <PointName name={it.point} />
                <span class="note block">{age(it.sourceTs, nowTs)}</span>
              </th>
              <td class="value">
                <QuantityValue of={it} />
                {it.multiplied && (
                  <span class="note block own">
                    {t("meter: ", "表显 ")}
                    <Amount value={String(device.latest[it.point]?.value)} />
                  </span>
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

function Answers({ device: { linkStats, lastError, queued } }: { device: Device }) {
  const { requests = 0, timeouts = 0, garbled = 0, medianMs = null } = linkStats ?? {};
  // Rounded down, so that one miss in thousands does not show as 100.
  const share = Math.floor((1000 * Math.max(0, requests - timeouts - garbled)) / requests) / 10;
  return (
    <Card id="answers" title={t("How it answers today", "今日通信质量")}>
      {requests ? (
        <Facts
          facts={[
            [
              t("Answered", "成功率"),
              <b>
                <Amount value={share} unit="%" />
              </b>,
            ],
            [
              t("Usual delay", "响应时间中位数"),
              medianMs !== null && <Amount value={medianMs} unit="ms" />,
            ],
            [t("Requests", "请求次数"), <Amount value={count(requests)} />],
            [t("No reply", "无应答"), <Amount value={count(timeouts)} />],
            [t("Garbled", "应答损坏"), <Amount value={count(garbled)} />],
            [t("Commands waiting", "排队中的任务"), <Amount value={queued} />],
          ]}
        />
      ) : (
        <p class="note">{t("The gateway has not polled it today.", "网关今日尚未轮询此设备。")}</p>
      )}
      {lastError && <Notice tone="doubtful">{lastError}</Notice>}
    </Card>
  );
}

function Meters({ meters }: { meters: Meter[] }) {
  const { timezone } = useSite();
  const noted = (label: string, value: Figure | null) => value !== null && `${label} ${value}`;
  return (
    <table id="meters">
      <thead>
        <tr>
          <th>{t("Meter", "表号")}</th>
          <th class="numeric">{t("Ratio", "变比")}</th>
        </tr>
      </thead>
      <tbody>
        {[...meters].reverse().map((it) => {
          const since = it.fromTs !== null && dateTime(it.fromTs, timezone).slice(0, 16);
          const parts = [
            since && t(`Since ${since}`, `${since} 起`),
            noted(t("opening", "装表示数"), it.opening),
            noted(t("closing", "拆表示数"), it.closing),
          ];
          return (
            <tr key={it.fromTs}>
              <td>
                <Name>{it.number ?? "–"}</Name>
                <span class="note block">{list(parts.filter((part) => part !== false))}</span>
              </td>
              <td class="numeric">{ratios(it) || "–"}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

export const Values = ({ device }: { device: Device }) => (
  <div class="columns wide-first">
    <Card title={t("Latest values", "最新数据")}>
      <Latest device={device} />
    </Card>
    <div class="columns single">
      <Card title={t("The device and its meters", "设备与换表记录")}>
        <Facts
          facts={[
            [t("Address", "通信地址"), device.source && <Name>{device.source}</Name>],
            [t("Groups", "分组"), device.groups && <Name>{list(device.groups)}</Name>],
            [t("Main meter", "上级总表"), device.parent && <DeviceLink id={device.parent} />],
          ]}
        />
        {device.meters.length > 0 && <Meters meters={device.meters} />}
      </Card>
      <Answers device={device} />
    </div>
  </div>
);
