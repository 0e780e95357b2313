import { useState } from "preact/hooks";
import { Card, download, Field, Icon, Name, Problem, Select, t, useAction } from "../../shared";
import { useSite } from "../site";
import { Proposal } from "./Proposal";

export function Ledger() {
  const { gatewayId } = useSite();
  const [file, setFile] = useState<File | null>(null);
  const [encoding, setEncoding] = useState("utf-8");
  const [sheet, setSheet] = useState("");
  const saving = useAction((format: string) =>
    download(`ledger?format=${format}`, `${gatewayId}-${t("ledger", "台账")}.${format}`),
  );
  const choose = (input: HTMLInputElement) => {
    const chosen = input.files?.[0];
    if (!chosen) return;
    setFile(chosen);
    // So that the same file can be chosen again after it is corrected.
    input.value = "";
    // Chinese Excel and WPS save CSV in GBK.
    void new Response(chosen.slice(0, 1 << 20)).arrayBuffer().then((bytes) => {
      const text = new TextDecoder().decode(bytes, { stream: true });
      setEncoding(text.includes("\ufffd") ? "gbk" : "utf-8");
    });
  };
  const isWorkbook = /\.xlsx$/i.test(file?.name ?? "");
  const save = (format: string, label: string) => (
    <button id={format} type="button" disabled={saving.busy} onClick={() => saving.run(format)}>
      <Icon name="download" />
      {label}
    </button>
  );
  return (
    <>
      <Card title={t("Download the ledger", "导出台账")}>
        <p class="note">
          {t(
            "The configured devices as a spreadsheet, to edit and import again.",
            "把已配置的设备导出为表格，修改后可再导入。",
          )}
        </p>
        <div class="row">
          {save("xlsx", t("Excel", "Excel 文件"))}
          {save("csv", t("CSV", "CSV 文件"))}
        </div>
        <Problem error={saving.error} />
      </Card>
      <Proposal
        title={t("Import a ledger", "导入台账")}
        path="ledger"
        file={file}
        query={{ name: file?.name, ...(isWorkbook ? { sheet } : { encoding }) }}
      >
        <p class="note">
          {t(
            "It replaces the devices, so one that it lacks is removed. You see the differences first.",
            "导入后以台账为准，台账中没有的设备将被删除。生效前会先显示差异。",
          )}
        </p>
        <div class="row">
          <label class="button file">
            <input
              id="file"
              type="file"
              accept=".xlsx,.csv"
              onChange={(event) => choose(event.currentTarget)}
            />
            {t("Choose a file", "选择文件")}
          </label>
          <span class="note">
            {file ? (
              <Name>{file.name}</Name>
            ) : (
              t("Excel or CSV, up to 8 MiB", "Excel 或 CSV 文件，不超过 8 MiB")
            )}
          </span>
        </div>
        {file && (
          <div class="pair">
            {isWorkbook ? (
              <Field label={t("Sheet, if it has several", "工作表（有多个时填写）")}>
                <input value={sheet} onInput={(event) => setSheet(event.currentTarget.value)} />
              </Field>
            ) : (
              <Field label={t("Encoding", "文件编码")}>
                <Select
                  name="encoding"
                  label={t("Encoding", "文件编码")}
                  named
                  value={encoding}
                  onChange={setEncoding}
                  choices={["utf-8", "gbk", "big5", "windows-1252"].map((it) => [
                    it,
                    it.toUpperCase(),
                  ])}
                />
              </Field>
            )}
          </div>
        )}
      </Proposal>
    </>
  );
}
