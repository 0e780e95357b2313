// The dialogs that send a command. Each names what it is about to change.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import {
  actionLabel,
  Confirm,
  counted,
  Field,
  ITEMS,
  Name,
  navigate,
  Notice,
  request,
  say,
  Select,
  t,
} from "../../shared";
import { useGroups } from "../devices/Devices";
import type { Device } from "../devices/types";
import { useSession, useTenant } from "../session";
import { inReadersWords } from "./reasons";

/** An action with its `to`, and the right that it needs. */
const ORDERS = [
  ["read", "read"],
  ["write", "write"],
  ["set-clock", "write"],
  ["freeze", "control"],
  ["relay trip", "control"],
  ["relay close", "control"],
  ["relay keep-power", "control"],
  ["relay release", "control"],
  ["valve open", "control"],
  ["valve close", "control"],
] as const;
const CUTS_SUPPLY = ["relay trip", "valve close"];
/** JSON in a browser holds 15 digits exactly. */
const VALUE = /^(-?\d{1,9}(\.\d{1,6})?|true|false)$/;
/** The hub waits up to 10 s for its topics, and as long for Kafka. */
const SEND_MS = 25_000;
const REPEAT_MS = 120_000;

/** The last order, if it had no answer. Sent again soon, held or not, it keeps its id and runs once. */
let unanswered: { order: string; cmdId: string; ts: number } | null = null;

const newId = (): string =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (it) =>
    it.toString(16).padStart(2, "0"),
  ).join("");

interface Props {
  title: ComponentChildren;
  /** The fields of the command that say whom it is for. Without them it cannot be sent. */
  target: ({ tenantId: string } & Record<string, unknown>) | null;
  /** Names the target in the confirmation. */
  subject: ComponentChildren;
  /** What must be typed before a supply is cut, if anything. */
  proof?: string;
  isOffered: (action: string) => boolean;
  points?: string[];
  onClose: () => void;
  children?: ComponentChildren;
}

function Send({ target, subject, proof, ...props }: Props) {
  const { readOnly, control } = useSession();
  const [form, setForm] = useState({
    order: "read",
    item: "",
    point: "",
    value: "",
    proof: "",
    holds: false,
  });
  const change = (changes: Partial<typeof form>) => setForm({ ...form, ...changes });
  const text = (key: "point" | "value" | "proof") => ({
    name: key,
    value: form[key],
    autocomplete: "off",
    onInput: (event: { currentTarget: HTMLInputElement }) =>
      change({ [key]: event.currentTarget.value.trim() }),
  });
  const rights = { read: true, write: !readOnly, control };
  const orders = ORDERS.filter(
    ([order, right]) => rights[right] && props.isOffered(order.split(" ")[0] ?? ""),
  );
  const label = (order: string) => actionLabel(...(order.split(" ") as [string, string?]));

  const [action, to] = form.order.split(" ");
  const cuts = CUTS_SUPPLY.includes(form.order);
  const canWrite = Boolean(form.point) && VALUE.test(form.value);
  const command = {
    ...target,
    action,
    to,
    items: action === "read" && form.item ? [form.item] : undefined,
    values:
      action === "write" && canWrite
        ? { [form.point]: JSON.parse(form.value.replace(/^(-?)0+(?=\d)/, "$1")) as unknown }
        : undefined,
    whenOnline: form.holds || undefined,
    waitMs: 0,
  };
  const order = JSON.stringify({ ...command, whenOnline: undefined });
  const send = () => {
    const last = unanswered?.order === order ? unanswered : null;
    const cmdId = last && Date.now() - last.ts < REPEAT_MS ? last.cmdId : newId();
    unanswered = { order, cmdId, ts: Date.now() };
    return request("commands", { body: { ...command, cmdId }, timeoutMs: SEND_MS }).then(() => {
      unanswered = null;
      navigate(["commands", cmdId], { tenant: target?.tenantId });
    }, inReadersWords);
  };
  const isReady =
    target && (action !== "write" || canWrite) && (!cuts || !proof || form.proof === proof);
  return (
    <Confirm
      title={props.title}
      verb={label(form.order)}
      dangerous={cuts}
      disabled={!isReady}
      onConfirm={send}
      onClose={props.onClose}
    >
      {props.children}
      <Field label={t("Command", "命令")}>
        <Select
          name="order"
          label={t("Command", "命令")}
          value={form.order}
          choices={orders.map(([order]) => [order, label(order)])}
          onChange={(order) => change({ order, proof: "" })}
        />
      </Field>
      {action === "read" && (
        <Field label={t("What to read", "抄读项目")}>
          <Select
            name="item"
            label={t("What to read", "抄读项目")}
            value={form.item}
            choices={[
              ["", t("The usual items", "常用项目")],
              ...Object.entries(ITEMS).map(([key, words]) => [key, say(words)] as const),
            ]}
            onChange={(item) => change({ item })}
          />
        </Field>
      )}
      {action === "write" && (
        <>
          <Field label={t("Point", "点位")}>
            <Select
              name="point"
              named
              label={t("Point", "点位")}
              value={form.point}
              choices={[
                ["", t("Choose one", "请选择")],
                ...(props.points ?? []).map((it) => [it, it] as const),
              ]}
              onChange={(point) => change({ point })}
            />
          </Field>
          <Field
            label={t(
              'A number such as 21.5, or "true" or "false"',
              '数值（如 21.5），开关量填 "true" 或 "false"',
            )}
          >
            <input {...text("value")} />
          </Field>
        </>
      )}
      <label class="check">
        <input
          type="checkbox"
          name="holds"
          checked={form.holds}
          onChange={(event) => change({ holds: event.currentTarget.checked })}
        />
        {t("If it is offline, wait for up to 24 h", "离线时等待上线，最长 24 小时")}
      </label>
      {action !== "read" && target && (
        <Notice tone={cuts ? "bad" : "doubtful"}>
          {cuts
            ? t("This cuts the supply of ", "将切断以下对象的供应：")
            : t("This changes ", "将操作以下对象：")}
          <b>{subject}</b>
        </Notice>
      )}
      {cuts && proof && (
        <Field label={t("To confirm, type the number of devices", "请输入设备数量以确认")}>
          <input inputMode="numeric" {...text("proof")} />
        </Field>
      )}
    </Confirm>
  );
}

