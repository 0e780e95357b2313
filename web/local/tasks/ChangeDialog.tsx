import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { actionLabel, Confirm, Field, Notice, t } from "../../shared";
import { TokenField } from "../site";
import type { Command } from "../types";
import { change, neededRight } from "./sending";

interface Props {
  /** The action and any `to`, as in `relay trip`. */
  order: string;
  /** Whom it goes to, and its values. */
  command: Omit<Command, "action">;
  /** Names them. */
  title: ComponentChildren;
  children?: ComponentChildren;
  onClose: () => void;
}

export const cutsSupply = (order: string): boolean => ["relay trip", "valve close"].includes(order);

export function orderLabel(order: string): string {
  const [action = "", to] = order.split(" ");
  return actionLabel(action, to);
}

function warning(order: string): string | undefined {
  switch (order) {
    case "relay trip":
      return t("Whoever it supplies loses their power at once.", "其后的用户将立即断电。");
    case "valve close":
      return t("Whoever it supplies loses their supply at once.", "其后的用户将立即停供。");
    case "relay close":
    case "valve open":
      return t("Make sure that nobody is working on what it supplies.", "请先确认其后无人作业。");
    case "set-clock":
      return t(
        "It gets the gateway's time. Where that is done by a broadcast, every meter on the line gets it.",
        "将校准为网关的时间。若采用广播校时，同一总线上的所有电表都会被校时。",
      );
    default:
      return undefined;
  }
}

export function ChangeDialog({ order, command, title, children, onClose }: Props) {
  const [action = "", to] = order.split(" ");
  const [otherToken, setOtherToken] = useState("");
  const [whenOnline, setWhenOnline] = useState(false);
  const [typed, setTyped] = useState("");
  const [right, isCut, caution] = [neededRight(action), cutsSupply(order), warning(order)];
  const asksCount = isCut && command.expect !== undefined;
  return (
    <Confirm
      title={title}
      verb={orderLabel(order)}
      dangerous={isCut}
      disabled={asksCount && Number(typed) !== command.expect}
      onConfirm={() => change({ ...command, action, to, whenOnline }, otherToken)}
      onClose={onClose}
    >
      {children}
      {caution && <Notice tone="doubtful">{caution}</Notice>}
      {asksCount && (
        <Field label={t("To confirm, type the number of devices", "请输入设备台数以确认")}>
          <input
            id="count"
            inputMode="numeric"
            autocomplete="off"
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
        </Field>
      )}
      {right && <TokenField right={right} value={otherToken} onInput={setOtherToken} />}
      <label class="check">
        <input type="checkbox" checked={whenOnline} onChange={() => setWhenOnline(!whenOnline)} />
        {t("If a device is offline, hold this for up to 24 h", "设备离线时保留任务，最长 24 小时")}
      </label>
    </Confirm>
  );
}
