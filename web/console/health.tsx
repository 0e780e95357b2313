// What the hub itself keeps failing at.

import { duration, list, say, t, unanswered, useStore, type Words } from "../shared";
import { useSession } from "./session";

export interface HubProblem {
  part: string;
  cannot: string;
  sinceTs: number;
}

export interface Health {
  problems?: HubProblem[];
}

const KAFKA = /Kafka|partition|group|offsets|topics|DLQ/;

/** By the hub's English for what it cannot do. */
const SUBJECTS: [RegExp, Words][] = [
  [KAFKA, ["use Kafka", "使用 Kafka"]],
  [/catalog|live value$/, ["read its catalog", "读取设备目录"]],
  [/Redis/, ["use Redis", "使用缓存服务"]],
  [/rollouts/, ["move the rollouts on", "推进发布"]],
  [/missing records/, ["ask gateways for missing records", "向网关索取缺失的记录"]],
  [/webhook/, ["call the webhook", "推送通知"]],
  [/connection/, ["take more connections", "接受更多连接"]],
  [/./, ["use its store", "使用历史库"]],
];

export const isCutOff = (problems: HubProblem[]): boolean =>
  problems.some((it) => it.cannot === "reach Kafka");

/** It lies over the page, so that nothing moves when it comes. */
export function HealthNotice({ problems }: { problems: HubProblem[] }) {
  const { now } = useSession();
  if (useStore(unanswered) || !problems.length) return null;
  const subjects = SUBJECTS.filter((subject) =>
    problems.some(({ cannot }) => SUBJECTS.find(([form]) => form.test(cannot)) === subject),
  );
  const what = list(subjects.map(([, words]) => say(words)));
  const since = duration(Math.max(0, now - Math.min(...problems.map((it) => it.sinceTs))));
  return (
    <div id="hub-problems">
      <b role="alert">{t(`The hub cannot ${what}.`, `平台服务无法${what}。`)}</b>{" "}
      {isCutOff(problems) &&
        t(
          "Live values and the gateways' states are not current. ",
          "实时值和网关状态已不是当前值。",
        )}
      {t(`It has lasted ${since}. Its log has the cause.`, `已持续 ${since}，原因见其日志。`)}
    </div>
  );
}
