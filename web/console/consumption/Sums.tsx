// A month's sums, and the balances of its main meters.

import {
  Card,
  count,
  counted,
  Empty,
  Flags,
  href,
  Loaded,
  Name,
  PointName,
  pointLabel,
  Stat,
  t,
  Table,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { Quantity } from "../figures";
import type { Balance, Report, Total, Totals } from "./types";
import { isTariff, Link, onlyFirst, type Scope } from "./scope";

const lacking = (total: Total) =>
  counted(total.withoutFigure, "has no figure", "have no figure", "台无法计算");

/** A sum that lacks a device is never shown as the whole. */
const Sum = ({ total }: { total: Total }) => (
  <>
    {total.consumption === null && "≥ "}
    <Quantity value={total.known} unit={total.unit} />
  </>
);

export function Tiles({ scope, sums }: { scope: Scope; sums: Totals }) {
  const { tenantId: tenant, month, group } = scope;
  return (
    <div class="stats sums">
      {sums.totals
        .filter((it) => (it.group ?? "") === group)
        .map((it) => (
          <Stat
            key={it.point}
            id={`total-${it.point}`}
            label={pointLabel(it.point)}
            value={<Sum total={it} />}
            note={
              it.withoutFigure ? lacking(it) : counted(it.devices, "device", "devices", "台设备")
            }
          />
        ))}
      <Stat
        id="flagged"
        label={t("Devices with flags", "带标记的设备")}
        value={count(sums.flagged)}
        tone={sums.flagged ? "doubtful" : "good"}
        note={
          sums.flagged
            ? t("Check before billing", "出账前请核对")
            : t("Nothing to check", "无需核对")
        }
        href={href(["usage"], { tenant, month, group, only: "flagged" })}
      />
    </div>
  );
}

export function Groups({ scope, totals }: { scope: Scope; totals: Total[] }) {
  const rows = totals.filter((it) => it.group !== null);
  rows.sort((a, b) => a.point.localeCompare(b.point) || Number(b.known) - Number(a.known));
  const most = (point: string) => Number(rows.find((it) => it.point === point)?.known) || 1;
  const title = t("By group", "按分组");
  return (
    <Card title={title}>
      <Table
        id="groups"
        label={title}
        live
        prefix="g"
        pageSize={10}
        rows={rows}
        rowKey={(it) => `${it.point} ${it.group}`}
        empty={t("No device is in a group.", "设备都没有分组。")}
        columns={[
          {
            key: "group",
            title: t("Group", "分组"),
            cell: (it) => (
              <a
                href={href(["usage"], {
                  tenant: scope.tenantId,
                  month: scope.month,
                  group: it.group,
                })}
              >
                <Name>{it.group}</Name>
              </a>
            ),
          },
          {
            key: "share",
            title: t("Compared", "对比"),
            optional: true,
            cell: (it) => (
              <div class={`bar ${it.point}`}>
                <span
                  style={{ width: `${(100 * Math.max(0, Number(it.known))) / most(it.point)}%` }}
                />
              </div>
            ),
          },
          {
            key: "sum",
            title: t("Used", "用量"),
            numeric: true,
            cell: (it) => (
              <>
                <Sum total={it} />
                {it.withoutFigure > 0 && <span class="note block">{lacking(it)}</span>}
              </>
            ),
          },
        ]}
      />
      <p class="note">
        {t(
          "A sub-meter is not added to its own main meter. A device can be in several groups.",
          "分表不与其总表重复累加。一台设备可以属于多个分组。",
        )}
      </p>
    </Card>
  );
}

function MainMeter({ scope, balance }: { scope: Scope; balance: Balance }) {
  const { consumption, subMeters, loss, lossPercent, unit } = balance;
  const parts = [
    [t("Main meter", "总表"), <Quantity value={consumption} unit={unit} />],
    [t("Sub-meters", "分表合计"), <Quantity value={subMeters} unit={unit} />],
    [t("Loss", "损耗"), <Quantity value={loss} unit={unit} />],
    [t("Loss rate", "损耗率"), <Quantity value={lossPercent} unit="%" />],
  ] as const;
  return (
    <li class="balance">
      <h3>
        <Link scope={scope} row={balance} />{" "}
        <span class="note">
          <PointName name={balance.point} />
        </span>
      </h3>
      <dl class="facts">
        {parts.map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <Flags flags={balance.flags} />
    </li>
  );
}

export function Balances({ scope, sums }: { scope: Scope; sums: Totals }) {
  const deviceId = sums.mainMeterIds;
  const poll = useAnswer<Report>(
    deviceId.length ? pathOf("consumption", scope.query, { deviceId }) : null,
  );
  return (
    <Card title={t("Main and sub-meters", "总分表平衡")} id="balances">
      {deviceId.length ? (
        <Loaded poll={poll}>
          {({ balances }) => (
            <ul class="balances" tabIndex={0} aria-label={t("Main meters", "总表")}>
              {balances
                .filter((it) => !isTariff(it))
                .map((it) => (
                  <MainMeter key={`${it.deviceId} ${it.point}`} scope={scope} balance={it} />
                ))}
            </ul>
          )}
        </Loaded>
      ) : (
        <Empty>{t("No device here has sub-meters.", "这些设备都没有下级分表。")}</Empty>
      )}
      {sums.mainMeters > deviceId.length && (
        <p class="note">{onlyFirst(deviceId, sums.mainMeters)}</p>
      )}
    </Card>
  );
}
