import {
  addMonths,
  Amount,
  Card,
  type Column,
  date,
  download,
  type Figure,
  type Filter,
  FlagLegend,
  Flags,
  Icon,
  Loaded,
  month,
  PointName,
  Problem,
  queryString,
  Screen,
  Select,
  setQuery,
  t,
  Table,
  useAction,
  usePoll,
  useRoute,
} from "../shared";
import { DeviceLink, useSite } from "./site";
import type { Report, Usage } from "./types";

const MONTHS = 37;

type Row = Report["rows"][number];
type Balance = Report["balances"][number];

const figure = (value: Figure | null | undefined, unit?: string) =>
  value == null ? "–" : <Amount value={value} unit={unit} />;
const rowKey = (it: Usage) => `${it.deviceId} ${it.point}`;

const deviceColumn = <R extends Usage>(): Column<R> => ({
  key: "device",
  title: t("Device", "设备"),
  sort: (it) => it.name ?? it.deviceId,
  cell: (it) => (
    <>
      <DeviceLink id={it.deviceId} name={it.name} />
      <span class="note block">
        <PointName name={it.point} />
      </span>
      <Flags flags={it.flags} />
    </>
  ),
});

function Rows({ rows }: { rows: Row[] }) {
  const each = (key: "opening" | "closing" | "ratio", title: string): Column<Row> => ({
    key,
    title,
    numeric: true,
    optional: true,
    cell: (row) => row.segments.map((it) => <span class="block">{figure(it[key])}</span>),
  });
  const columns: Column<Row>[] = [
    deviceColumn(),
    each("opening", t("Opening", "起始示数")),
    each("closing", t("Closing", "截止示数")),
    each("ratio", t("Ratio", "倍率")),
    {
      key: "used",
      title: t("Used", "用量"),
      numeric: true,
      sort: (it) => (it.consumption === null ? null : Number(it.consumption)),
      cell: (it) => <b>{figure(it.consumption, it.unit)}</b>,
    },
  ];
  const doubts: Filter<Row> = {
    key: "show",
    label: t("All rows", "全部"),
    choices: [
      ["flagged", t("With a flag", "有备注的")],
      ["missing", t("Without a figure", "无法计算的")],
    ],
    matches: (it, kind) => (kind === "missing" ? it.consumption === null : it.flags.length > 0),
  };
  return (
    <Card title={t("Consumption", "用量")}>
      <Table
        id="usage"
        label={t("Consumption", "用量")}
        rows={rows}
        rowKey={rowKey}
        columns={columns}
        filters={[doubts]}
        search={(it) => `${it.deviceId} ${it.name ?? ""}`}
        live
        empty={t("No device has a total to bill by.", "没有可计费的累计量。")}
      />
      <FlagLegend flags={rows.reduce<string[]>((all, it) => (all.push(...it.flags), all), [])} />
    </Card>
  );
}

function Balances({ rows }: { rows: Balance[] }) {
  const columns: Column<Balance>[] = [
    deviceColumn(),
    {
      key: "main",
      title: t("Main meter", "总表用量"),
      numeric: true,
      optional: true,
      cell: (it) => figure(it.consumption, it.unit),
    },
    {
      key: "subs",
      title: t("Sub-meters", "分表合计"),
      numeric: true,
      optional: true,
      cell: (it) => figure(it.subMeters, it.unit),
    },
    {
      key: "loss",
      title: t("Loss", "损耗"),
      numeric: true,
      cell: (it) => (
        <>
          <b>{figure(it.loss, it.unit)}</b>
          <span class="note block">{it.lossPercent !== null && figure(it.lossPercent, "%")}</span>
        </>
      ),
    },
  ];
  const title = t("Main and sub-meters", "总分表平衡");
  return (
    <Card title={title}>
      <Table
        id="balances"
        label={title}
        prefix="b"
        rows={rows}
        rowKey={rowKey}
        columns={columns}
        live
        pageSize={10}
      />
    </Card>
  );
}

export function ReportScreen() {
  const { nowTs, timezone, billingDay, groups, gatewayId } = useSite();
  const { query } = useRoute();
  const running = addMonths(
    month(nowTs, timezone),
    Number(date(nowTs, timezone).slice(8)) < billingDay ? -1 : 0,
  );
  const asked = query.get("month") ?? "";
  const chosen = {
    month: /^\d{4}-\d\d$/.test(asked) ? asked : addMonths(running, -1),
    group: query.get("group") ?? "",
  };
  const poll = usePoll<Report>(`report${queryString(chosen)}`, 0, {
    exact: true,
    minimal: true,
    timeoutMs: 120_000,
  });
  const saving = useAction((format: string) =>
    download(
      `report${queryString({ ...chosen, format })}`,
      `${gatewayId}-${chosen.month}.${format}`,
    ),
  );
  const months = Array.from({ length: MONTHS }, (_, back) => addMonths(running, -back));
  const start = (of: string) => `${of}-${String(billingDay).padStart(2, "0")}`;
  const [from, to] = [start(chosen.month), start(addMonths(chosen.month, 1))];
  const save = (format: string, label: string) => (
    <button id={format} type="button" disabled={saving.busy} onClick={() => saving.run(format)}>
      <Icon name="download" />
      {label}
    </button>
  );
  return (
    <Screen
      title={t("Monthly report", "月度报表")}
      subtitle={t(`${from} to ${to}, at 00:00`, `${from} 00:00 至 ${to} 00:00`)}
    >
      <Card>
        <div class="row period">
          <Select
            name="month"
            label={t("Month", "月份")}
            value={chosen.month}
            onChange={(it) => setQuery({ month: it })}
            choices={months.map((it) => [
              it,
              it === running ? t(`${it} so far`, `${it} 至今`) : it,
            ])}
          />
          <Select
            name="group"
            label={t("Group", "分组")}
            value={chosen.group}
            named
            onChange={(group) => setQuery({ group })}
            choices={[
              ["", t("All groups", "全部分组")],
              ...Object.keys(groups).map((it) => [it, it] as const),
            ]}
          />
          <div>
            <div class="row">
              {save("xlsx", t("Excel", "Excel 文件"))}
              {save("csv", t("CSV", "CSV 文件"))}
            </div>
          </div>
        </div>
        <p class="note">
          {t(
            "Figures are multiplied by their ratios. The files also have each tariff and the other totals.",
            "用量已乘倍率。下载的文件还包含各费率及其他累计量。",
          )}
        </p>
        <Problem error={saving.error} />
      </Card>
      <Loaded poll={poll}>
        {({ rows, balances }) => (
          <>
            {balances.length > 0 && <Balances rows={balances} />}
            <Rows rows={rows} />
          </>
        )}
      </Loaded>
    </Screen>
  );
}
