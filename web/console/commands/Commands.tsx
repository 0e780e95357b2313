import { useState } from "preact/hooks";
import {
  actionLabel,
  Card,
  Code,
  counted,
  Empty,
  href,
  isGoing,
  Name,
  Screen,
  State,
  t,
  Tabs,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { DeviceLink, useDevices } from "../links";
import { type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import { TenantSelect, Time, useSession, useTenant } from "../session";
import { AuditTrail } from "./AuditTrail";
import { FirstReason } from "./Outcome";
import { SendToGroup } from "./Send";
import type { Answer } from "./types";

export const titleOf = ({ action, to }: Answer): string =>
  action ? actionLabel(action, to) : t("Command", "命令");

const NoCommands = () => (
  <Card>
    <Empty icon="tasks">
      {t("This hub relays no commands. It needs ", "此平台服务未开启命令转发，需要配置 ")}
      <Code>{"command_topic"}</Code>
      {t(" and ", " 和 ")}
      <Code>{"result_topic"}</Code>
    </Empty>
  </Card>
);

export function CommandList({ tenantId, deviceId }: { tenantId: string; deviceId?: string }) {
  const { relaysCommands } = useSession();
  const path = pathOf("commands", { tenantId, deviceId, before: useQuery("cursor"), limit: 50 });
  const poll = useAnswer<{ commands: Answer[]; more: boolean }>(
    relaysCommands ? path : null,
    3000,
    {
      timeoutMs: 15_000,
    },
  );
  const deviceOf = useDevices(poll.data?.commands ?? [], tenantId);
  if (!relaysCommands) return <NoCommands />;

  const target = (it: Answer) => {
    const device = deviceOf(it);
    if (it.progress) return counted(it.progress.total, "device", "devices", "台设备");
    return device ? <DeviceLink of={device} name={device.name} /> : <Name>{it.deviceId}</Name>;
  };
  const columns: PagedColumn<Answer>[] = [
    {
      key: "command",
      title: t("Command", "命令"),
      share: 32,
      cell: (it) => (
        <>
          <div class="one-line">
            <a href={href(["commands", it.cmdId], { tenant: it.tenantId ?? tenantId })}>
              {titleOf(it)}
            </a>
          </div>
          <div class="note one-line">
            {it.acceptedTs ? <Time short ts={it.acceptedTs} of={deviceOf(it) ?? it} /> : "–"}
          </div>
        </>
      ),
    },
    {
      key: "device",
      title: t("Device", "设备"),
      share: 28,
      optional: true,
      cell: (it) => <div class="one-line">{target(it)}</div>,
    },
    {
      key: "state",
      title: t("Result", "结果"),
      share: 32,
      cell: (it) => (
        <>
          <div class="badge-line">
            <State state={it.state} />
          </div>
          <div class="note one-line phone-only">{target(it)}</div>
          <div class="note one-line optional">
            {it.progress ? (
              t(
                `${it.progress.succeeded} of ${it.progress.total} done`,
                `成功 ${it.progress.succeeded} / ${it.progress.total}`,
              )
            ) : (
              <FirstReason of={it} />
            )}
          </div>
        </>
      ),
    },
  ];
  return (
    <Card>
      <PagedTable
        id="commands"
        label={t("Commands", "命令")}
        poll={poll}
        view={path}
        rows={(it) => it.commands}
        next={(it) => (it.more ? it.commands[it.commands.length - 1]?.cmdId : undefined)}
        rowKey={(it) => it.cmdId}
        isLasting={(it) => !isGoing(it.state)}
        columns={columns}
        summary={() => t("Newest first", "最新的在前")}
        empty={t("No command has been sent.", "还没有下发过命令。")}
      />
    </Card>
  );
}

export function Commands() {
  const { relaysCommands, tenants } = useSession();
  const tenant = useTenant();
  const isAudit = useQuery("tab") === "audit";
  const [isSending, setSending] = useState(false);
  const actions = (
    <>
      <TenantSelect />
      {relaysCommands && tenants.length > 0 && (
        <button id="send" type="button" class="primary" onClick={() => setSending(true)}>
          {t("Send to a group", "按分组下发")}
        </button>
      )}
    </>
  );
  return (
    <Screen title={t("Commands", "命令")} actions={actions}>
      <Tabs
        label={t("Lists", "列表")}
        tabs={[
          {
            href: href(["commands"], { tenant }),
            label: t("Recent", "最近的命令"),
            current: !isAudit,
          },
          {
            href: href(["commands"], { tenant, tab: "audit" }),
            label: t("Audit trail", "操作审计"),
            current: isAudit,
          },
        ]}
      />
      {isAudit ? <AuditTrail tenantId={tenant} /> : <CommandList tenantId={tenant} />}
      {isSending && <SendToGroup onClose={() => setSending(false)} />}
    </Screen>
  );
}
