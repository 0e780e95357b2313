import { useState } from "preact/hooks";
import {
  Amount,
  Card,
  Facts,
  Field,
  Name,
  PointName,
  pointLabel,
  Select,
  t,
  valueText,
} from "../../shared";
import { fullName } from "../site";
import { ChangeDialog, cutsSupply, orderLabel } from "../tasks/ChangeDialog";
import { ItemName } from "../tasks/results";
import { read } from "../tasks/sending";
import { TaskList } from "../tasks/Tasks";
import type { Device } from "../types";

function Reading({ device }: { device: Device }) {
  const [ticked, setTicked] = useState<string[]>([]);
  const toggle = (item: string) =>
    setTicked(device.items.filter((it) => ticked.includes(it) !== (it === item)));
  const submit = (event: Event) => {
    event.preventDefault();
    read({ deviceId: device.id, items: ticked.length ? ticked : undefined });
  };
  return (
    <Card title={t("Read", "抄读")}>
      <form id="reading" class="stack" onSubmit={submit}>
        <div class="row choices">
          {device.items.map((item) => (
            <label key={item} class={`check ${ticked.includes(item) ? "ticked" : ""}`}>
              <input
                type="checkbox"
                value={item}
                checked={ticked.includes(item)}
                onChange={() => toggle(item)}
              />
              <ItemName item={item} />
            </label>
          ))}
        </div>
        <div class="row">
          <button class="primary">{t("Read", "抄读")}</button>
          <span class="note">
            {t("With none ticked, it reads the usual ones.", "不勾选则抄读默认数据项。")}
          </span>
        </div>
      </form>
    </Card>
  );
}

function Changing({ device }: { device: Device }) {
  const [order, setOrder] = useState<string | null>(null);
  const [point, setPoint] = useState(device.writable[0]?.point ?? "");
  const [value, setValue] = useState("");
  const unit = device.writable.find((it) => it.point === point)?.unit;
  const present = device.latest[point]?.value;
  const write = (event: Event) => {
    event.preventDefault();
    setOrder("write");
  };
  return (
    <Card id="changing" title={t("Change", "控制")}>
      {device.changes.length > 0 && (
        <div class="row">
          {device.changes.map((it) => (
            <button
              key={it}
              type="button"
              data-order={it}
              class={cutsSupply(it) ? "risky" : undefined}
              onClick={() => setOrder(it)}
            >
              {orderLabel(it)}
            </button>
          ))}
        </div>
      )}
      {device.writable.length > 0 && (
        <form id="writing" class="pair" onSubmit={write}>
          <Field label={t("Point", "点位")}>
            <Select
              name="point"
              label={t("Point", "点位")}
              named
              value={point}
              onChange={setPoint}
              choices={device.writable.map((it) => [it.point, pointLabel(it.point)])}
            />
          </Field>
          <Field
            label={
              <>
                {t("New value", "写入值")} <Name>{unit}</Name>
              </>
            }
          >
            <input
              required
              autocomplete="off"
              value={value}
              onInput={(event) => setValue(event.currentTarget.value)}
            />
          </Field>
          <div>
            <button>{t("Write", "写入")}</button>
          </div>
        </form>
      )}
      {!device.changes.length && !device.writable.length && (
        <p class="note">
          {t(
            "The configuration allows no change of this device.",
            "配置中未允许对此设备进行控制或写入。",
          )}
        </p>
      )}
      {order && (
        <ChangeDialog
          order={order}
          onClose={() => setOrder(null)}
          title={
            <>
              {orderLabel(order)}
              {t(": ", "：")}
              <Name>{fullName(device)}</Name>
            </>
          }
          command={{
            deviceId: device.id,
            values: order === "write" ? { [point]: value.trim() } : undefined,
          }}
        >
          <Facts
            facts={[
              [t("Address", "通信地址"), device.source && <Name>{device.source}</Name>],
              [t("Point", "点位"), order === "write" && <PointName name={point} />],
              [
                t("Last read", "当前值"),
                order === "write" && present !== undefined && (
                  <Amount value={valueText(point, present)} unit={unit} />
                ),
              ],
              [
                t("New value", "写入值"),
                order === "write" && (
                  <b>
                    <Amount value={value.trim()} unit={unit} />
                  </b>
                ),
              ],
            ]}
          />
        </ChangeDialog>
      )}
    </Card>
  );
}

export const Commands = ({ device }: { device: Device }) => (
  <>
    <div class="columns">
      <Reading device={device} />
      <Changing device={device} />
    </div>
    <Card title={t("Its tasks", "任务记录")}>
      <TaskList deviceId={device.id} />
    </Card>
  </>
);
