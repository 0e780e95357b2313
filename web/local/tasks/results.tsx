// A command's outcome: in full for each item, and in brief for a row.

import { Badge, Card, ITEMS, lookUp, pointLabel, PointName, Prose, say, t } from "../../shared";
import { QuantityValue } from "../site";
import type { Item, Task } from "../types";
import { advice } from "./sending";

const IN_BRIEF = 3;

export function ItemName({ item }: { item: string }) {
  const words = lookUp(ITEMS, item);
  return words ? <>{say(words)}</> : <PointName name={item} />;
}

export const messageOf = (task: Task): string | undefined => advice(task.error) ?? task.message;

const withLabels = (text: string) => text.replace(/[a-z]+(_[a-z0-9]+)+/g, pointLabel);

export function ItemCard({ item }: { item: Item }) {
  const { rows = [], remark } = item.amounts ?? {};
  const badge = (
    <Badge tone={item.ok ? "good" : "bad"}>
      {item.ok ? t("Done", "成功") : t("Failed", "失败")}
    </Badge>
  );
  return (
    <div class={`result ${item.ok ? "good" : "bad"}`} data-item={item.item}>
      <Card title={<ItemName item={item.item} />} actions={badge}>
        {rows.length ? (
          <table>
            <tbody>
              {rows.map((row) => (
                <tr key={row.point}>
                  <th scope="row">
                    <PointName name={row.point} />
                  </th>
                  <td class="value">
                    <QuantityValue of={row} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        ) : (
          <p>
            <Prose text={item.text} />
          </p>
        )}
        {rows.some((it) => it.multiplied) && (
          <p class="note">{t("Multiplied by the CT and PT ratios.", "已乘互感器变比。")}</p>
        )}
        {remark && <p class="note">{withLabels(remark)}</p>}
        {item.lines && <pre>{item.lines.join("\n")}</pre>}
      </Card>
    </div>
  );
}

function Brief({ item }: { item: Item }) {
  const rows = item.amounts?.rows.slice(0, IN_BRIEF);
  if (!rows?.length) {
    return (
      <span class={`part ${item.ok ? "" : "failed"}`}>
        <ItemName item={item.item} />
        {t(": ", "：")}
        {item.text}
      </span>
    );
  }
  return (
    <>
      {rows.map((row) => (
        <span class="part">
          <PointName name={row.point} /> <QuantityValue of={row} />
        </span>
      ))}
    </>
  );
}

/** Failures come first, since a row has room for little. */
export function Summary({ task }: { task: Task }) {
  const { progress, items } = task;
  if (progress) {
    const { total, succeeded, ended, unknown } = progress;
    const failed = ended - succeeded - unknown;
    return (
      <>
        {t(
          `${succeeded} of ${total} done, ${failed} not`,
          `共 ${total} 台，成功 ${succeeded} 台，未成功 ${failed} 台`,
        )}
        {unknown > 0 && t(`, ${unknown} unknown`, `，结果未知 ${unknown} 台`)}
      </>
    );
  }
  const ordered = [...items.filter((it) => !it.ok), ...items.filter((it) => it.ok)];
  return <>{messageOf(task) ?? ordered.slice(0, IN_BRIEF).map((it) => <Brief item={it} />)}</>;
}
