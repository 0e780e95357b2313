import type { FunctionComponent } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import {
  Empty,
  href,
  Loaded,
  Name,
  Screen,
  type Section,
  Shell,
  t,
  useRoute,
  zoneLabel,
} from "../shared";
import { useAnswer } from "./answer";
import { Command } from "./commands/Command";
import { Commands } from "./commands/Commands";
import { Consumption } from "./consumption/Consumption";
import { Device } from "./devices/Device";
import { Devices } from "./devices/Devices";
import { Events } from "./events/Events";
import { Fleet } from "./gateways/Fleet";
import { Gateway } from "./gateways/Gateway";
import { type Health, HealthNotice, isCutOff } from "./health";
import { Letters } from "./letters/Letters";
import { Rollout } from "./rollouts/Rollout";
import { Rollouts } from "./rollouts/Rollouts";
import { type Session, SessionContext } from "./session";

const HOME = "gateways";

interface Part extends Section {
  List: FunctionComponent;
  One?: FunctionComponent<{ id: string }>;
}

function partsFor(session: Session | undefined): Part[] {
  const parts: Part[] = [
    { path: HOME, label: t("Fleet", "网关"), icon: "gateway", List: Fleet, One: Gateway },
    { path: "devices", label: t("Devices", "设备"), icon: "device", List: Devices, One: Device },
    { path: "events", label: t("Events", "事件"), icon: "events", List: Events },
    { path: "usage", label: t("Usage", "用量"), icon: "report", List: Consumption },
    { path: "commands", label: t("Commands", "命令"), icon: "tasks", List: Commands, One: Command },
    { path: "letters", label: t("Letters", "死信"), icon: "letters", List: Letters },
    {
      path: "rollouts",
      label: t("Rollouts", "发布"),
      icon: "rollout",
      List: Rollouts,
      One: Rollout,
    },
  ];
  return session ? parts.filter((it) => it.path !== "rollouts" || !session.tenantId) : [];
}

function Place({ parts }: { parts: Part[] }) {
  const [first = HOME, id] = useRoute().path;
  const { List, One } = parts.find((it) => it.path === first) ?? {};
  if (One && id) return <One key={id} id={id} />;
  if (List) return <List />;
  return (
    <Screen title={t("Not found", "页面不存在")}>
      <Empty>{t("This token has no such screen.", "此令牌没有这个页面。")}</Empty>
    </Screen>
  );
}

export function App() {
  const { path } = useRoute();
  const poll = useAnswer<Session>("session", 60_000, { keep: true });
  const problems = useAnswer<Health>("../healthz", 3000).data?.problems ?? [];
  const leadMs = useMemo(() => (poll.data ? poll.data.ts - Date.now() : 0), [poll.data]);
  useLayoutEffect(() => {
    if (!path.length) location.replace(href([HOME]));
  }, [path.length]);

  const session = poll.data;
  const parts = partsFor(session);
  const footer = session && (
    <>
      {t("Times are each gateway's, ", "时间均为网关所在时区，")}
      {Object.keys(session.otherTimezones).length > 0 && t("unless marked ", "未注明的为 ")}
      {`${zoneLabel(session.timezone)} · `}
      <Name>{`${session.timezone} · metergate-hub ${session.version}`}</Name>
    </>
  );
  const site = session?.tenantId ? <Name>{session.tenantId}</Name> : t("Hub console", "平台控制台");
  return (
    <Shell site={site} sections={parts} footer={footer}>
      <Loaded poll={poll}>
        {(known) => (
          <SessionContext.Provider value={{ ...known, leadMs, isCutOff: isCutOff(problems) }}>
            <Place parts={parts} />
            <HealthNotice problems={problems} />
          </SessionContext.Provider>
        )}
      </Loaded>
    </Shell>
  );
}
