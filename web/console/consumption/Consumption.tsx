import { Card, Empty, href, Problem, Screen, t, Waiting } from "../../shared";
import { pathOf, useAnswer } from "../answer";
import { GroupFilter } from "../devices/Devices";
import { useQuery } from "../PagedTable";
import { TenantSelect, useSession, useTenant } from "../session";
import { Downloads, MonthSelect, usePeriod } from "./period";
import type { Totals } from "./types";
import { Rows } from "./Rows";
import type { Scope } from "./scope";
import { Balances, Groups, Tiles } from "./Sums";

/** A month of 100,000 devices takes some seconds. */
const SUM_MS = 120_000;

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
  const period = usePeriod(timezone, tenantId);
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
