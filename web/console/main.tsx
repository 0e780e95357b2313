import { Code, mount, recall, signIn, t } from "../shared";
import { App } from "./App";
import "./console.css";

const tokenHint = () => (
  <>
    {t("A token from the hub's configuration, under ", "令牌见平台服务配置文件的 ")}
    <Code>{"[http]"}</Code>
    {t(". It decides which tenants you see.", " 一节，它决定您能看到哪些租户。")}
  </>
);

/** `metergate-hub demo` gives its token to whoever asks. A real hub gives none. */
async function enterDemo(): Promise<void> {
  const answer = await fetch("console.json", { cache: "no-store" });
  const { demoToken } = (await answer.json()) as { demoToken: string | null };
  if (demoToken && recall("token") === null) signIn(demoToken);
}

mount(App, tokenHint);
if (recall("token") === null) enterDemo().catch(() => undefined);
