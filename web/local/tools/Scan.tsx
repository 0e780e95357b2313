import { useState } from "preact/hooks";
import {
  Badge,
  Card,
  type Column,
  Empty,
  Field,
  list,
  Name,
  Notice,
  Problem,
  Progress,
  Prose,
  queryString,
  Select,
  setQuery,
  t,
  Table,
  useRoute,
} from "../../shared";
import { useFollowing } from "../following";
import { DeviceLink, inPath, useSite } from "../site";
import { Proposal } from "./Proposal";

const SLOW_MS = 1000;

interface Setting {
  baud?: number;
  framing?: string;
}

interface Find extends Setting {
  address: string;
  pn?: number;
  meterId?: string;
  model?: string;
  profiles?: string[];
  deviceId: string | null;
}

interface Line {
  progress?: { done: number; total: number; setting: Setting | null };
  found?: Find;
  garbled?: Setting | null;
  advice?: string;
  toml?: string;
  end?: { error: string | null };
}

const setting = (it?: Setting | null) => (it?.baud ? `${it.baud} ${it.framing}` : "");

function Finds({ finds }: { finds: Find[] }) {
  const columns: Column<Find>[] = [
    {
      key: "address",
      title: t("Address", "地址"),
      cell: (it) => (
        <>
          <Name>{it.address + (it.pn ? `/${it.pn}` : "")}</Name>
          <span class="note block">
            <Name>{list([it.meterId ?? "", setting(it)].filter(Boolean))}</Name>
          </span>
        </>
      ),
    },
    {
      key: "model",
      title: t("Model", "型号"),
      cell: (it) => <Name>{it.model ?? (it.profiles?.join(" / ") || "–")}</Name>,
    },
    {
      key: "known",
      title: t("Configured as", "已配置为"),
      cell: (it) =>
        it.deviceId ? (
          <DeviceLink id={it.deviceId} />
        ) : (
          <Badge tone="busy">{t("New", "新设备")}</Badge>
        ),
    },
  ];
  return (
    <Table
      id="finds"
      label={t("Found", "搜索结果")}
      rows={finds}
      rowKey={(it) => String(finds.indexOf(it))}
      columns={columns}
      live
    />
  );
}

function Adding({ toml }: { toml: string }) {
  const [text, setText] = useState(toml.trim());
  const [file, setFile] = useState(() => new Blob([text]));
  const edit = (changed: string) => {
    setText(changed);
    setFile(new Blob([changed]));
  };
  return (
    <Proposal title={t("Add the new ones", "添加新设备")} path="devices" query={{}} file={file}>
      <Field
        label={t(
          "Their configuration. You can change ids, and add keys such as a name.",
          "新设备的配置。可修改设备编号，或补充名称等配置项。",
        )}
      >
        <textarea
          id="toml"
          rows={10}
          spellcheck={false}
          value={text}
          onInput={(event) => edit(event.currentTarget.value)}
        />
      </Field>
    </Proposal>
  );
}

export function Scan() {
  const { linkIds } = useSite();
  const link = useRoute().query.get("link") ?? linkIds[0];
  const [addresses, setAddresses] = useState("");
  const [[isSlow, allSpeeds], setOptions] = useState([false, false]);
  const { lines, busy, error, start, stop } = useFollowing<Line>();
  if (link === undefined) {
    return (
      <Card>
        <Empty>
          {t(
            "The configuration has no link yet. Add one to the file first.",
            "配置中还没有链路，请先在配置文件中添加。",
          )}
        </Empty>
      </Card>
    );
  }
  const all = <K extends keyof Line>(key: K) =>
    (lines ?? []).filter((it) => key in it).map((it) => it[key] as Exclude<Line[K], undefined>);
  const [progress, toml, end, finds] = [
    all("progress").pop(),
    all("toml").pop(),
    all("end").pop(),
    all("found"),
  ];
  const submit = (event: Event) => {
    event.preventDefault();
    const query = {
      addresses: addresses.trim(),
      timeoutMs: isSlow ? SLOW_MS : null,
      allSpeeds: String(allSpeeds),
    };
    start(`links/${inPath(link)}/scan${queryString(query)}`, { method: "POST" });
  };
  const nothing = all("garbled").length
    ? t(
        "Bytes came back, but no valid reply. Check the protocol, swap A and B, and look for two devices with one address.",
        "收到了数据，但没有有效应答。请核对协议，对调 A、B 线，并检查是否有两台设备地址相同。",
      )
    : t(
        "Nothing was found. Check the devices' power, swap A and B, or wait longer for each. Devices that call the gateway are found once they have called.",
        "没有发现设备。请检查设备供电，对调 A、B 线，或延长等待时间。主动连接网关的设备，须等其上报后才能发现。",
      );
  return (
    <>
      <Card>
        <form id="scan" class="stack" onSubmit={submit}>
          <div class="pair">
            <Field label={t("Line", "链路")}>
              <Select
                name="link"
                label={t("Line", "链路")}
                named
                value={link}
                onChange={(it) => setQuery({ link: it })}
                choices={linkIds.map((it) => [it, it])}
              />
            </Field>
            <Field label={t("Addresses", "地址范围")}>
              <input
                id="addresses"
                placeholder={t("All, or 1-20,100", "全部，或 1-20,100")}
                value={addresses}
                onInput={(event) => setAddresses(event.currentTarget.value)}
              />
            </Field>
          </div>
          <div class="row">
            <label class="check">
              <input
                type="checkbox"
                checked={isSlow}
                onChange={() => setOptions([!isSlow, allSpeeds])}
              />
              {t("Wait 1 s for each", "每个地址等待 1 秒")}
            </label>
            <label class="check">
              <input
                type="checkbox"
                checked={allSpeeds}
                onChange={() => setOptions([isSlow, !allSpeeds])}
              />
              {t("Try every speed", "尝试所有波特率")}
            </label>
          </div>
          <div class="row">
            <button class="primary" disabled={busy}>
              {t("Scan", "开始搜索")}
            </button>
            <button type="button" disabled={!busy} onClick={stop}>
              {t("Stop", "停止")}
            </button>
            <span class="note">
              {t("It only reads, between the polls.", "只读不写，在轮询间隙进行。")}
            </span>
          </div>
        </form>
        <Problem error={error ?? end?.error} />
      </Card>
      {lines && (busy || finds.length > 0 || !(error ?? end?.error)) && (
        <Card
          id="found"
          title={
            busy
              ? t(
                  `Scanning… ${setting(progress?.setting)}`,
                  `正在搜索… ${setting(progress?.setting)}`,
                )
              : t(`Found: ${finds.length}`, `发现 ${finds.length} 台`)
          }
        >
          <Progress
            label={t("Progress", "进度")}
            done={end ? 1 : (progress?.done ?? 0)}
            total={end ? 1 : (progress?.total ?? 1)}
          />
          {finds.length ? <Finds finds={finds} /> : !busy && <Empty>{nothing}</Empty>}
          {all("advice").map((it) => (
            <Notice key={it} tone="doubtful">
              <Prose text={it} />
            </Notice>
          ))}
        </Card>
      )}
      {!busy && toml && finds.some((it) => !it.deviceId) && <Adding toml={toml} />}
    </>
  );
}
