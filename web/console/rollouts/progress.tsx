// Where a rollout stands.

import { Badge, count, lookUp, nameIn, say, t, type Tone } from "../../shared";

export interface Rollout {
  number: number;
  title: string;
  state: string;
  reason: string | null;
  reasonZh: string | null;
  createdTs: number;
  by: string;
  wave: number;
  waves: number;
  counts: Record<string, number | undefined>;
}

type States = Record<string, readonly [english: string, chinese: string, tone: Tone]>;

const STATES: States = {
  running: ["Running", "进行中", "busy"],
  paused: ["Paused", "已暂停", "doubtful"],
  done: ["Done", "已完成", "good"],
  rolling_back: ["Rolling back", "回退中", "doubtful"],
  rolled_back: ["Rolled back", "已回退", "bad"],
  superseded: ["Superseded", "已被取代", "neutral"],
};

/** In the order of the bar. */
export const GATEWAY_STATES: States = {
  kept: ["Kept", "已生效", "good"],
  trying: ["On trial", "试运行中", "busy"],
  sending: ["Sending", "下发中", "busy"],
  failed: ["Failed", "失败", "bad"],
  returning: ["Returning", "回退中", "doubtful"],
  returned: ["Returned", "已回退", "doubtful"],
  waiting: ["Waiting", "等待中", "neutral"],
};

const badge = (states: States, state: string) => (
  <Badge tone={lookUp(states, state)?.[2] ?? "neutral"}>{nameIn(states, state)}</Badge>
);

export const RolloutState = ({ state }: { state: string }) => badge(STATES, state);
export const GatewayState = ({ state }: { state: string }) => badge(GATEWAY_STATES, state);

export const totalOf = ({ counts }: Rollout): number =>
  Object.values(counts).reduce<number>((sum, it) => sum + (it ?? 0), 0);

export const waveText = ({ wave, waves }: Rollout): string =>
  t(`Wave ${wave} of ${waves}`, `第 ${wave} 批，共 ${waves} 批`);

export function keptText(rollout: Rollout): string {
  const [kept, total] = [count(rollout.counts.kept ?? 0), count(totalOf(rollout))];
  return t(`${kept} of ${total} kept`, `已生效 ${kept} / ${total}`);
}

export const Bar = ({ rollout }: { rollout: Rollout }) => (
  <div class="bar parts" role="img" aria-label={keptText(rollout)}>
    {Object.entries(GATEWAY_STATES).map(([state, [, , tone]]) => (
      <span
        key={state}
        class={tone}
        style={{ width: `${(100 * (rollout.counts[state] ?? 0)) / (totalOf(rollout) || 1)}%` }}
      />
    ))}
  </div>
);

export const Counts = ({ rollout }: { rollout: Rollout }) => (
  <dl class="facts counts">
    {Object.entries(GATEWAY_STATES).map(([state, words]) => (
      <div key={state} class={words[2]} data-state={state}>
        <dt>{say(words)}</dt>
        <dd class="figure">{count(rollout.counts[state] ?? 0)}</dd>
      </div>
    ))}
  </dl>
);
