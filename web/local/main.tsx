import { useEffect } from "preact/hooks";
import {
  Code,
  Empty,
  href,
  Loaded,
  mount,
  Name,
  Screen,
  type Section,
  Shell,
  suggestLanguage,
  t,
  usePoll,
  useRoute,
  zoneLabel,
} from "../shared";
import { DeviceScreen } from "./device/DeviceScreen";
import { Devices } from "./Devices";
import { EventsScreen } from "./Events";
import { OverviewScreen } from "./Overview";
import { ReportScreen } from "./Report";
import { Site, TOKEN_KEYS } from "./site";
import { TaskScreen } from "./tasks/TaskScreen";
import { Tasks } from "./tasks/Tasks";
import { Tools } from "./tools/Tools";
import type { Overview } from "./types";
import "./local.css";

const REFRESH_MS = 2000;

function Current() {
  const [section = "", id, tab = ""] = useRoute().path;
  switch (section) {
    case "":
      return <OverviewScreen />;
    case "devices":
      return id ? <DeviceScreen key={id} id={id} tab={tab} /> : <Devices />;
    case "tasks":
      return id ? <TaskScreen key={id} id={id} /> : <Tasks />;
    case "events":
      return <EventsScreen />;
    case "report":
      return <ReportScreen />;
    case "tools":
      return <Tools tab={id ?? ""} />;
    default:
      return (
        <Screen title={t("No such page", "没有这个页面")}>
          <Empty>
            <a href={href([])}>{t("Go to the overview", "返回概览")}</a>
          </Empty>
        </Screen>
      );
  }
}

function App() {
  const poll = usePoll<Overview>("overview", REFRESH_MS);
  const site = poll.data;
  useEffect(() => suggestLanguage(site?.language), [site?.language]);
  const sections: Section[] = [
    { path: "", label: t("Overview", "概览"), icon: "overview" },
    { path: "devices", label: t("Devices", "设备"), icon: "device" },
    { path: "tasks", label: t("Tasks", "任务"), icon: "tasks" },
    { path: "events", label: t("Events", "事件"), icon: "events" },
    { path: "report", label: t("Report", "报表"), icon: "report" },
    { path: "tools", label: t("Tools", "工具"), icon: "tools" },
  ];
  const footer = site && (
    <>
      {t("Times are the gateway's: ", "时间均为网关时间：")}
      <Name>{`${site.timezone}, ${zoneLabel(site.timezone, site.nowTs)}`}</Name>
    </>
  );
  const advice = t("Check the network and the gateway's power.", "请检查网络和网关供电。");
  return (
    <Shell
      site={<Name>{site?.gatewayId}</Name>}
      sections={sections}
      footer={footer}
      advice={advice}
    >
      <Loaded poll={poll}>
        {(data) => (
          <Site.Provider value={data}>
            <Current />
          </Site.Provider>
        )}
      </Loaded>
    </Shell>
  );
}

mount(App, () => (
  <>
    {t("Any token under ", "即网关配置文件 ")}
    <Code>{"[http]"}</Code>
    {t(" in the gateway's configuration, such as ", " 中的任一令牌，如 ")}
    <Code>{TOKEN_KEYS.write}</Code>
    {t(".", "。")}
  </>
));
