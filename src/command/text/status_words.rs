//! The alarms in a meter's status words, as DL/T 645 numbers their bits.

use crate::language::Language;
use crate::terminal::PointValues;

type Bits = &'static [(u8, &'static str, &'static str)];

const GENERAL: Bits = &[
    (2, "clock battery low", "时钟电池欠压"),
    (3, "reading battery low", "停电抄表电池欠压"),
    (4, "active power reversed", "有功功率反向"),
    (5, "reactive power reversed", "无功功率反向"),
];
const DIRECTIONS: Bits = &[
    (0, "phase A active power reversed", "A 相有功反向"),
    (1, "phase B active power reversed", "B 相有功反向"),
    (2, "phase C active power reversed", "C 相有功反向"),
    (4, "phase A reactive power reversed", "A 相无功反向"),
    (5, "phase B reactive power reversed", "B 相无功反向"),
    (6, "phase C reactive power reversed", "C 相无功反向"),
];
const OPERATION: Bits = &[
    (1, "on auxiliary supply", "辅助电源供电"),
    (2, "on battery", "电池供电"),
    (3, "programming allowed", "允许编程"),
    (4, "relay open", "继电器断开"),
];
const PHASE: Bits = &[
    (0, "voltage lost", "失压"),
    (1, "undervoltage", "欠压"),
    (2, "overvoltage", "过压"),
    (3, "current lost", "失流"),
    (4, "overcurrent", "过流"),
    (5, "overload", "过载"),
    (6, "reverse flow", "潮流反向"),
    (7, "phase broken", "断相"),
    (8, "current broken", "断流"),
];
const ALL_PHASES: Bits = &[
    (0, "voltage sequence reversed", "电压逆相序"),
    (1, "current sequence reversed", "电流逆相序"),
    (2, "voltage unbalanced", "电压不平衡"),
    (3, "current unbalanced", "电流不平衡"),
];
const SUPPLY_1997: Bits = &[
    (0, "phase A lost", "A 相断电"),
    (1, "phase B lost", "B 相断电"),
    (2, "phase C lost", "C 相断电"),
    (4, "phase A overvoltage", "A 相过压"),
    (5, "phase B overvoltage", "B 相过压"),
    (6, "phase C overvoltage", "C 相过压"),
];
const WORDS: [(&str, Bits, Option<char>); 9] = [
    ("status_word_1", GENERAL, None),
    ("status_word_2", DIRECTIONS, None),
    ("status_word_3", OPERATION, None),
    ("status_word_4", PHASE, Some('A')),
    ("status_word_5", PHASE, Some('B')),
    ("status_word_6", PHASE, Some('C')),
    ("status_word_7", ALL_PHASES, None),
    ("meter_status", &[GENERAL[0], GENERAL[2], GENERAL[3]], None),
    ("supply_status", SUPPLY_1997, None),
];

pub(super) fn describe(point_values: &PointValues, language: Language) -> Option<String> {
    let (mut alarms, mut has_words) = (Vec::new(), false);
    for (name, bits, phase) in WORDS {
        let Some(word) = point_values.number(name) else { continue };
        has_words = true;
        let prefix = phase
            .map(|it| language.pick(format!("phase {it} "), format!("{it} 相")))
            .unwrap_or_default();
        let set = bits.iter().filter(|(bit, ..)| word.digits >> bit & 1 == 1);
        alarms.extend(
            set.map(|(_, english, chinese)| prefix.clone() + language.pick(english, chinese)),
        );
    }
    has_words.then(|| match alarms.is_empty() {
        true => language.pick("No alarm", "无告警").to_owned(),
        false => language.list(&alarms),
    })
}
