// What a command has read or changed on one device.

import { Amount, ITEMS, lookUp, PointName, say, State, t, valueText } from "../../shared";
import type { Device } from "../devices/types";
import { Told } from "../Told";
import { isInReadersLanguage, reasonOf } from "./reasons";
import type { Answer, Item, Values } from "./types";

export function Reason({ code, told }: { code?: string; told?: string }) {
  const text = reasonOf(code, told);
  return <Told english={text} chinese={text} />;
}

/** That of the whole, or else of its first item that failed. */
export function FirstReason({ of }: { of: { error?: string; message?: string; items?: Item[] } }) {
  const failed = of.items?.find((it) => !it.ok);
  if (of.error) return <Reason code={of.error} told={of.message} />;
  return failed ? <Reason code={failed.error} told={failed.text} /> : null;
}

export function Value({
  point,
  value,
  unit,
}: {
  point: string;
  value: Values[string];
  unit?: string;
}) {
  const words = valueText(point, value);
  return words === String(value) ? <Amount value={words} unit={unit} /> : <>{words}</>;
}

function ItemResult({ item, device }: { item: Item; device?: Device }) {
  const words = lookUp(ITEMS, item.item);
  const values = Object.entries(item.values ?? {});
  const unitOf = (point: string) =>
    device?.points.find(({ name }) => name === point.replace(/_t\d+$/, ""))?.unit;
  const sentences = [item.text, ...(item.lines ?? [])].filter(isInReadersLanguage);
  const hasNumbers = values.some(([, value]) => /^-?[\d.]+$/.test(String(value)));
  return (
    <li class="stack item" data-item={item.item}>
      <h3>
        {words ? say(words) : <PointName name={item.item} />}{" "}
        <State state={item.ok ? "succeeded" : "failed"} />
      </h3>
      {item.ok ? (
        sentences.map((it) => (
          <p key={it}>
            <Told english={it} chinese={it} />
          </p>
        ))
      ) : (
        <p>
          <Reason code={item.error} told={item.text} />
        </p>
      )}
      {values.length > 0 && (
        <dl class="facts">
          {values.map(([point, value]) => {
            const before = item.before && lookUp(item.before, point);
            return (
              <div key={point}>
                <dt>
                  <PointName name={point} />
                </dt>
                <dd>
                  {before !== undefined && (
                    <>
                      <Value point={point} value={before} /> →{" "}
                    </>
                  )}
                  <Value point={point} value={value} unit={unitOf(point)} />
                </dd>
              </div>
            );
          })}
        </dl>
      )}
      {hasNumbers && (
        <p class="note">
          {t(
            "The listed values are the device's own, before CT and PT.",
            "所列数值为设备原值，未乘倍率。",
          )}
        </p>
      )}
    </li>
  );
}

export const Outcome = ({ answer, device }: { answer: Answer; device?: Device }) => (
  <ul>
    {answer.items?.map((item) => (
      <ItemResult key={item.item} item={item} device={device} />
    ))}
  </ul>
);
