// Why a record could not be stored, and what mends it.

import { lookUp, say, type Words } from "../../shared";

const CATALOG: Words = ["Put the catalog right, then replay.", "请先更正设备目录，再重放。"];
const CLOCK: Words = [
  "Set the clock of the gateway or the device. Once a gateway's is set, its letters close by themselves.",
  "请校准网关或设备的时钟。网关时钟同步后，相应的死信会自动关闭。",
];
const SENDER: Words = [
  "A replay does not help. Check what sent it.",
  "重放无法解决，请检查发送方。",
];

export const REASONS: Record<string, readonly [english: string, chinese: string, advice: Words]> = {
  unknown_device: [
    "Unknown device",
    "未知设备",
    [
      "Add the device or its gateway to the catalog, then replay.",
      "请把该设备或其网关加入设备目录，再重放。",
    ],
  ],
  unknown_gateway: [
    "Unknown gateway",
    "未知网关",
    ["Add the gateway to the catalog, then replay.", "请把该网关加入设备目录，再重放。"],
  ],
  unknown_point: [
    "Unknown point",
    "未知点位",
    [
      "Add the point to the device's model, then replay while Kafka still has the records.",
      "请把点位加入设备的物模型，并在 Kafka 清除记录前重放。",
    ],
  ],
  wrong_tenant: ["Wrong tenant", "租户不符", CATALOG],
  wrong_gateway: ["Wrong gateway", "网关不符", CATALOG],
  wrong_topic: ["Wrong topic", "主题不符", SENDER],
  invalid_value: [
    "Invalid value",
    "数值无效",
    [
      "The value does not fit the point's type in the catalog.",
      "数值与设备目录中该点位的类型不符。",
    ],
  ],
  future_time: ["Time in the future", "时间超前", CLOCK],
  bad_time: ["Implausible time", "时间无效", CLOCK],
  too_late: [
    "Too late",
    "到达过晚",
    ["A replay stores it however late it is.", "重放即可入库，不受时限约束。"],
  ],
  store_refused: [
    "Store refused it",
    "历史库拒收",
    ["Mend what the store objects to, then replay.", "请排除历史库拒收的原因，再重放。"],
  ],
  too_many_devices: [
    "Too many devices",
    "设备过多",
    ["Its gateway has reached its limit of devices.", "该网关的设备数已达上限。"],
  ],
  too_many_points: [
    "Too many points",
    "点位过多",
    [
      "The message or its gateway has more points than is allowed.",
      "该消息或该网关的点位数超过上限。",
    ],
  ],
  bad_inventory: ["Bad device list", "设备清单无效", SENDER],
  bad_message: ["Bad message", "消息格式错误", SENDER],
  schema_version: [
    "Unknown format",
    "格式版本不支持",
    ["Upgrade the hub, then replay.", "请升级平台服务，再重放。"],
  ],
  expired: ["Gone from Kafka", "已被 Kafka 清除", SENDER],
};

export function adviceOn(reason: string): string {
  const advice = lookUp(REASONS, reason)?.[2];
  return advice ? say(advice) : "";
}
