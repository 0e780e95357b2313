// A gateway's events, in both languages.

import { count, lookUp, nameIn, t, type Words } from "./language";
import { Badge, Code, Name, type Tone } from "./parts";
import { PointName } from "./points";
import { actionLabel, stateLabel } from "./states";
import { dateTime, duration } from "./time";

const EVENTS: Record<string, readonly [english: string, chinese: string, tone?: Tone]> = {
  start: ["Agent started", "网关启动", "neutral"],
  journal_salvaged: ["Journal salvaged", "本地存储已抢救", "bad"],
  clock_synced: ["Clock synced", "时钟已同步", "good"],
  clock_skew: ["Clock is off", "时钟偏差"],
  online: ["Came online", "上线", "good"],
  offline: ["Went offline", "离线", "bad"],
  command: ["Command", "命令", "busy"],
  undecoded: ["Not decoded", "无法解析"],
  joined: ["Joined", "已入网", "good"],
  uplinks_missing: ["Uplinks lost", "上行丢失"],
  link_interrupted: ["Link interrupted", "链路曾中断"],
  alert: ["Alert", "设备告警", "bad"],
  history_missing: ["History missing", "历史数据缺失"],
  meter_changed: ["Meter changed", "换表", "busy"],
  register_decreased: ["Register fell", "示数下降", "bad"],
  register_jump: ["Register jumped", "示数突变"],
  register_rollover: ["Register rolled over", "示数翻转", "neutral"],
  meter_mismatch: ["Other meter", "表号与配置不符", "bad"],
  ratio_mismatch: ["Other ratio", "表内变比与配置不符", "bad"],
  reverse_power: ["Reverse power", "功率反向"],
  alarm: ["Alarm", "越限告警", "bad"],
  alarm_cleared: ["Alarm cleared", "告警解除", "good"],
  link_stats: ["The day's answers", "每日通信统计", "neutral"],
  inventory: ["Device list", "设备清单", "neutral"],
  connection_replaced: ["Connection replaced", "连接被替换"],
  address_conflict: ["Address conflict", "地址冲突", "bad"],
  reports_dropped: ["Reports dropped", "上报被丢弃", "bad"],
  rate_limited: ["Rate limited", "上报被限速"],
  events_missing: ["Events missing", "事件缺失"],
  terminal_initialised: ["Terminal initialised", "终端初始化", "neutral"],
  parameters_lost: ["Parameters lost", "参数丢失", "bad"],
  parameters_changed: ["Parameters changed", "参数变更", "neutral"],
  input_changed: ["Input changed", "状态量变位", "neutral"],
  meter_parameters_changed: ["Meter's parameters changed", "电能表参数变更"],
  current_circuit_fault: ["Current circuit fault", "电流回路异常", "bad"],
  voltage_circuit_fault: ["Voltage circuit fault", "电压回路异常", "bad"],
  meter_clock_fault: ["Meter's clock is off", "电能表时间超差"],
  meter_fault: ["Meter fault", "电能表故障", "bad"],
  power_off: ["Power off", "停电", "bad"],
  power_on: ["Power on", "上电", "good"],
  terminal_fault: ["Terminal fault", "终端故障", "bad"],
  voltage_limit: ["Voltage limit", "电压越限"],
  current_limit: ["Current limit", "电流越限"],
  register_went_back: ["Register went back", "电能表示度下降", "bad"],
  meter_read_failed: ["Meter not read", "抄表失败"],
  traffic_limit: ["Traffic limit", "通信流量超限"],
  meter_status_changed: ["Meter's status changed", "电能表状态字变位"],
  remote_trip: ["Remote trip", "遥控跳闸"],
  power_control_trip: ["Trip by power control", "功控跳闸"],
  energy_control_trip: ["Trip by energy control", "电控跳闸"],
  phase_sequence_fault: ["Phase sequence fault", "相序异常"],
  harmonics_limit: ["Harmonics limit", "谐波越限"],
  dc_input_limit: ["DC input limit", "直流模拟量越限"],
  unbalance_limit: ["Unbalance limit", "不平衡度越限"],
  capacitor_fault: ["Capacitor fault", "电容器投切自锁"],
  purchase_set: ["Purchase set", "购电参数设置", "neutral"],
  authentication_error: ["Authentication error", "消息认证错误"],
  energy_differential: ["Energy differential", "电能量差动越限"],
  energy_alarm: ["Energy alarm", "电控告警"],
  apparent_power_limit: ["Apparent power limit", "视在功率越限"],
  energy_out_of_tolerance: ["Energy out of tolerance", "电能量超差"],
  meter_racing: ["Meter racing", "电能表飞走", "bad"],
  meter_stopped: ["Meter stopped", "电能表停走", "bad"],
  ct_fault: ["CT fault", "电流互感器异常", "bad"],
  unknown_meter_found: ["Unknown meter found", "发现未知电表"],
  meter_cleared: ["Meter cleared", "电表清零", "bad"],
  clock_set: ["Clock set", "校时", "neutral"],
  cover_opened: ["Cover opened", "开表盖", "bad"],
  cover_closed: ["Cover closed", "合表盖", "neutral"],
  terminal_cover_opened: ["Terminal cover opened", "开端钮盖", "bad"],
  terminal_cover_closed: ["Terminal cover closed", "合端钮盖", "neutral"],
  relay_tripped: ["Relay tripped", "跳闸"],
  relay_closed: ["Relay closed", "合闸", "good"],
  magnetic_field: ["Magnetic field", "恒定磁场干扰", "bad"],
  magnetic_field_ended: ["Magnetic field ended", "磁场干扰结束", "neutral"],
  device_event: ["Device's event", "设备事件"],
  device_event_ended: ["Device's event ended", "设备事件结束", "neutral"],
};

