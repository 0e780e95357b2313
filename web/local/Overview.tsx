import { useMemo, useRef, useState } from "preact/hooks";
import {
  Card,
  count,
  dateTime,
  Dialog,
  duration,
  Empty,
  Facts,
  HOUR,
  href,
  Icon,
  language,
  Name,
  nameIn,
  Prose,
  Screen,
  size,
  Stat,
  stateLabel,
  stateTone,
  t,
} from "../shared";
import { type Trouble, troubles } from "./problems";
import { useSite } from "./site";
import { Backlog, Lines } from "./Trends";

const MAX_KEPT = 100;

function Figures() {
  const { uplink, journal, counts } = useSite();
  const total = counts.online + counts.troubled + counts.offline + counts.unknown;
  const [offline, troubled, unknown] = [counts.offline, counts.troubled, counts.unknown].map(count);
  const [state, note] = counts.offline
    ? ["offline", t(`${offline} offline`, `${offline} 台离线`)]
    : counts.troubled
      ? ["troubled", t(`${troubled} with a warning`, `${troubled} 台异常`)]
      : counts.unknown
        ? ["unknown", t(`${unknown} not heard yet`, `${unknown} 台尚未通信`)]
        : ["", total ? t("All answer", "全部正常") : t("None configured", "尚未配置")];
  const drain = uplink.drainSeconds && duration(uplink.drainSeconds * 1000);
  const room =
    journal.hoursLeft !== null && duration(Math.min(journal.hoursLeft, 9999 * 24) * HOUR);
  return (
    <div class="stats">
      <Stat
        id="uplink"
        label={t("Uplink", "上行链路")}
        value={stateLabel(uplink.state)}
        tone={stateTone(uplink.state)}
        note={
          uplink.state === "up"
            ? t("Kafka answers", "Kafka 连接正常")
            : t("Readings are kept", "数据暂存本地")
        }
      />
      <Stat
        id="online"
        label={t("Devices online", "在线设备")}
        value={`${count(counts.online + counts.troubled)} / ${count(total)}`}
        tone={counts.offline ? "bad" : state ? "doubtful" : total ? "good" : "neutral"}
        note={note}
        href={href(["devices"], { state })}
      />
      <Stat
        id="backlog"
        label={t("Records waiting", "待上传记录")}
        value={count(journal.backlog)}
        note={drain ? t(`Gone in ${drain}`, `约 ${drain}传完`) : ""}
      />
      <Stat
        label={t("Journal", "本地缓存")}
        value={size(journal.bytes)}
        tone={journal.lastError ? "bad" : "neutral"}
        note={room && t(`Room for ${room}`, `可再存 ${room}`)}
      />
    </div>
  );
}

const Title = ({ of }: { of: Trouble }) => (
  <>
    {of.title} {of.name && <Name>{of.name}</Name>}
  </>
);

