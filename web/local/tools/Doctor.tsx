import {
  Badge,
  Card,
  count,
  date,
  download,
  Empty,
  href,
  Icon,
  lookUp,
  Name,
  nameIn,
  Notice,
  Problem,
  Prose,
  t,
  type Tone,
  useAction,
  Waiting,
  type Words,
} from "../../shared";
import { useFollowing } from "../following";
import { DeviceLink, useSite } from "../site";

const MAX_SHOWN = 200;

interface Check {
  check: string;
  subject?: string;
  result: "ok" | "skipped" | "warning" | "failed";
  message: string;
  fix?: string;
}

interface Line {
  check?: Check;
  end?: { error: string | null };
}

const TITLES: Record<string, Words> = {
  config: ["Configuration", "配置"],
  agent: ["Agent", "网关程序"],
  clock: ["Clock", "时钟"],
  disk: ["Disk", "磁盘"],
  flash: ["Flash", "闪存"],
  journal: ["Journal", "本地缓存"],
  port: ["Serial port", "串口"],
  link: ["Link", "链路"],
  device: ["Device", "设备"],
  strangers: ["Devices not configured", "未配置的设备"],
  update: ["Update", "远程更新"],
  "kafka.settings": ["Kafka's settings", "Kafka 参数"],
  "kafka.name": ["Kafka's name", "Kafka 域名"],
  "kafka.connection": ["Kafka's connection", "Kafka 连接"],
  "kafka.tls": ["Kafka's TLS", "Kafka TLS 加密"],
  "kafka.login": ["Kafka's login", "Kafka 登录"],
  "kafka.advertised": ["Kafka's advertised address", "Kafka 公布地址"],
  "kafka.topic": ["Kafka topic", "Kafka 主题"],
  "kafka.rights": ["Kafka rights", "Kafka 权限"],
  "kafka.replicas": ["Kafka replicas", "Kafka 副本"],
  "kafka.topic_settings": ["Kafka topic's settings", "Kafka 主题配置"],
  "kafka.upload": ["Upload to Kafka", "Kafka 上传"],
};

const RESULTS: Record<Check["result"], readonly [string, string, Tone]> = {
  failed: ["Failed", "故障", "bad"],
  warning: ["Warning", "警告", "doubtful"],
  skipped: ["Not checked", "未检查", "neutral"],
  ok: ["Passed", "正常", "good"],
};

function Finding({ check: { check, subject, result, message, fix } }: { check: Check }) {
  const { linkIds } = useSite();
  const link = linkIds.find((it) => fix?.includes(`metergate scan ${it}\``));
  return (
    <li>
      <div>
        <Badge tone={RESULTS[result][2]}>{nameIn(RESULTS, result)}</Badge>{" "}
        <b>
          {lookUp(TITLES, check) ? nameIn(TITLES, check) : <Name>{check}</Name>}{" "}
          {subject && (check === "device" ? <DeviceLink id={subject} /> : <Name>{subject}</Name>)}
        </b>
      </div>
      <p>
        <Prose text={message} />
      </p>
      {fix && (
        <p class="note fix">
          <Prose text={fix} />{" "}
          {link && (
            <a href={href(["tools", "scan"], { link })}>{t("Scan this line", "扫描此链路")}</a>
          )}
        </p>
      )}
    </li>
  );
}

function Findings({ checks }: { checks: Check[] }) {
  const more = checks.length - MAX_SHOWN;
  return (
    <ul class="findings">
      {checks.slice(0, MAX_SHOWN).map((it, at) => (
        <Finding key={at} check={it} />
      ))}
      {more > 0 && (
        <li class="note">
          {t(
            `${count(more)} more are in the support bundle.`,
            `另有 ${count(more)} 项，见诊断包。`,
          )}
        </li>
      )}
    </ul>
  );
}

export function Doctor() {
  const { gatewayId, nowTs, timezone } = useSite();
  const { lines, busy, error, start, stop } = useFollowing<Line>();
  const bundle = useAction(() =>
    download("bundle", `${gatewayId}-support-${date(nowTs, timezone)}.json`, { method: "POST" }),
  );
  const checks = (lines ?? []).map((it) => it.check).filter((it) => it !== undefined);
  const end = lines?.[lines.length - 1]?.end;
  const having = (result: string) => checks.filter((it) => it.result === result);
  const [failed, warnings, passed] = [having("failed"), having("warning"), having("ok")];
  const problems = [...failed, ...warnings, ...having("skipped")];
  const summary = t(
    `Failed: ${failed.length}. Warnings: ${warnings.length}. Passed: ${passed.length}.`,
    `${failed.length} 项故障，${warnings.length} 项警告，${passed.length} 项正常。`,
  );
  return (
    <>
      <Card>
        <p class="note">
          {t(
            "It checks the configuration, the clock, the disk, each line and device, and the broker, and says what to try. The support bundle has the same findings, and no secret or reading.",
            "依次检查配置、时钟、磁盘、各链路和设备以及 Kafka，并给出处理建议。诊断包包含同样的结果，不含密码和计量数据，可发给技术支持。",
          )}
        </p>
        <div class="row">
          <button
            id="examine"
            type="button"
            class="primary"
            disabled={busy || bundle.busy}
            onClick={() => start("doctor", { method: "POST" })}
          >
            {t("Run the check-up", "开始诊断")}
          </button>
          <button type="button" disabled={!busy} onClick={stop}>
            {t("Stop", "停止")}
          </button>
          <button id="bundle" type="button" disabled={busy || bundle.busy} onClick={bundle.run}>
            <Icon name="download" />
            {t("Support bundle", "下载诊断包")}
          </button>
        </div>
        <Problem error={error ?? bundle.error ?? end?.error} />
      </Card>
      {(busy || bundle.busy) && (
        <Card>
          <Waiting>
            {t("Checking… ", "正在检查…")}
            {busy && summary}
          </Waiting>
        </Card>
      )}
      {!busy && checks.length > 0 && (
        <Card id="findings" title={summary}>
          {!end && (
            <Notice tone="doubtful">
              {t(
                "It was cut short, so not everything was checked.",
                "诊断中途结束，部分项目未检查。",
              )}
            </Notice>
          )}
          {problems.length ? (
            <Findings checks={problems} />
          ) : (
            end && <Empty icon="check">{t("Nothing is wrong.", "一切正常。")}</Empty>
          )}
          <details>
            <summary>{t("What has passed", "查看正常的项目")}</summary>
            <Findings checks={passed} />
          </details>
        </Card>
      )}
    </>
  );
}
