// The small pieces of every screen.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { explain } from "./api";
import { Icon, type IconName } from "./Icon";
import { t } from "./language";
import type { Poll } from "./poll";

export type Tone = "good" | "bad" | "doubtful" | "busy" | "neutral";

interface Parent {
  children?: ComponentChildren;
}

// Browsers differ in whether this is a property, and only the attribute takes "no".
const untranslated = (element: HTMLElement | null) => element?.setAttribute("translate", "no");

/** A name, id or unit from outside, which no language changes. */
export const Name = ({ children }: Parent) => <bdi ref={untranslated}>{children}</bdi>;

/** A key, a command or bytes. */
export const Code = ({ children }: Parent) => <code ref={untranslated}>{children}</code>;

export const Badge = ({ tone, children }: Parent & { tone: Tone }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** A measured value. It is struck through while the connection is lost. */
export const Amount = ({ value, unit }: { value: ComponentChildren; unit?: string | null }) => (
  <span class="figure">
    <Name>{value}</Name>
    {unit && <span class="unit"> {unit === "yuan" ? t("yuan", "元") : <Name>{unit}</Name>}</span>}
  </span>
);

interface ScreenProps extends Parent {
  title: string;
  /** The title is a name from outside. */
  named?: boolean;
  subtitle?: ComponentChildren;
  back?: { href: string; label: string };
  actions?: ComponentChildren;
}

export function Screen({ title, named, subtitle, back, actions, children }: ScreenProps) {
  useEffect(() => void (document.title = `${title} · metergate`), [title]);
  return (
    <>
      <div class="screen-head">
        <div>
          {back && (
            <a class="back" href={back.href}>
              <Icon name="left" />
              {back.label}
            </a>
          )}
          <h1>{named ? <Name>{title}</Name> : title}</h1>
          {subtitle && <div class="note">{subtitle}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </>
  );
}

interface CardProps extends Parent {
  title?: ComponentChildren;
  actions?: ComponentChildren;
  id?: string;
}

export const Card = ({ title, actions, id, children }: CardProps) => (
  <section class="card" id={id}>
    {(title || actions) && (
      <div class="card-head">
        {title && <h2>{title}</h2>}
        {actions && <div class="row">{actions}</div>}
      </div>
    )}
    {children}
  </section>
);

interface StatProps {
  label: string;
  value: ComponentChildren;
  note?: ComponentChildren;
  tone?: Tone;
  href?: string;
  id?: string;
}

/** A tile of fixed height, within `<div class="stats">`. */
export function Stat({ label, value, note, tone = "neutral", href, id }: StatProps) {
  const Tile = href ? "a" : "div";
  return (
    <Tile class={`stat ${tone}`} href={href} id={id}>
      <span class="note">{label}</span>
      <b class="figure">{value}</b>
      <span class="note">{note}</span>
    </Tile>
  );
}

/** Labels and values. Those without a value are left out. */
export const Facts = ({ facts }: { facts: [string, ComponentChildren][] }) => (
  <dl class="facts">
    {facts
      .filter(([, value]) => value != null && value !== false && value !== "")
      .map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
    {children}
  </div>
);

export const Problem = ({ error }: { error: unknown }) =>
  error ? (
    <Notice tone="bad">
      <Prose text={explain(error)} />
    </Notice>
  ) : null;

export const Empty = ({ icon = "empty", children }: Parent & { icon?: IconName }) => (
  <div class={`empty ${icon === "check" ? "good" : ""}`}>
    <Icon name={icon} />
    <div>{children}</div>
  </div>
);

export const Waiting = ({ children }: Parent) => (
  <div class="empty waiting" role="status">
    <span class="spinner" />
    <div>{children ?? t("Loading…", "正在加载…")}</div>
  </div>
);

/** Shows a poll's answer, or that it is awaited, or why there is none. */
export function Loaded<T>(props: { poll: Poll<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = props.poll;
  if (data !== undefined) return <>{props.children(data)}</>;
  return error ? <Problem error={error} /> : <Waiting />;
}

export interface Tab {
  href: string;
  label: string;
  current: boolean;
}

export const Tabs = ({ label, tabs }: { label: string; tabs: Tab[] }) => (
  <nav class="tabs" aria-label={label}>
    {tabs.map((tab) => (
      <a key={tab.href} href={tab.href} aria-current={tab.current ? "page" : undefined}>
        {tab.label}
      </a>
    ))}
  </nav>
);

/** A label above one input. */
export const Field = ({ label, children }: Parent & { label: ComponentChildren }) => (
  <label class="field">
    <span class="note">{label}</span>
    {children}
  </label>
);

export type Choice = readonly [value: string, label: string];

interface SelectProps {
  label: string;
  value: string;
  choices: readonly Choice[];
  onChange: (value: string) => void;
  /** The labels are names from outside, but for that of the empty value. */
  named?: boolean;
  name?: string;
}

export const Select = ({ label, value, choices, onChange, named, name }: SelectProps) => (
  <select
    aria-label={label}
    name={name}
    value={value}
    onChange={(event) => onChange(event.currentTarget.value)}
  >
    {choices.map(([key, text]) => (
      <option key={key} value={key} ref={named && key ? untranslated : undefined}>
        {text}
      </option>
    ))}
  </select>
);

export const Progress = ({
  label,
  done,
  total,
}: {
  label: string;
  done: number;
  total: number;
}) => <progress aria-label={label} value={done} max={total || 1} />;

/** A server's sentence, in which what stands between backticks is a key or a command. */
export const Prose = ({ text }: { text: string }) => (
  <>{text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? <Code>{part}</Code> : part))}</>
);
