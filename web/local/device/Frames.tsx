import { useEffect, useState } from "preact/hooks";
import {
  Badge,
  Card,
  clock,
  Code,
  Empty,
  language,
  Name,
  Problem,
  queryString,
  t,
  useAction,
  Waiting,
} from "../../shared";
import { useFollowing } from "../following";
import { inPath, NeedsToken, useSite } from "../site";
import { newId, reworded, send } from "../tasks/sending";
import type { Device } from "../types";

const MAX_FRAMES = 300;

interface Frame {
  ts: number;
  kind: "sent" | "received" | "timeout";
  peer?: string;
  hex: string;
  text: string;
  valid: boolean;
}

interface Line {
  frame?: Frame;
  missed?: number;
}

function Row({ frame: { ts, kind, peer, hex, text, valid } }: { frame: Frame }) {
  const { timezone } = useSite();
  const head = (
    <>
      <span class="note">{`${clock(ts, timezone)}.${String(ts % 1000).padStart(3, "0")}`}</span>{" "}
      {kind === "sent" && <Badge tone="busy">{t("Sent", "发送")}</Badge>}
      {kind === "received" && (
        <Badge tone={valid ? "good" : "doubtful"}>
          {valid ? t("Received", "接收") : t("Not understood", "无法解析")}
        </Badge>
      )}
      {kind === "timeout" && <Badge tone="bad">{t("No valid reply", "无有效应答")}</Badge>}{" "}
      <span class="note">
        <Name>{peer}</Name>
      </span>
    </>
  );
  if (!hex) return <div class="plain">{head}</div>;
  return (
    <details>
      <summary>
        {head}
        <Code>{hex.replace(/(..)(?!$)/g, "$1 ")}</Code>
      </summary>
      <pre>{text}</pre>
    </details>
  );
}

/** New frames come last, so that none moves. */
function Following({ device }: { device: Device }) {
  const [isWholeLine, setIsWholeLine] = useState(false);
  const { lines, busy, error, start, stop } = useFollowing<Line>(MAX_FRAMES);
  const begin = () =>
    start(
      `links/${inPath(device.link)}/frames${queryString({ deviceId: isWholeLine ? null : device.id })}`,
    );
  useEffect(begin, [isWholeLine, language.value]);
  const asking = useAction(async () => {
    const refusal = await send(newId(), { action: "read", deviceId: device.id });
    if (refusal) throw reworded(refusal);
  });
  const controls = (
    <>
      <button id="ask" type="button" disabled={!busy || asking.busy} onClick={asking.run}>
        {t("Ask it now", "立即抄读")}
      </button>
      <button type="button" class="even" onClick={busy ? stop : begin}>
        {busy ? t("Stop", "停止") : t("Start again", "重新开始")}
      </button>
    </>
  );
  return (
    <Card id="frames" title={t("Frames, from now on", "实时报文")} actions={controls}>
      <label class="check">
        <input
          id="whole-line"
          type="checkbox"
          checked={isWholeLine}
          onChange={() => setIsWholeLine(!isWholeLine)}
        />
        {t("Also those of the other devices on its line", "同时显示同一链路上其他设备的报文")}
      </label>
      <ol class="frames">
        {lines?.map(({ frame, missed }, at) => (
          <li key={at}>
            {frame ? (
              <Row frame={frame} />
            ) : (
              <span class="note">
                {t(`${missed} were too quick to show.`, `${missed} 帧来不及显示。`)}
              </span>
            )}
          </li>
        ))}
      </ol>
      {!lines?.length &&
        !error &&
        (busy ? (
          <Waiting>{t("Listening. Passwords are blanked.", "正在监听，密码已隐去。")}</Waiting>
        ) : (
          <Empty>{t("No frames.", "没有报文。")}</Empty>
        ))}
      {lines?.length === MAX_FRAMES && (
        <p class="note">
          {t(`It has stopped after ${MAX_FRAMES} frames.`, `已满 ${MAX_FRAMES} 帧，监听已停止。`)}
        </p>
      )}
      <Problem error={error ?? asking.error} />
    </Card>
  );
}

export const Frames = ({ device }: { device: Device }) =>
  useSite().rights.includes("write") ? <Following device={device} /> : <NeedsToken />;
