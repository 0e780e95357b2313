import { Code, t } from "../shared";

/** A sentence from a gateway or the hub. What it quotes in backticks is a key or a path. */
export function Told({ english, chinese }: { english?: string | null; chinese?: string | null }) {
  const text = t(english ?? "", chinese ?? "");
  if (!text) return english ? <Code>{english}</Code> : null;
  const parts = text.split(/`([^`]*)`|([\w./-]+\.toml(?::\d+)*|^[\w.-]+(?=: ))/);
  return <>{parts.map((part, at) => (at % 3 && part ? <Code key={at}>{part}</Code> : part))}</>;
}
