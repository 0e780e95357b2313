// Why a row of consumption may not be what it seems.

import { lookUp, nameIn, say, type Words } from "./language";
import { Badge } from "./parts";

type Flag = readonly [english: string, chinese: string, meaning: Words];

const FLAGS: Record<string, Flag> = {
  meter_changed: [
    "Meter changed",
    "已换表",
    [
      "The meter was replaced. Each meter's part is counted.",
      "期间更换过表计，新旧表的用量已分段计入。",
    ],
  ],
  ratio_changed: [
    "Ratio changed",
    "倍率已变更",
    [
      "A transformer was replaced. Each part has its own ratio.",
      "期间更换过互感器，各段按各自的倍率计算。",
    ],
  ],
  rollover: [
    "Rolled over",
    "示数翻转",
    [
      "The register passed its end. The figure allows for that.",
      "示数走满后归零，用量已按翻转计算。",
    ],
  ],
  corrected: [
    "Corrected",
    "示数经过更正",
    [
      "The device later gave another reading, and that is used.",
      "设备后来给出了不同的示数，已采用新值。",
    ],
  ],
  assumed: [
    "Assumed",
    "表号和倍率为推定",
    ["The meter and ratio of that time are not known.", "当时的表号和倍率不详，按现有配置推定。"],
  ],
  jump: [
    "Jump",
    "示数突变",
    [
      "The register rose too fast, or one reading was off its course.",
      "示数增长过快，或某次示数明显偏离。",
    ],
  ],
  meter_mismatch: [
    "Other meter",
    "表号与配置不符",
    ["Another meter answered than is configured.", "应答的表计不是配置中的那一块。"],
  ],
  ratio_mismatch: [
    "Other ratio",
    "表内变比与配置不符",
    ["The meter holds another ratio than is configured.", "表内设置的变比与配置不同。"],
  ],
  address_conflict: [
    "Address conflict",
    "地址冲突",
    ["Several devices used its address.", "有多台设备使用了同一地址。"],
  ],
  not_frozen: [
    "Not frozen",
    "以邻近示数代替",
    ["A reading near midnight stands in for the closing.", "没有冻结值，以零点附近的示数代替。"],
  ],
  clock_doubtful: [
    "Time doubtful",
    "抄表时间存疑",
    [
      "The gateway's clock was not synced, or the device's was off.",
      "网关时钟未同步，或设备时钟偏差过大。",
    ],
  ],
  read_late: [
    "Read late",
    "抄读时间偏差过大",
    ["A closing was read far from midnight.", "冻结值的抄读时间距零点过远。"],
  ],
  tariffs_differ: [
    "Tariffs differ",
    "各费率之和与总量不符",
    ["The tariffs do not add up to the total.", "各费率用量相加不等于总用量。"],
  ],
  missing_opening: [
    "No opening",
    "缺少起始示数",
    ["Nothing was read at the start, so there is no figure.", "期初没有抄到示数，无法计算用量。"],
  ],
  missing_closing: [
    "No closing",
    "缺少截止示数",
    ["Nothing was read at the end, so there is no figure.", "期末没有抄到示数，无法计算用量。"],
  ],
  missing_swap_reading: [
    "No reading at the change",
    "缺少更换时的示数",
    [
      "Nothing was read or noted when the meter or its ratio changed, so there is no figure.",
      "换表或改倍率时没有记录示数，无法计算用量。",
    ],
  ],
  decreased: [
    "Register fell",
    "示数下降",
    [
      "The register fell, as after a reset, so there is no figure.",
      "示数变小（如表计清零），无法计算用量。",
    ],
  ],
};

export const flagLabel = (flag: string): string => nameIn(FLAGS, flag);

export function flagMeaning(flag: string): string {
  const meaning = lookUp(FLAGS, flag)?.[2];
  return meaning ? say(meaning) : "";
}

export const leavesNoFigure = (flag: string): boolean => /^(missing_|decreased$)/.test(flag);

export const Flags = ({ flags }: { flags: readonly string[] }) => (
  <span class="badges">
    {flags.map((flag) => (
      <Badge key={flag} tone={leavesNoFigure(flag) ? "bad" : "doubtful"}>
        {flagLabel(flag)}
      </Badge>
    ))}
  </span>
);

/** Explains each of the flags once. */
export const FlagLegend = ({ flags }: { flags: readonly string[] }) => (
  <dl class="legend">
    {Array.from(new Set(flags), (flag) => (
      <div key={flag}>
        <dt>
          <Flags flags={[flag]} />
        </dt>
        <dd class="note">{flagMeaning(flag)}</dd>
      </div>
    ))}
  </dl>
);
