import { mount, Screen, Shell, t } from "../shared";

const App = () => (
  <Shell site="" sections={[{ path: "", label: t("Overview", "概览"), icon: "overview" }]}>
    <Screen title={t("Overview", "概览")} />
  </Shell>
);

mount(App, () => t("A token of the gateway.", "网关的令牌。"));
