import {
  Card,
  count,
  counted,
  Empty,
  FlagLegend,
  Flags,
  href,
  Loaded,
  Name,
  PointName,
  pointLabel,
  Problem,
  type Query,
  Screen,
  Stat,
  t,
  Table,
  Waiting,
} from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { GroupFilter } from "../devices/Devices";
import { Quantity } from "../figures";
import { DeviceLink } from "../links";
import { Filter, type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import { TenantSelect, useSession, useTenant } from "../session";
import { Downloads, MonthSelect, usePeriod } from "./period";
import type { Balance, Report, Row, Total, Totals } from "./types";

/** A month of 100,000 devices takes some seconds. */
const SUM_MS = 120_000;

interface Scope {
  tenantId: string;
  month: string;
  /** Of the tenant and the period. */
  query: Query;
  group: string;
}

const lacking = (total: Total) =>
  counted(total.withoutFigure, "has no figure", "have no figure", "台无法计算");

/** A sum that lacks a device is never shown as the whole. */
const Sum = ({ total }: { total: Total }) => (
  <>
    {total.consumption === null && "≥ "}
    <Quantity value={total.known} unit={total.unit} />
  </>
);

function Tiles({ scope, sums }: { scope: Scope; sums: Totals }) {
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

function Groups({ scope, totals }: { scope: Scope; totals: Total[] }) {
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

const Link = ({ scope, row }: { scope: Scope; row: Row | Balance }) => (
  <DeviceLink
    of={{ tenantId: scope.tenantId, deviceId: row.deviceId }}
    name={row.name}
    query={{ tab: "usage", month: scope.month }}
  />
);

const isTariff = (row: { point: string }) => /_t\d+$/.test(row.point);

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

function Balances({ scope, sums }: { scope: Scope; sums: Totals }) {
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

const onlyFirst = (ids: string[], of: number) =>
  t(
    `The first ${ids.length} of ${count(of)}. The download has all.`,
    `共 ${count(of)} 台，仅显示前 ${ids.length} 台，完整数据请下载。`,
  );

function columnsOf(scope: Scope): PagedColumn<Row>[] {
  const readings = ({ segments }: Row) =>
    segments.map((it) => (
      <span
        key={it.fromTs}
        class="note block"
      >{`(${it.closing ?? "?"} − ${it.opening ?? "?"}) × ${it.ratio}`}</span>
    ));
  return [
    {
      key: "device",
      title: t("Device", "设备"),
      share: 28,
      cell: (it) => (
        <>
          <Link scope={scope} row={it} />
          <span class="note block">
            <PointName name={it.point} />
          </span>
          <div class="phone-only">
            <Flags flags={it.flags} />
          </div>
        </>
      ),
    },
    {
      key: "flags",
      title: t("Flags", "标记"),
      share: 27,
      optional: true,
      cell: (it) => <Flags flags={it.flags} />,
    },
    {
      key: "readings",
      title: t("Readings × ratio", "示数差 × 倍率"),
      share: 27,
      numeric: true,
      optional: true,
      cell: readings,
    },
    {
      key: "used",
      title: t("Used", "用量"),
      share: 18,
      numeric: true,
      cell: (it) =>
        it.consumption === null ? (
          t("No figure", "无法计算")
        ) : (
          <Quantity value={it.consumption} unit={it.unit} />
        ),
    },
  ];
}

function Rows({ scope, sums }: { scope: Scope; sums?: Totals }) {
  const [only, cursor] = [useQuery("only"), useQuery("cursor")];
  const deviceId = only ? sums?.flaggedIds : [];
  const query = { ...scope.query, group: scope.group, ...(only ? {} : { cursor, limit: 50 }) };
  const path =
    deviceId && (!only || deviceId.length) ? pathOf("consumption", query, { deviceId }) : null;
  const poll = useAnswer<Report>(path);
  const none: Report | undefined =
    only && deviceId?.length === 0 ? { rows: [], balances: [] } : undefined;
  const rows = (it: Report) =>
    it.rows.filter((row) => (only ? row.flags.length : !isTariff(row) || row.flags.length));
  return (
    <Card
      title={t("By device", "按设备")}
      actions={
        <Filter
          name="only"
          label={t("All devices", "全部设备")}
          choices={[["flagged", t("With flags", "带标记的")]]}
        />
      }
    >
      <PagedTable
        id="rows"
        label={t("By device", "按设备")}
        poll={{ ...poll, data: none ?? poll.data }}
        view={`${path}`}
        rows={rows}
        next={(it) => it.next}
        rowKey={(it) => `${it.deviceId} ${it.point}`}
        columns={columnsOf(scope)}
        summary={() => t("Open one for its days", "点击设备查看每日用量")}
        empty={
          only
            ? t("No device has a flag.", "没有带标记的设备。")
            : t("No device here has a total.", "这些设备都没有累计量。")
        }
      />
      {only && sums && sums.flagged > sums.flaggedIds.length && (
        <p class="note">{onlyFirst(sums.flaggedIds, sums.flagged)}</p>
      )}
      <FlagLegend
        flags={(poll.data?.rows ?? []).reduce<string[]>((all, it) => all.concat(it.flags), [])}
      />
    </Card>
  );
}

function Month({ scope }: { scope: Scope }) {
  const { tenantId: tenant, month, group } = scope;
  const isFlagged = Boolean(useQuery("only"));
  const isSummed = !useQuery("unsummed") || isFlagged;
  const path = pathOf("consumption/totals", { ...scope.query, group });
  const { data: sums, error } = useAnswer<Totals>(isSummed ? path : null, 0, { timeoutMs: SUM_MS });
  if (!isSummed) return <Rows scope={scope} />;
  if (!sums) {
    return (
      <Card>
        {error ? <Problem error={error} /> : <Waiting>{t("Adding up…", "正在汇总…")}</Waiting>}
        <a class="footer" href={href(["usage"], { tenant, month, group, unsummed: 1 })}>
          {t("List the devices without the sums", "不汇总，直接列出设备")}
        </a>
      </Card>
    );
  }
  if (!sums.totals.length) return <Rows scope={scope} sums={sums} />;
  return (
    <>
      <Tiles scope={scope} sums={sums} />
      {!isFlagged && !group && (
        <div class="columns even">
          <Groups scope={scope} totals={sums.totals} />
          <Balances scope={scope} sums={sums} />
        </div>
      )}
      {!isFlagged && group && sums.mainMeters > 0 && <Balances scope={scope} sums={sums} />}
      <Rows scope={scope} sums={sums} />
    </>
  );
}

export function Consumption() {
  const { tenants, timezone } = useSession();
  const tenantId = useTenant() || tenants[0];
  const period = usePeriod(timezone);
  const group = useQuery("group");
  const title = t("Usage", "用量");
  if (!tenantId) {
    return (
      <Screen title={title}>
        <Card>
          <Empty icon="report">{t("There are no gateways yet.", "还没有网关。")}</Empty>
        </Card>
      </Screen>
    );
  }
  const query = { tenantId, ...period.query };
  return (
    <Screen title={title} actions={<TenantSelect one={tenantId} />}>
      <div class="row toolbar choices">
        <MonthSelect period={period} />
        <GroupFilter tenantId={tenantId} />
        <Downloads
          query={{ ...query, group }}
          name={[tenantId, group, period.month].filter(Boolean).join("-")}
        />
      </div>
      <Month scope={{ tenantId, month: period.month, query, group }} />
    </Screen>
  );
}
