import { Card, Code, href, Loaded, Name, Screen, t, Table } from "../../shared";
import { useAnswer } from "../answer";
import { Time } from "../session";
import { Bar, keptText, type Rollout, RolloutState, waveText } from "./progress";

export function Rollouts() {
  const poll = useAnswer<{ rollouts: Rollout[] }>("rollouts", 3000);
  const title = t("Rollouts", "发布");
  return (
    <Screen
      title={title}
      subtitle={t(
        "Configurations and programs, sent to the gateways in waves",
        "分批下发到网关的配置和程序",
      )}
    >
      <Card>
        <Loaded poll={poll}>
          {({ rollouts }) => (
            <Table
              id="rollouts"
              label={title}
              rows={rollouts}
              rowKey={(it) => String(it.number)}
              empty={
                <>
                  {t(
                    "Nothing has been rolled out. Begin on the hub, with ",
                    "还没有发布记录。可在平台服务器上发起：",
                  )}
                  <Code>{"metergate-hub fleet rollout"}</Code>
                </>
              }
              columns={[
                {
                  key: "rollout",
                  title: t("Rollout", "发布"),
                  cell: (it) => (
                    <>
                      <div class="one-line">
                        <a href={href(["rollouts", String(it.number)])}>
                          <Name>{`#${it.number} ${it.title}`}</Name>
                        </a>
                      </div>
                      <div class="note one-line">
                        <Time short ts={it.createdTs} />
                      </div>
                    </>
                  ),
                },
                {
                  key: "state",
                  title: t("State", "状态"),
                  cell: (it) => (
                    <>
                      <div class="badge-line">
                        <RolloutState state={it.state} />
                      </div>
                      <div class="note one-line optional">{waveText(it)}</div>
                      <div class="note one-line phone-only">{keptText(it)}</div>
                    </>
                  ),
                },
                {
                  key: "progress",
                  title: t("Progress", "进度"),
                  optional: true,
                  cell: (it) => (
                    <>
                      <Bar rollout={it} />
                      <div class="note one-line">{keptText(it)}</div>
                    </>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Screen>
  );
}
