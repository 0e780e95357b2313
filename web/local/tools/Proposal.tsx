// A change of the configuration: it is checked and shown, and only then made.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import {
  Badge,
  Card,
  Code,
  Confirm,
  count,
  href,
  lookUp,
  Name,
  nameIn,
  Notice,
  Problem,
  Prose,
  type Query,
  queryString,
  request,
  t,
  type Tone,
  useAction,
  type Words,
} from "../../shared";
import { TokenField, useSite } from "../site";
import { reworded } from "../tasks/sending";

const MAX_SHOWN = 1000;
const ANSWER_MS = 180_000;

interface Answer {
  problems: string[];
  notes: string[];
  changes: string[];
  file: string;
  digest: string;
  applied: { added: string[]; removed: string[]; restarted: string[] } | null;
}

/** By the sign that a change begins with, in the order in which they are shown. */
const KINDS: Record<string, readonly [string, string, Tone]> = {
  "!": ["Caution", "注意", "bad"],
  "-": ["Removed", "删除", "bad"],
  "~": ["Changed", "修改", "doubtful"],
  "+": ["Added", "新增", "good"],
  "?": ["Kept", "保留", "neutral"],
};

const KEYS: Record<string, Words> = {
  name: ["name", "名称"],
  groups: ["groups", "分组"],
  link: ["link", "链路"],
  address: ["address", "通信地址"],
  pn: ["measuring point", "测量点"],
  profile: ["model", "型号"],
  parent: ["main meter", "上级总表"],
  enabled: ["enabled", "启用"],
  values: ["values", "示数类型"],
  max_power: ["max power", "最大功率"],
  meter: ["meter", "表号"],
  meters: ["meters", "换表记录"],
  ct: ["CT", "电流变比"],
  pt: ["PT", "电压变比"],
};

function Change({ line }: { line: string }) {
  const sign = line.charAt(0);
  const [, id = line.slice(2), rest = ""] =
    (!"+-".includes(sign) && /^. (.*?)(?:: |：)(.*)$/.exec(line)) || [];
  const [, key, values] = (sign === "~" && /^(\w+) (.*)$/.exec(rest)) || [];
  return (
    <li>
      <Badge tone={lookUp(KINDS, sign)?.[2] ?? "neutral"}>{nameIn(KINDS, sign)}</Badge>{" "}
      <b>
        <Name>{id}</Name>
      </b>{" "}
      {key ? (
        <>
          <span class="note">{nameIn(KEYS, key)}</span>{" "}
          <Name>{values?.replace(" -> ", " → ")}</Name>
        </>
      ) : (
        rest
      )}
    </li>
  );
}

const ofKind = ({ changes }: Answer, sign: string) =>
  changes.filter((it) => it.startsWith(`${sign} `));

function Differences({ answer }: { answer: Answer }) {
  const lines = Object.keys(KINDS).reduce<string[]>(
    (all, sign) => all.concat(ofKind(answer, sign)),
    [],
  );
  const more = lines.length - MAX_SHOWN;
  return (
    <>
      {answer.changes
        .filter((it) => it.charAt(1) !== " ")
        .map((it) => (
          <h3 key={it}>{it}</h3>
        ))}
      <ul id="changes" class="findings">
        {lines.slice(0, MAX_SHOWN).map((it) => (
          <Change key={it} line={it} />
        ))}
        {more > 0 && <li class="note">{t(`and ${count(more)} more`, `另有 ${count(more)} 项`)}</li>}
      </ul>
    </>
  );
}

interface Props {
  title: string;
  path: string;
  query: Query;
  file: Blob | null;
  children: ComponentChildren;
}

export function Proposal({ title, path, query, file, children }: Props) {
  const { gatewayId } = useSite();
  const [otherToken, setOtherToken] = useState("");
  const [isAsking, setIsAsking] = useState(false);
  const [applied, setApplied] = useState<Answer["applied"]>(null);
  const post = (digest?: string) =>
    request<Answer>(path + queryString({ ...query, digest }), {
      body: file,
      token: otherToken || undefined,
      timeoutMs: ANSWER_MS,
    }).catch((error: unknown) => Promise.reject(reworded(error)));
  const checking = useAction(() => post());
  const forget = () => {
    checking.reset();
    setApplied(null);
  };
  useEffect(forget, [file, queryString(query)]);
  const answer = checking.result;
  const check = (event: Event) => {
    event.preventDefault();
    setApplied(null);
    void checking.run();
  };
  const apply = async () => {
    const { applied } = await post(answer?.digest);
    checking.reset();
    setOtherToken("");
    setApplied(applied);
  };
  const removed = answer ? ofKind(answer, "-").length : 0;
  const canApply =
    answer && !answer.problems.length && ["+", "-", "~"].some((it) => ofKind(answer, it).length);
  return (
    <Card id="proposal" title={title}>
      <form class="stack" onSubmit={check}>
        {children}
        <div class="pair">
          <TokenField right="config" value={otherToken} onInput={setOtherToken} />
        </div>
        <div class="row">
          <button
            id="check"
            class={canApply ? undefined : "primary"}
            disabled={!file || checking.busy}
          >
            {t("Check and compare", "检查并查看差异")}
          </button>
          <button
            id="apply"
            type="button"
            class="primary"
            disabled={!canApply}
            onClick={() => setIsAsking(true)}
          >
            {t("Apply", "应用")}
          </button>
        </div>
      </form>
      <Problem error={checking.error} />
      {answer?.problems.slice(0, MAX_SHOWN).map((it) => (
        <Notice key={it} tone="bad">
          <Prose text={it} />
        </Notice>
      ))}
      {answer?.notes.map((it) => (
        <Notice key={it} tone="neutral">
          <Prose text={it} />
        </Notice>
      ))}
      {answer?.problems.length === 0 && <Differences answer={answer} />}
      {applied && (
        <Notice tone="good">
          <p id="applied" role="status">
            {t(
              `It is running. Added: ${applied.added.length}, removed: ${applied.removed.length}, restarted: ${applied.restarted.length}. `,
              `已生效。新增 ${applied.added.length} 台，删除 ${applied.removed.length} 台，按新配置重启 ${applied.restarted.length} 台。`,
            )}
            <a href={href(["devices"])}>{t("See the devices", "查看设备")}</a>
          </p>
        </Notice>
      )}
      {isAsking && (
        <Confirm
          title={
            <>
              {t("Change the devices of ", "修改网关的设备配置：")}
              <Name>{gatewayId}</Name>
            </>
          }
          verb={t("Apply", "应用")}
          dangerous={removed > 0}
          onConfirm={apply}
          onClose={() => setIsAsking(false)}
        >
          <p>
            {t("It takes effect at once, and is written to ", "改动立即生效，并写入 ")}
            <Code>{answer?.file}</Code>
          </p>
          {removed > 0 && (
            <Notice tone="doubtful">
              {t(
                `Devices that are removed, and no longer read: ${removed}.`,
                `${removed} 台设备将被删除，不再采集。`,
              )}
            </Notice>
          )}
        </Confirm>
      )}
    </Card>
  );
}
