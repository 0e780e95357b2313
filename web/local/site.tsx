// What every screen knows of the gateway, and how they all name a device.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Amount, Badge, Code, Field, href, Name, Notice, State, t, valueText } from "../shared";
import type { Listed, Overview, Quantity, Right } from "./types";

export const Site = createContext<Overview | null>(null);

export function useSite(): Overview {
  const site = useContext(Site);
  if (!site) throw new Error("a screen is drawn before the overview has come");
  return site;
}

export const inPath = encodeURIComponent;

export const TOKEN_KEYS = { write: "token", control: "control_token", config: "config_token" };

export const stateOf = ({ state, lastError }: Listed): string =>
  state === "online" && lastError ? "troubled" : state;

export const DeviceState = ({ device }: { device: Listed }) =>
  stateOf(device) === "troubled" ? (
    <Badge tone="doubtful">{t("Warning", "异常")}</Badge>
  ) : (
    <State state={device.state} />
  );

export const DeviceLink = ({ id, name }: { id: string; name?: string | null }) => (
  <a href={href(["devices", id])}>
    <Name>{name ?? id}</Name>
  </a>
);

/** Both its name and its id, for where a mistake would matter. */
export const fullName = ({ id, name }: { id: string; name?: string }): string =>
  name ? `${name} (${id})` : id;

export const QuantityValue = ({ of }: { of: Quantity }) => (
  <>
    <Amount value={valueText(of.point, of.value)} unit={of.unit} />
    {of.multiplied === false && <span class="note block">{t("not multiplied", "未乘变比")}</span>}
  </>
);

interface TokenProps {
  right: Right;
  value: string;
  onInput: (token: string) => void;
}

/** Asks for a token for one action, unless the session's will do. It is not kept. */
export function TokenField({ right, value, onInput }: TokenProps) {
  if (useSite().rights.includes(right)) return null;
  const label = (
    <>
      {t("This needs ", "此操作需要 ")}
      <Code>{TOKEN_KEYS[right]}</Code>
    </>
  );
  return (
    <Field label={label}>
      <input
        class="other-token"
        type="password"
        autocomplete="off"
        required
        value={value}
        onInput={(event) => onInput(event.currentTarget.value.trim())}
      />
    </Field>
  );
}

export const NeedsToken = () => (
  <Notice tone="neutral">
    {t(
      "This token can only look and read. For this, sign in with ",
      "当前令牌只能查看和抄读。请退出后改用此令牌登录：",
    )}
    <Code>{TOKEN_KEYS.write}</Code>
  </Notice>
);