export function SendToDevice({ device, onClose }: { device: Device; onClose: () => void }) {
  const { tenantId, deviceId, name, actions } = device;
  return (
    <Send
      title={<Name>{name ?? deviceId}</Name>}
      target={{ tenantId, deviceId }}
      subject={<Name>{name ? `${name} (${deviceId})` : deviceId}</Name>}
      isOffered={(action) => action === "read" || actions.includes(action)}
      points={device.points.map((it) => it.name)}
      onClose={onClose}
    />
  );
}

export function SendToGroup({ onClose }: { onClose: () => void }) {
  const { tenants } = useSession();
  const [tenantId, setTenant] = useState(useTenant() || (tenants[0] ?? ""));
  const [name, setName] = useState("");
  const groups = useGroups(tenantId);
  const group = groups.find((it) => it.name === name);
  return (
    <Send
      title={t("Send to a group", "按分组下发")}
      target={group ? { tenantId, group: name, expect: group.devices } : null}
      subject={
        <>
          <Name>{`${tenantId} / ${name}`}</Name> ·{" "}
          {counted(group?.devices ?? 0, "device", "devices", "台设备")}
        </>
      }
      proof={String(group?.devices)}
      isOffered={(action) => action !== "write"}
      onClose={onClose}
    >
      {tenants.length > 1 && (
        <Field label={t("Tenant", "租户")}>
          <Select
            name="tenant"
            named
            label={t("Tenant", "租户")}
            value={tenantId}
            choices={tenants.map((it) => [it, it])}
            onChange={(it) => (setTenant(it), setName(""))}
          />
        </Field>
      )}
      <Field label={t("Group", "分组")}>
        <Select
          name="group"
          named
          label={t("Group", "分组")}
          value={name}
          choices={[
            ["", t("Choose one", "请选择")],
            ...groups.map((it) => [it.name, `${it.name} (${it.devices})`] as const),
          ]}
          onChange={setName}
        />
      </Field>
    </Send>
  );
}
