import { useState } from "preact/hooks";
import { counted, Field, Name, Select, t } from "../../shared";
import { fullName } from "../site";
import type { Command, Listed } from "../types";
import { ChangeDialog, orderLabel } from "./ChangeDialog";

const ORDERS = [
  "read",
  "set-clock",
  "write",
  "relay trip",
  "relay close",
  "relay keep-power",
  "relay release",
  "valve close",
  "valve open",
];
const MAX_NAMED = 500;

interface Props {
  listed: readonly Listed[];
  /** They are this whole group, or with null all devices. */
  group: string | null | undefined;
  onClose: () => void;
}

export function BulkDialog({ listed, group, onClose }: Props) {
  const [order, setOrder] = useState("read");
  const [[point, value], setWrite] = useState(["", ""]);
  const devices = group === null ? listed.filter((it) => !it.isTerminal) : listed;
  const command: Omit<Command, "action"> = {
    ...(group === undefined
      ? { deviceIds: devices.map((it) => it.id) }
      : group
        ? { group }
        : { all: true }),
    expect: devices.length,
    values: order === "write" ? { [point.trim()]: value.trim() } : undefined,
  };
  const title = (
    <>
      {counted(devices.length, "device", "devices", "台设备")}
      {group && (
        <>
          {" "}
          · <Name>{group}</Name>
        </>
      )}
    </>
  );
  const more = devices.length - MAX_NAMED;
  return (
    <ChangeDialog order={order} command={command} title={title} onClose={onClose}>
      <Field label={t("Command", "操作")}>
        <Select
          name="order"
          label={t("Command", "操作")}
          value={order}
          onChange={setOrder}
          choices={ORDERS.map((it) => [it, orderLabel(it)])}
        />
      </Field>
      <ul class="names" tabIndex={0} aria-label={t("The devices", "设备清单")}>
        {devices.slice(0, MAX_NAMED).map((it) => (
          <li key={it.id}>
            <Name>{fullName(it)}</Name>
          </li>
        ))}
        {more > 0 && <li>{t(`and ${more} more`, `另有 ${more} 台`)}</li>}
      </ul>
      {order === "write" && (
        <div class="pair">
          <Field label={t("Point", "点位")}>
            <input
              id="point"
              required
              value={point}
              onInput={(event) => setWrite([event.currentTarget.value, value])}
            />
          </Field>
          <Field label={t("New value", "写入值")}>
            <input
              id="value"
              required
              value={value}
              onInput={(event) => setWrite([point, event.currentTarget.value])}
            />
          </Field>
        </div>
      )}
    </ChangeDialog>
  );
}