const REASONS: Record<string, Words> = {
  not_held: ["the device does not hold it", "设备中没有该数据"],
  no_reply: ["no reply", "无应答"],
  beyond_horizon: ["too long ago", "超出补抄期限"],
  not_polled: ["not reached at midnight", "零点未抄到"],
  overwritten: ["overwritten", "已被覆盖"],
  session_lost: ["session lost", "会话丢失"],
  restart: ["restart", "网关重启"],
  journal_unavailable: ["journal unavailable", "本地存储不可用"],
};

export const eventLabel = (event: string): string => nameIn(EVENTS, event);
export const eventTone = (event: string): Tone => lookUp(EVENTS, event)?.[2] ?? "doubtful";

export const EventName = ({ event }: { event: string }) => (
  <Badge tone={eventTone(event)}>
    {lookUp(EVENTS, event) ? eventLabel(event) : <Name>{event}</Name>}
  </Badge>
);

type Detail = Record<string, unknown>;

const plain = (value: unknown): string =>
  typeof value === "object" ? JSON.stringify(value) : String(value);

function words(event: string, detail: Detail, zone: string): string | null {
  const text = (key: string) => plain(detail[key] ?? "–");
  const time = (key: string) => dateTime(Number(detail[key]), zone).slice(0, 16);
  const period = () => `${time("fromTs")} – ${time("toTs")}`;
  switch (event) {
    case "online":
    case "inventory":
    case "clock_synced":
      return "";
    case "start":
      return t(`Version ${text("version")}`, `版本 ${text("version")}`);
    case "offline":
      if (!detail.lastSeenTs) return t("Never heard", "从未通信");
      return t(`Last heard ${time("lastSeenTs")}`, `最近通信 ${time("lastSeenTs")}`);
    case "clock_skew": {
      const by = duration(Math.abs(Number(detail.aheadMs)));
      return Number(detail.aheadMs) > 0
        ? t(`${by} ahead`, `快 ${by}`)
        : t(`${by} behind`, `慢 ${by}`);
    }
    case "command": {
      const to = detail.to ?? (detail.values as Detail | undefined)?.to;
      return `${actionLabel(text("action"), plain(to))} · ${stateLabel(text("state"))}`;
    }
    case "history_missing":
      return `${period()} · ${nameIn(REASONS, text("reason"))}`;
    case "meter_changed":
    case "connection_replaced":
    case "register_decreased":
    case "register_jump":
    case "register_rollover":
      return `${text("previous")} → ${text("current")}`;
    case "meter_mismatch":
    case "ratio_mismatch":
      return t(
        `Configured ${text("expected")}, found ${text("found")}`,
        `配置为 ${text("expected")}，实际为 ${text("found")}`,
      );
    case "reverse_power":
      return text("value");
    case "alarm":
    case "alarm_cleared":
      return detail.side === "below"
        ? t(
            `${text("value")}, lower limit ${text("limit")}`,
            `${text("value")}，下限 ${text("limit")}`,
          )
        : t(
            `${text("value")}, upper limit ${text("limit")}`,
            `${text("value")}，上限 ${text("limit")}`,
          );
    case "link_stats": {
      const [asked, silent] = [count(Number(detail.requests)), count(Number(detail.timeouts))];
      return t(`${asked} requests, ${silent} unanswered`, `请求 ${asked} 次，无应答 ${silent} 次`);
    }
    case "uplinks_missing":
    case "reports_dropped":
      return t(`${text("count")} lost`, `丢失 ${text("count")} 条`);
    case "link_interrupted":
    case "events_missing":
      return lookUp(REASONS, text("reason")) ? nameIn(REASONS, text("reason")) : null;
    default:
      return null;
  }
}

/** In words where its fields are known, and otherwise the fields as the record has them. */
export function EventDetail(props: { event: string; detail?: Detail | null; zone: string }) {
  const detail = props.detail ?? {};
  const said = words(props.event, detail, props.zone);
  if (said === null) {
    const fields = Object.entries(detail).map(([key, value]) => `${key}=${plain(value)}`);
    return fields.length ? <Code>{fields.join(" ")}</Code> : null;
  }
  return (
    <>
      {typeof detail.point === "string" && (
        <>
          <PointName name={detail.point} />
          {" · "}
        </>
      )}
      {said}
      {typeof detail.by === "string" && (
        <>
          {" · "}
          <Name>{detail.by}</Name>
        </>
      )}
    </>
  );
}
