// What is around every screen: signing in, navigation, the language and the lost connection.

import { type ComponentChildren, type FunctionComponent, render } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { signIn, signOut, token, tokenRefused } from "./api";
import { Icon, type IconName } from "./Icon";
import { chooseLanguage, language, t } from "./language";
import { Field, Name, Notice } from "./parts";
import { unanswered } from "./poll";
import { href, useRoute } from "./router";
import { useStore } from "./store";

const PRODUCT = "metergate";

function LanguageButton() {
  const other = language.value === "zh" ? "en" : "zh";
  return (
    <button id="language" type="button" lang={other} onClick={() => chooseLanguage(other)}>
      <Name>{other === "zh" ? "中文" : "English"}</Name>
    </button>
  );
}

const Brand = ({ children }: { children?: ComponentChildren }) => (
  <div class="brand">
    <img src="icon.svg" alt="" width="28" height="28" />
    <div>
      <b>
        <Name>{PRODUCT}</Name>
      </b>
      <span>{children}</span>
    </div>
  </div>
);

function SignIn({ hint }: { hint: ComponentChildren }) {
  const refused = useStore(tokenRefused);
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    document.title = PRODUCT;
    input.current?.focus();
  }, []);
  const submit = (event: Event) => {
    event.preventDefault();
    signIn(input.current?.value.trim() ?? "");
  };
  return (
    <main class="sign-in">
      <form id="sign-in" class="card" onSubmit={submit}>
        <div class="card-head">
          <Brand />
          <LanguageButton />
        </div>
        <h1>{t("Sign in", "登录")}</h1>
        <Field label={t("Access token", "访问令牌")}>
          {/* It has no name, so that it can never end up in a URL. */}
          <input id="token" ref={input} type="password" autocomplete="current-password" required />
        </Field>
        <p class="note">{hint}</p>
        <button class="primary">{t("Sign in", "登录")}</button>
        {refused && (
          <Notice tone="bad">{t("This token was refused.", "令牌不正确，访问被拒绝。")}</Notice>
        )}
      </form>
    </main>
  );
}

/** Draws `App` once there is a token. All that it holds is dropped with the token. */
export function mount(App: FunctionComponent, tokenHint: () => ComponentChildren): void {
  function Root() {
    document.documentElement.lang = useStore(language) === "zh" ? "zh-CN" : "en";
    const given = useStore(token);
    return given ? <App key={given} /> : <SignIn hint={tokenHint()} />;
  }
  render(<Root />, document.getElementById("app") ?? document.body);
}

export interface Section {
  /** The first part of its addresses. The first screen has "". */
  path: string;
  label: string;
  icon: IconName;
}

interface ShellProps {
  /** Below the product's name, such as the gateway's id. */
  site: ComponentChildren;
  sections: Section[];
  /** Below every screen, such as the time zone. */
  footer?: ComponentChildren;
  /** What to do when the connection is lost. */
  advice?: ComponentChildren;
  children?: ComponentChildren;
}

export function Shell({ site, sections, footer, advice, children }: ShellProps) {
  const { path } = useRoute();
  const isLost = useStore(unanswered) > 0;
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path.slice(0, 2).join("/")]);
  return (
    <div class="shell">
      <header>
        <Brand>{site}</Brand>
        <nav aria-label={t("Sections", "栏目")}>
          {sections.map((it) => (
            <a
              key={it.path}
              href={href([it.path])}
              aria-current={it.path === (path[0] ?? "") ? "page" : undefined}
            >
              <Icon name={it.icon} />
              <span>{it.label}</span>
            </a>
          ))}
        </nav>
        <div class="account">
          <LanguageButton />
          <button id="sign-out" type="button" onClick={signOut}>
            {t("Sign out", "退出")}
          </button>
        </div>
      </header>
      <main ref={main} tabIndex={-1} class={isLost ? "stale" : undefined}>
        {children}
        {footer && <p class="note footer">{footer}</p>}
      </main>
      {isLost && (
        <div id="lost" role="alert">
          <b>{t("The connection is lost.", "连接已中断。")}</b>{" "}
          {t(
            "These figures are not current. It keeps trying.",
            "页面上的数据已不是当前值，正在重试。",
          )}{" "}
          {advice}
        </div>
      )}
    </div>
  );
}
