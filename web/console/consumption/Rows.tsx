// A month, device by device.

import { Card, FlagLegend, Flags, PointName, t } from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { Quantity } from "../figures";
import { Filter, type PagedColumn, PagedTable, useQuery } from "../PagedTable";
import type { Report, Row, Totals } from "./types";
import { isTariff, Link, onlyFirst, type Scope } from "./scope";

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

export function Rows({ scope, sums }: { scope: Scope; sums?: Totals }) {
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
