// The month that a screen of consumption is about, and its download.

import {
  addMonths,
  date,
  download,
  Icon,
  language,
  lookUp,
  month,
  Problem,
  type Query,
  Select,
  setQuery,
  t,
  useAction,
} from "../../shared";
import { pathOf } from "../answer";
import { useQuery } from "../PagedTable";
import { useSession } from "../session";

const MONTHS_OFFERED = 36;

export interface Period {
  month: string;
  /** For the routes. A month that has not ended is taken up to the last midnight. */
  query: Query;
  months: string[];
  thisMonth: string;
  /** The day on which a month begins, in two digits. */
  day: string;
}

export function usePeriod(zone: string, tenantId = ""): Period {
  const { now, billingDays } = useSession();
  const day = String(lookUp(billingDays, tenantId) ?? 1).padStart(2, "0");
  const today = date(now, zone);
  const thisMonth = addMonths(month(now, zone), today.slice(-2) < day ? -1 : 0);
  const all = Array.from({ length: MONTHS_OFFERED }, (_, back) => addMonths(thisMonth, -back));
  const months = today.endsWith(day) ? all.slice(1) : all;
  const asked = useQuery("month");
  const isValid = /^20\d\d-(0[1-9]|1[0-2])$/.test(asked) && asked <= (months[0] ?? "");
  const chosen = isValid ? asked : addMonths(thisMonth, -1);
  const query = chosen === thisMonth ? { from: `${chosen}-${day}`, to: today } : { month: chosen };
  return { month: chosen, query, months: Array.from(new Set([...months, chosen])), thisMonth, day };
}

function nameOf(it: string, { thisMonth, day }: Period): string {
  const first = day === "01" ? it : `${it}-${day}`;
  if (it === thisMonth) return t(`${first} so far`, `${first} 至今`);
  return day === "01" ? it : `${first} – ${addMonths(it, 1).slice(5)}-${day}`;
}

export const MonthSelect = ({ period }: { period: Period }) => (
  <Select
    name="month"
    label={t("Month", "月份")}
    value={period.month}
    choices={period.months.map((it) => [it, nameOf(it, period)])}
    onChange={(it) => setQuery({ month: it, cursor: null })}
  />
);

/** It ends a toolbar, so that a refusal appears right below. */
export function Downloads({ query, name }: { query: Query; name: string }) {
  const action = useAction((format: string) =>
    download(
      pathOf("consumption", { ...query, format, lang: language.value }),
      `${name}.${format}`,
    ),
  );
  const button = (format: string, label: string) => (
    <button
      id={`download-${format}`}
      type="button"
      aria-label={t(`Download as ${label}`, `下载 ${label} 文件`)}
      disabled={action.busy}
      onClick={() => void action.run(format)}
    >
      <Icon name="download" />
      {label}
    </button>
  );
  return (
    <>
      <div class="row downloads">
        {button("xlsx", "Excel")}
        {button("csv", "CSV")}
      </div>
      {Boolean(action.error) && (
        <div class="whole">
          <Problem error={action.error} />
        </div>
      )}
    </>
  );
}
