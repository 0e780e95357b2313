// What can be wrong with a gateway, and what to do about it.

import { Badge, count, counted, lookUp, nameIn, t, type Tone } from "../../shared";
import type { Gateway } from "./types";

export const PROBLEMS: Record<string, readonly [english: string, chinese: string, tone: Tone]> = {
  down: ["Down", "中断", "bad"],
  missing: ["Missing records", "记录缺失", "bad"],
  config_refused: ["Config refused", "配置被拒", "bad"],
  stopped: ["Stopped", "已停止", "doubtful"],
  behind: ["Behind", "数据积压", "doubtful"],
  update_failed: ["Update failed", "更新失败", "doubtful"],
  dead_letters: ["Dead letters", "有死信", "doubtful"],
  devices_offline: ["Devices offline", "设备离线", "doubtful"],
};

export const ProblemBadge = ({ problem }: { problem: string }) => (
  <Badge tone={lookUp(PROBLEMS, problem)?.[2] ?? "doubtful"}>{nameIn(PROBLEMS, problem)}</Badge>
);

/** In a few words, with its figure. */
export function summaryOf(problem: string, gateway: Gateway): string {
  switch (problem) {
    case "down":
      return t("No heartbeat", "心跳中断");
    case "missing":
      return counted(gateway.missing, "record missing", "records missing", "条记录缺失");
    case "behind":
      return counted(gateway.backlog ?? 0, "record waiting", "records waiting", "条记录待上传");
    case "dead_letters":
      return counted(gateway.deadLetters, "dead letter", "dead letters", "条死信");
    case "devices_offline": {
      const offline = gateway.heartbeat?.devices?.offline ?? 0;
      return counted(offline, "device offline", "devices offline", "台设备离线");
    }
    case "config_refused":
      return t("Runs its last good one", "正使用上一份有效配置");
    default:
      return nameIn(PROBLEMS, problem);
  }
}

export function adviceOn(problem: string, gateway: Gateway): string {
  const [missing, backlog] = [count(gateway.missing), count(gateway.backlog ?? 0)];
  switch (problem) {
    case "down":
      return t(
        "Three heartbeats are overdue. Check its power and its network. If it still runs, it keeps its readings and sends them when it is back.",
        "已连续三次没有收到心跳，请检查网关的供电和网络。只要网关仍在运行，数据就会保存在本地，恢复后自动补传。",
      );
    case "stopped":
      return t(
        "Its agent was stopped, so nothing is being read. Start it on the gateway.",
        "网关程序已被停止，目前没有采集数据。请在网关上启动它。",
      );
    case "missing":
      if (gateway.unavailable >= gateway.missing) {
        return t(
          `${missing} of its records never reached the hub, and the gateway no longer has them.`,
          `有 ${missing} 条记录没有到达平台，网关上也已不再保存。`,
        );
      }
      return t(
        `Kafka took ${missing} of its records that the hub has never seen. If the hub does not get them back by itself, send them again from the gateway with `,
        `有 ${missing} 条记录已被 Kafka 接收，但平台没有收到。如果平台未能自动补回，可在网关上重新发送：`,
      );
    case "config_refused":
      return t(
        "Its configuration file has a fault, so it runs the last good one. ",
        "配置文件有误，网关正使用上一份有效配置运行。",
      );
    case "behind":
      return t(
        `${backlog} records are waiting on the gateway, so its history here is not complete yet.`,
        `网关上还有 ${backlog} 条记录等待上传，平台上的历史数据暂不完整。`,
      );
    case "update_failed":
      return t("Its last update did not take effect. ", "最近一次更新没有生效。");
    case "dead_letters":
      return t("Some of its records could not be stored. ", "部分记录未能入库。");
    case "devices_offline":
      return t("Some of its devices do not answer it. ", "部分设备没有应答。");
    default:
      return "";
  }
}
