// What is wrong with the gateway and its devices, the gravest first.

import { count, duration, HOUR, href, t, type Tone } from "../shared";
import type { Overview } from "./types";

export interface Trouble {
  key: string;
  title: string;
  /** A name from outside, after the title. */
  name?: string;
  tone: Tone;
  reason: string;
  /** What follows from it, and what to do. */
  advice?: string;
  /** Where it is looked into. Without one, that is the check-up. */
  href?: string;
}

function ofUplink({ uplink, journal }: Overview): Trouble[] {
  const found: Trouble[] = [];
  if (uplink.state === "down") {
    const room = journal.hoursLeft === null ? "" : duration(journal.hoursLeft * HOUR);
    found.push({
      key: "uplink",
      title: t("The uplink is down", "上行链路中断"),
      tone: "bad",
      // Without the marks that librdkafka puts on an address.
      reason: (uplink.lastError ?? "").replace(/\/bootstrap\b|ipv[46]#/g, ""),
      advice:
        t(
          "Readings wait on the gateway, and are sent when it is back.",
          "数据暂存在网关上，恢复后自动补传。",
        ) + (room && t(` There is room for about ${room}.`, `约可再保存 ${room}。`)),
    });
  }
  for (const [name, reason] of Object.entries(uplink.topicErrors ?? {})) {
    found.push({ key: `topic ${name}`, title: t("Topic", "主题"), name, tone: "bad", reason });
  }
  if (uplink.quarantined) {
    const records = count(uplink.quarantined);
    found.push({
      key: "quarantined",
      title: t("Records were rejected", "有记录被拒收"),
      tone: "bad",
      reason: t(
        `The broker has rejected ${records} since the start.`,
        `启动以来 Kafka 已拒收 ${records} 条记录。`,
      ),
    });
  }
  return found;
}

function ofGateway(site: Overview): Trouble[] {
  const { configError, update, journal } = site;
  const found: Trouble[] = [];
  const add = (key: string, tone: Tone, title: string, reason: string, advice?: string) =>
    found.push({ key, tone, title, reason, advice });
  if (configError) {
    add(
      "config",
      "bad",
      t("The configuration is refused", "配置文件有误"),
      t(configError, site.configErrorZh ?? configError),
      t(
        "The last good one is running. Correct the file, and reload.",
        "网关正按上一份有效配置运行。请改正配置文件后重新加载。",
      ),
    );
  }
  if (journal.lastError)
    add("journal", "bad", t("The journal has a fault", "本地缓存故障"), journal.lastError);
  if (journal.unsentGapFrom !== null) {
    add(
      "gap",
      "bad",
      t("Records were lost", "有记录丢失"),
      t(
        "Some were given up before they could be sent. The platform will be told which.",
        "部分记录在上传前已被放弃，网关会向平台声明丢失的范围。",
      ),
    );
  }
  if (update?.state === "rolled_back" || update?.state === "refused") {
    const title =
      update.state === "refused"
        ? t(`Update ${update.number} was refused`, `第 ${update.number} 号更新被拒绝`)
        : t(`Update ${update.number} was rolled back`, `第 ${update.number} 号更新已回滚`);
    add(
      "update",
      "doubtful",
      title,
      t(update.detail ?? "", update.detailZh ?? update.detail ?? ""),
    );
  }
  if (!site.clockSynced) {
    add(
      "clock",
      "doubtful",
      t("The clock is not synced", "网关时钟未同步"),
      t(
        "Times may be wrong, and no device's clock can be set.",
        "记录的时间可能不准，也不能给设备校时。",
      ),
    );
  }
  return found;
}

function ofLinks({ links, unknownTerminals }: Overview): Trouble[] {
  const found: Trouble[] = [];
  for (const { id, lastError: reason } of links) {
    if (reason)
      found.push({ key: `link ${id}`, title: t("Link", "链路"), name: id, tone: "bad", reason });
  }
  for (const link of new Set(unknownTerminals.map((it) => it.link))) {
    const addresses = unknownTerminals
      .filter((it) => it.link === link)
      .map((it) => `"${it.address}"`);
    found.push({
      key: `strangers ${link}`,
      title: t("Not configured, on", "发现未配置的设备"),
      name: link,
      tone: "doubtful",
      reason: t(
        `These have called: ${addresses.join(", ")}`,
        `已收到其报文：${addresses.join("，")}`,
      ),
      href: href(["tools", "scan"], { link }),
    });
  }
  return found;
}

export function troubles(site: Overview): Trouble[] {
  const devices = site.problems.map((device): Trouble => ({
    key: `device ${device.id}`,
    title: device.state === "offline" ? t("Offline:", "离线：") : t("Warning:", "异常："),
    name: device.name ?? device.id,
    tone: device.state === "offline" ? "bad" : "doubtful",
    reason: device.lastError ?? "",
    href: href(["devices", device.id]),
  }));
  const all = [...ofUplink(site), ...ofGateway(site), ...ofLinks(site), ...devices];
  return [...all.filter((it) => it.tone === "bad"), ...all.filter((it) => it.tone !== "bad")];
}
