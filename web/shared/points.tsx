// The standard point names, in both languages.

import { list, lookUp, say, t, type Words } from "./language";
import { Name } from "./parts";

const STEMS: Record<string, Words> = {
  energy_import: ["Import energy", "正向有功电能"],
  energy_export: ["Export energy", "反向有功电能"],
  reactive_energy_import: ["Import reactive energy", "正向无功电能"],
  reactive_energy_export: ["Export reactive energy", "反向无功电能"],
  reactive_energy_q1: ["Reactive energy, quadrant 1", "一象限无功电能"],
  reactive_energy_q2: ["Reactive energy, quadrant 2", "二象限无功电能"],
  reactive_energy_q3: ["Reactive energy, quadrant 3", "三象限无功电能"],
  reactive_energy_q4: ["Reactive energy, quadrant 4", "四象限无功电能"],
  volume: ["Volume", "累计流量"],
  heat_energy: ["Heat", "累计热量"],
  cooling_energy: ["Cooling", "累计冷量"],
  active_power: ["Active power", "有功功率"],
  reactive_power: ["Reactive power", "无功功率"],
  apparent_power: ["Apparent power", "视在功率"],
  voltage: ["Voltage", "电压"],
  current: ["Current", "电流"],
  frequency: ["Frequency", "频率"],
  power_factor: ["Power factor", "功率因数"],
  max_demand_import: ["Import peak demand", "正向有功最大需量"],
  max_demand_export: ["Export peak demand", "反向有功最大需量"],
  ct: ["CT ratio", "电流变比"],
  pt: ["PT ratio", "电压变比"],
  credit_remaining: ["Credit left", "剩余金额"],
  credit_overdrawn: ["Credit overdrawn", "透支金额"],
  credit_purchased: ["Credit bought", "累计购电金额"],
  purchase_count: ["Purchases", "购电次数"],
  energy_remaining: ["Energy left", "剩余电量"],
  energy_overdrawn: ["Energy overdrawn", "透支电量"],
  energy_purchased: ["Energy bought", "累计购电量"],
  energy_credit_limit: ["Overdraft limit", "赊欠门限电量"],
  energy_alarm_level: ["Alarm level", "报警电量"],
  energy_in_fault: ["Energy during faults", "故障电量"],
  vendor: ["Maker", "厂商"],
  meter_number: ["Meter number", "表号"],
  model: ["Model", "型号"],
  software_version: ["Software version", "软件版本"],
  software_date: ["Software date", "软件日期"],
  capacity_code: ["Capacity code", "容量信息码"],
  protocol_version: ["Protocol version", "协议版本"],
  hardware_version: ["Hardware version", "硬件版本"],
  hardware_date: ["Hardware date", "硬件日期"],
  tariff: ["Tariff periods", "费率时段"],
  tariff_slots: ["Tariff slots", "费率时段原始值"],
  temperature: ["Temperature", "温度"],
  humidity: ["Humidity", "湿度"],
  battery_voltage: ["Battery voltage", "电池电压"],
  battery_percent: ["Battery", "电池电量"],
  rssi: ["Signal strength", "信号强度"],
  snr: ["Signal to noise", "信噪比"],
  status_word: ["Status word", "状态字"],
  clock: ["Clock", "时钟"],
  meter_clock: ["Meter's clock", "表计时钟"],
  heat_power: ["Heat power", "热功率"],
  flow_rate: ["Flow", "瞬时流量"],
  supply_temperature: ["Supply temperature", "供水温度"],
  return_temperature: ["Return temperature", "回水温度"],
  operating_hours: ["Operating hours", "累计工作时间"],
  relay: ["Relay", "继电器"],
  valve: ["Valve", "阀门"],
};

const PREFIXES: Record<string, Words> = {
  day_end_: ["daily freeze", "日冻结"],
  month_end_: ["monthly freeze", "月冻结"],
  curve_: ["curve", "曲线"],
  interval_: ["in the interval", "时段用量"],
  settlement_: ["at settlement", "结算日"],
};

const TARIFFS: Words[] = [
  ["sharp", "尖"],
  ["peak", "峰"],
  ["flat", "平"],
  ["valley", "谷"],
];

export function tariffName(number: number): string {
  const words = TARIFFS[number - 1];
  return words ? say(words) : t(`tariff ${number}`, `费率 ${number}`);
}

/** A name's stem, and what stands around it. */
function split(name: string): [Words, string[]] | null {
  const whole = lookUp(STEMS, name);
  if (whole) return [whole, []];
  const within = (rest: string, part: string): [Words, string[]] | null => {
    const inner = split(rest);
    return inner && [inner[0], [...inner[1], part]];
  };
  for (const [prefix, words] of Object.entries(PREFIXES)) {
    if (name.startsWith(prefix)) return within(name.slice(prefix.length), say(words));
  }
  const [, months, settled = ""] = /^settled_(\d+)_(.+)$/.exec(name) ?? [];
  if (months) return within(settled, t(`${months} months back`, `上 ${months} 月结算`));
  const [, rest = "", suffix = ""] = /^(.+)_([abcn]|t\d\d?|time|\d)$/.exec(name) ?? [];
  if (!suffix || (/^\d/.test(suffix) && rest !== "status_word")) return null;
  if (suffix === "time") return within(rest, t("time", "发生时间"));
  if (suffix.length > 1) return within(rest, tariffName(Number(suffix.slice(1))));
  const phase = suffix.toUpperCase();
  return within(rest, /\d/.test(suffix) ? suffix : t(`phase ${phase}`, `${phase} 相`));
}

export const isStandardPoint = (name: string): boolean => split(name) !== null;

/** A name that is not a standard one stays as it is. */
export function pointLabel(name: string): string {
  const [stem, parts = []] = split(name) ?? [];
  if (!stem) return name;
  return say(stem) + (parts.length ? t(` (${list(parts)})`, `（${list(parts)}）`) : "");
}

export const PointName = ({ name }: { name: string }) =>
  isStandardPoint(name) ? <>{pointLabel(name)}</> : <Name>{name}</Name>;

const POSITIONS: Record<string, Record<string, Words>> = {
  relay: {
    on: ["On", "合闸"],
    off: ["Off", "跳闸"],
    trip_pending: ["About to trip", "等待跳闸"],
    close_allowed: ["Allowed to close", "允许合闸"],
  },
  valve: { open: ["Open", "开"], closed: ["Closed", "关"], fault: ["Fault", "异常"] },
};

/** A value as it came, or in words if it is a switch's position or a boolean. */
export function valueText(point: string, value: unknown): string {
  if (typeof value === "boolean") return value ? t("Yes", "是") : t("No", "否");
  const words = lookUp(lookUp(POSITIONS, point) ?? {}, String(value));
  return words ? say(words) : String(value);
}
