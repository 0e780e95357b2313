import { href, language, Screen, t, Tabs } from "../../shared";
import { NeedsToken, useSite } from "../site";
import { Doctor } from "./Doctor";
import { Ledger } from "./Ledger";
import { Scan } from "./Scan";

export function Tools({ tab }: { tab: string }) {
  const mayWrite = useSite().rights.includes("write");
  const tabs = [
    ["", t("Check-up", "诊断")],
    ["scan", t("Find devices", "搜索设备")],
    ["ledger", t("Ledger", "台账")],
  ] as const;
  const Tool = tab === "ledger" ? Ledger : !mayWrite ? NeedsToken : tab === "scan" ? Scan : Doctor;
  return (
    <Screen title={t("Tools", "工具")}>
      <Tabs
        label={t("Tools", "工具")}
        tabs={tabs.map(([path, label]) => ({
          label,
          href: href(["tools", path].filter(Boolean)),
          current: path === tab,
        }))}
      />
      {/* What a tool has found is in the language in which it was run. */}
      <Tool key={language.value} />
    </Screen>
  );
}
