// Why a command failed. A gateway explains that in its own language, which may not be the reader's.

import { language, lookUp, Refusal, say, t, type Words } from "../../shared";

const REASONS: Record<string, Words> = {
  timeout: ["The device did not reply.", "设备没有应答。"],
  bad_reply: ["The reply could not be understood.", "设备的应答无法解析。"],
  link_lost: ["The link was lost.", "通信链路中断。"],
  link_down: ["The link is down.", "通信链路不通。"],
  internal: ["The gateway had a fault of its own.", "网关内部出错。"],
  interrupted: ["The gateway restarted meanwhile.", "执行期间网关重启。"],
  denied: ["The device refused.", "设备拒绝了请求。"],
  no_data: ["The device has no such data.", "设备中没有该数据。"],
  unsupported: ["The device does not support that.", "设备不支持此操作。"],
  device_offline: ["The device is offline.", "设备离线。"],
  gateway_offline: ["Its gateway is down, so nothing was sent.", "网关离线，命令未发出。"],
  no_result: ["The gateway has not answered. It may have run.", "网关没有回复，命令可能已经执行。"],
  clock_unsynced: ["The gateway's clock is not synced.", "网关时钟未同步。"],
  journal_unavailable: ["The gateway cannot write to its storage.", "网关无法写入本地存储。"],
  storage_reset: [
    "The gateway's storage was reset. It may have run before.",
    "网关存储已重置，命令此前可能已经执行。",
  ],
  not_run: ["The command ended before this item.", "命令在执行此项前中止。"],
  clock_too_far_off: ["The clock is too far off for a broadcast.", "时钟偏差过大，无法广播校时。"],
  near_midnight: ["A clock is not set near midnight.", "零点前后不能校时。"],
  once_per_day: ["That can be done only once a day.", "每天只能执行一次。"],
  not_confirmed: [
    "It was sent and not confirmed. Read the device back.",
    "已下发但未得到确认，请抄读核实。",
  ],
  no_receipt: ["No receipt has come.", "没有收到回执。"],
  unconfirmed: ["It was sent without asking for a receipt.", "已下发，未要求回执。"],
  undeliverable: ["The network could not deliver it.", "网络无法送达。"],
  expired: ["Its time ran out before it was sent.", "命令在下发前已过期。"],
  cancelled: ["It was cancelled.", "命令已取消。"],
  unreachable: ["The device did not answer, so nothing was sent.", "设备无应答，命令未下发。"],
  password_refused: ["The meter refused the password.", "电表密码错误或未授权。"],
  keep_power: ["Keep-power is on. End it first.", "电表处于保电状态，请先解除保电。"],
  still_closed: [
    "The meter accepted, but the power is still on.",
    "电表已接受命令，但仍处于合闸状态。",
  ],
  still_open: [
    "The meter accepted, but the power is still off.",
    "电表已接受命令，但仍处于跳闸状态。",
  ],
  awaiting_button: ["The meter is waiting for its button.", "已允许合闸，需按下电表上的按钮。"],
  not_applied: [
    "The device accepted, but nothing has changed.",
    "设备已接受命令，但状态没有改变。",
  ],
  valve_fault: ["The valve has a fault.", "阀门故障。"],
  archive_differs: ["The terminal's archive differs.", "终端档案不一致。"],
  invalid_command: ["The command is not valid.", "命令无效。"],
  unknown_point: ["The device has no such point.", "设备没有这个点位。"],
  not_writable: ["That point cannot be written.", "该点位不可写。"],
  invalid_value: ["The value is not valid for that point.", "该点位不接受这个值。"],
  out_of_range: ["The value is out of range.", "数值超出允许范围。"],
  forbidden: ["The token may not do that.", "令牌无权执行此操作。"],
  control_disabled: [
    "The gateway does not allow that for this device.",
    "网关没有为此设备开启该项控制。",
  ],
  unknown_device: ["The gateway has no such device.", "网关上没有这台设备。"],
  superseded: ["A newer command has taken its place.", "已被更新的命令取代。"],
  unexpected_count: ["The number of devices is not as expected.", "设备数量与预期不符。"],
  cmd_id_conflict: ["Another command has this id.", "命令编号已被占用。"],
  not_cancellable: ["It can no longer be cancelled.", "命令已无法取消。"],
  queue_full: ["Too many commands are waiting.", "排队的命令过多。"],
  task_list_full: ["The gateway has no room for more commands.", "网关的命令存储已满。"],
  stopping: ["The gateway is stopping.", "网关正在停止。"],
  dry_run: ["It was only a trial, and nothing was sent.", "仅为演练，没有实际下发。"],
};

/** A text of only numbers and units is in both. */
export function isInReadersLanguage(text: string): boolean {
  const hasChinese = /[\u4e00-\u9fff]/.test(text);
  const hasEnglish = /[a-z]{2}/.test(text.replace(/kvarh?|kWh/g, ""));
  return text !== "" && (language.value === "zh" ? hasChinese || !hasEnglish : !hasChinese);
}

/** The gateway's own words where they can be read, since they say more. The hub's name routes. */
export function reasonOf(code: string | undefined, told = ""): string {
  if (told && isInReadersLanguage(told) && !/\/v1\/|whenOnline/.test(told)) return told;
  if (!code) return "";
  const words = lookUp(REASONS, code);
  return words ? say(words) : t(`It failed with \`${code}\`.`, `失败，错误码 \`${code}\`。`);
}

/** For a request that the hub or a gateway may refuse. */
export function inReadersWords(error: unknown): never {
  if (!(error instanceof Refusal)) throw error;
  throw new Error(
    lookUp(REASONS, error.code) ? reasonOf(error.code, error.message) : error.message,
  );
}
