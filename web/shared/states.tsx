// The states of devices, links and commands, and what a command can do.

import { lookUp, nameIn, type Words } from "./language";
import { Badge, type Tone } from "./parts";

const STATES: Record<string, readonly [english: string, chinese: string, tone: Tone]> = {
  up: ["Up", "正常", "good"],
  down: ["Down", "中断", "bad"],
  connecting: ["Connecting", "连接中", "busy"],
  stopped: ["Stopped", "已停止", "neutral"],
  online: ["Online", "在线", "good"],
  offline: ["Offline", "离线", "bad"],
  stale: ["Stale", "数据陈旧", "doubtful"],
  disabled: ["Disabled", "已停用", "neutral"],
  unknown: ["Unknown", "未知", "doubtful"],
  queued: ["Queued", "排队中", "busy"],
  running: ["Running", "执行中", "busy"],
  sent: ["Sent", "已下发", "busy"],
  succeeded: ["Done", "成功", "good"],
  partial: ["Partly done", "部分成功", "doubtful"],
  failed: ["Failed", "失败", "bad"],
  expired: ["Expired", "已过期", "bad"],
  cancelled: ["Cancelled", "已取消", "neutral"],
};

export const stateLabel = (state: string): string => nameIn(STATES, state);
export const stateTone = (state: string): Tone => lookUp(STATES, state)?.[2] ?? "neutral";

export const State = ({ state }: { state: string }) => (
  <Badge tone={stateTone(state)}>{stateLabel(state)}</Badge>
);

/** Of a command that has not ended. */
export const isGoing = (state: string): boolean => ["queued", "running", "sent"].includes(state);

const ACTIONS: Record<string, Words> = {
  read: ["Read", "抄读"],
  write: ["Write", "写入"],
  "set-clock": ["Set the clock", "校时"],
  downlink: ["Downlink", "下发"],
  refetch: ["Fetch history again", "重新补抄"],
  relay: ["Relay", "拉合闸"],
  "relay trip": ["Cut the power", "跳闸"],
  "relay close": ["Restore the power", "合闸"],
  "relay keep-power": ["Keep the power on", "保电"],
  "relay release": ["End keep-power", "解除保电"],
  valve: ["Valve", "阀控"],
  "valve open": ["Open the valve", "开阀"],
  "valve close": ["Close the valve", "关阀"],
  "set-tariff": ["Set the tariff periods", "设置费率时段"],
  freeze: ["Freeze", "瞬时冻结"],
  passthrough: ["Pass a frame through", "透传"],
  archive: ["Archive", "档案"],
};

export function actionLabel(action: string, to?: string | null): string {
  return nameIn(ACTIONS, lookUp(ACTIONS, `${action} ${to}`) ? `${action} ${to}` : action);
}

/** The items of a read. Any other is a point's name. */
export const ITEMS: Record<string, Words> = {
  energy: ["Energy", "电能示值"],
  instant: ["Instant values", "瞬时量"],
  demand: ["Demand", "需量"],
  ratio: ["Ratio", "变比"],
  tariff: ["Tariff periods", "费率时段"],
  prepaid: ["Prepaid", "预付费"],
  clock: ["Clock", "时钟"],
  status: ["Status", "状态"],
  version: ["Version", "版本"],
  relay: ["Relay", "继电器"],
  valve: ["Valve", "阀门"],
  months: ["Past months", "历史月结算"],
};
