import { useState } from "preact/hooks";
import {
  Card,
  Confirm,
  href,
  Loaded,
  Name,
  request,
  say,
  Screen,
  State,
  t,
  Table,
  type Words,
} from "../../shared";
import { useAnswer } from "../answer";
import { GatewayLink } from "../links";
import { Time, useSession } from "../session";
import { Told } from "../Told";
import {
  Bar,
  Counts,
  GATEWAY_STATES,
  GatewayState,
  type Rollout as Summary,
  RolloutState,
  waveText,
} from "./progress";

interface Member {
  tenantId: string;
  gatewayId: string;
  wave: number;
  state: string;
  online: boolean;
  detail: string | null;
  detailZh: string | null;
}

type Whole = Summary & { gateways: Member[] };

interface Step {
  route: string;
  verb: Words;
  effect: Words;
  /** The states in which it can be taken. */
  from: string[];
}

const STEPS: Step[] = [
  {
    route: "pause",
    verb: ["Pause", "暂停"],
    effect: [
      "No further gateway gets it until it is resumed.",
      "继续发布前，不会再向其他网关下发。",
    ],
    from: ["running"],
  },
  {
    route: "resume",
    verb: ["Resume", "继续"],
    effect: ["It goes on with the gateways that are waiting.", "将继续向等待中的网关下发。"],
    from: ["paused"],
  },
  {
    route: "rollback",
    verb: ["Roll back", "回退"],
    effect: [
      "Every gateway that has it goes back to what it ran before.",
      "已更新的网关将全部恢复到更新前的状态。",
    ],
    from: ["running", "paused", "done"],
  },
];

const waveName = (wave: number) => (wave === 1 ? t("1, the canary", "1（试点）") : String(wave));

function Gateways({ rollout }: { rollout: Whole }) {
  const waves = Array.from(new Set(rollout.gateways.map((it) => it.wave)));
  const title = t("Gateways", "网关");
  return (
    <Card title={title}>
      <Table
        id="members"
        label={title}
        rows={rollout.gateways}
        rowKey={(it) => `${it.tenantId}:${it.gatewayId}`}
        search={(it) => it.gatewayId}
        sort="wave"
        filters={[
          {
            key: "state",
            label: t("All states", "全部状态"),
            choices: Object.entries(GATEWAY_STATES).map(([key, words]) => [key, say(words)]),
            matches: (it, state) => it.state === state,
          },
          {
            key: "wave",
            label: t("All waves", "全部批次"),
            choices: waves
              .sort((a, b) => a - b)
              .map((it) => [String(it), t(`Wave ${it}`, `第 ${it} 批`)]),
            matches: (it, wave) => String(it.wave) === wave,
          },
        ]}
        columns={[
          {
            key: "gateway",
            title: t("Gateway", "网关"),
            sort: (it) => it.gatewayId,
            cell: (it) => (
              <>
                <GatewayLink of={it} />
                <div class="note one-line">
                  <Name>{it.tenantId}</Name>
                </div>
                <div class="note phone-only">{t(`Wave ${it.wave}`, `第 ${it.wave} 批`)}</div>
              </>
            ),
          },
          {
            key: "wave",
            title: t("Wave", "批次"),
            optional: true,
            sort: (it) => it.wave,
            cell: (it) => waveName(it.wave),
          },
          {
            key: "state",
            title: t("State", "状态"),
            sort: (it) => it.state,
            cell: (it) => (
              <>
                <div class="badge-line badges">
                  <GatewayState state={it.state} />
                  {!it.online && <State state="offline" />}
                </div>
                <div class="note two-lines short">
                  <Told english={it.detail} chinese={it.detailZh} />
                </div>
              </>
            ),
          },
        ]}
      />
    </Card>
  );
}

export function Rollout({ id }: { id: string }) {
  const path = `rollouts/${encodeURIComponent(id)}`;
  const poll = useAnswer<Whole>(path, 3000);
  const [step, setStep] = useState<Step | null>(null);
  const rollout = poll.data;
  const title = `#${id} ${rollout?.title ?? ""}`.trim();
  const actions =
    useSession().fleet &&
    rollout &&
    STEPS.map((it) => (
      <button
        key={it.route}
        id={it.route}
        type="button"
        class={it.route === "rollback" ? "risky" : undefined}
        disabled={!it.from.includes(rollout.state)}
        onClick={() => setStep(it)}
      >
        {say(it.verb)}
      </button>
    ));
  return (
    <Screen
      title={title}
      named
      subtitle={
        rollout && (
          <>
            <Time ts={rollout.createdTs} /> · <Name>{rollout.by}</Name>
          </>
        )
      }
      back={{ href: href(["rollouts"]), label: t("Rollouts", "发布") }}
      actions={actions}
    >
      <Loaded poll={poll}>
        {(it) => (
          <>
            <Card id="progress" title={waveText(it)} actions={<RolloutState state={it.state} />}>
              <Bar rollout={it} />
              <Counts rollout={it} />
              <p class="note reason">
                {it.reason ? (
                  <Told english={it.reason} chinese={it.reasonZh} />
                ) : (
                  t(
                    "A wave opens when the gateways of the one before have kept it.",
                    "上一批网关全部生效后，才会开始下一批。",
                  )
                )}
              </p>
            </Card>
            <Gateways rollout={it} />
          </>
        )}
      </Loaded>
      {step && (
        <Confirm
          title={<Name>{title}</Name>}
          verb={say(step.verb)}
          dangerous={step.route === "rollback"}
          onConfirm={() => request(`${path}/${step.route}`, { method: "POST" }).then(poll.refresh)}
          onClose={() => setStep(null)}
        >
          <p>{say(step.effect)}</p>
        </Confirm>
      )}
    </Screen>
  );
}