/** A new problem comes last and one that has gone keeps its place, so that no row moves. */
function Problems() {
  const site = useSite();
  const [round, setRound] = useState(0);
  const [opened, setOpened] = useState<Trouble | null>(null);
  const seen = useRef(new Map<string, Trouble>());
  useMemo(() => seen.current.clear(), [round, language.value]);
  const now = troubles(site);
  if (seen.current.size > MAX_KEPT) seen.current.clear();
  now.forEach((it) => seen.current.set(it.key, it));
  const rows = Array.from(seen.current.values());
  const unlisted = site.counts.offline + site.counts.troubled > site.problems.length;

  const row = (it: Trouble) => {
    const isOver = !now.includes(it);
    // A device may only have left the first few that the gateway names.
    const ending =
      unlisted && it.href ? t("See the device.", "请查看该设备。") : t("This is over.", "已恢复。");
    const content = (
      <>
        <Icon name={isOver ? "check" : "warning"} />
        <span>
          <b class="one-line">
            <Title of={it} />
          </b>
          <span class="note two-lines">{isOver ? ending : <Prose text={it.reason} />}</span>
        </span>
        <Icon name="right" />
      </>
    );
    return (
      <li key={it.key} class={isOver ? "neutral" : it.tone} data-key={it.key}>
        {it.href ? (
          <a href={it.href}>{content}</a>
        ) : (
          <button type="button" disabled={isOver} onClick={() => setOpened(it)}>
            {content}
          </button>
        )}
      </li>
    );
  };
  const isCurrent = rows.length === now.length && rows.every((it, at) => it === now[at]);
  const update = (
    <button
      type="button"
      class={`quiet small ${isCurrent ? "unseen" : ""}`}
      onClick={() => setRound(round + 1)}
    >
      <Icon name="refresh" />
      {t("Update list", "更新列表")}
    </button>
  );
  return (
    <Card id="problems" title={t("What is wrong", "当前问题")} actions={update}>
      {rows.length ? (
        <ul class="troubles">{rows.map(row)}</ul>
      ) : (
        <Empty icon="check">{t("Nothing is wrong.", "一切正常。")}</Empty>
      )}
      {unlisted && (
        <a href={href(["devices"])}>
          {t("There are more. See all devices", "还有更多，查看全部设备")}
        </a>
      )}
      {opened && (
        <Dialog title={<Title of={opened} />} onClose={() => setOpened(null)}>
          <div class="stack">
            <p>
              <Prose text={opened.reason} />
            </p>
            {opened.advice && <p class="note">{opened.advice}</p>}
            <div class="row end">
              <button type="button" onClick={() => setOpened(null)}>
                {t("Close", "关闭")}
              </button>
              <a class="button primary" href={href(["tools"])}>
                {t("Go to the check-up", "去诊断")}
              </a>
            </div>
          </div>
        </Dialog>
      )}
    </Card>
  );
}

const UPDATES = {
  receiving: ["being received", "接收中"],
  trying: ["on trial", "试运行中"],
  kept: ["in force", "已生效"],
  rolled_back: ["rolled back", "已回滚"],
  refused: ["refused", "被拒绝"],
} as const;

export function OverviewScreen() {
  const site = useSite();
  const { update, timezone } = site;
  const state = update && nameIn(UPDATES, update.state);
  return (
    <Screen title={t("Overview", "概览")}>
      <Figures />
      {!Object.values(site.counts).some(Boolean) && (
        <div class="row">
          <a class="button primary" href={href(["tools", "scan"])}>
            {t("Find devices", "搜索设备")}
          </a>
          <a class="button" href={href(["tools", "ledger"])}>
            {t("Import a ledger", "导入台账")}
          </a>
        </div>
      )}
      <div class="columns wide-first">
        <div class="columns single">
          <Problems />
          <Backlog />
        </div>
        <div class="columns single">
          <Card title={t("This gateway", "本网关")}>
            <Facts
              facts={[
                [t("Gateway", "网关编号"), <Name>{site.gatewayId}</Name>],
                [t("Version", "版本"), <Name>{site.version}</Name>],
                [
                  t("Its time", "网关时间"),
                  <span class="figure">{dateTime(site.nowTs, timezone).slice(0, 16)}</span>,
                ],
                [
                  t("Clock", "时钟"),
                  site.clockSynced ? t("Synced", "已同步") : t("Not synced", "未同步"),
                ],
                [t("Links", "链路数"), count(site.linkIds.length)],
                [
                  t("Billing day", "结算日"),
                  t(`Day ${site.billingDay}`, `每月 ${site.billingDay} 日`),
                ],
                [
                  t("Update", "远程更新"),
                  update && t(`${update.number}, ${state}`, `第 ${update.number} 号，${state}`),
                ],
                [
                  t("Configuration", "配置"),
                  update?.drift && t("Changed here since the update", "更新后在本机改动过"),
                ],
              ]}
            />
          </Card>
          <Lines />
        </div>
      </div>
    </Screen>
  );
}
