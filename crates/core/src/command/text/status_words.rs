//! The alarms in a meter's status words. Every protocol gives them with the same bits.

use metergate_text::{Language, Text, say};

use crate::terminal::PointValues;

type Bits = &'static [(u8, Text)];

const CLOCK_BATTERY: Text = Text::fixed("clock battery low", "时钟电池欠压");
const ACTIVE_REVERSED: Text = Text::fixed("active power reversed", "有功功率反向");
const REACTIVE_REVERSED: Text = Text::fixed("reactive power reversed", "无功功率反向");
const GENERAL: Bits = &[
    (2, CLOCK_BATTERY),
    (3, Text::fixed("reading battery low", "停电抄表电池欠压")),
    (4, ACTIVE_REVERSED),
    (5, REACTIVE_REVERSED),
];
const DIRECTIONS: Bits = &[
    (0, Text::fixed("phase A active power reversed", "A 相有功反向")),
    (1, Text::fixed("phase B active power reversed", "B 相有功反向")),
    (2, Text::fixed("phase C active power reversed", "C 相有功反向")),
    (4, Text::fixed("phase A reactive power reversed", "A 相无功反向")),
    (5, Text::fixed("phase B reactive power reversed", "B 相无功反向")),
    (6, Text::fixed("phase C reactive power reversed", "C 相无功反向")),
];
const OPERATION: Bits = &[
    (1, Text::fixed("on auxiliary supply", "辅助电源供电")),
    (2, Text::fixed("on battery", "电池供电")),
    (3, Text::fixed("programming allowed", "允许编程")),
    (4, Text::fixed("relay open", "继电器断开")),
];
const PHASE: Bits = &[
    (0, Text::fixed("voltage lost", "失压")),
    (1, Text::fixed("undervoltage", "欠压")),
    (2, Text::fixed("overvoltage", "过压")),
    (3, Text::fixed("current lost", "失流")),
    (4, Text::fixed("overcurrent", "过流")),
    (5, Text::fixed("overload", "过载")),
    (6, Text::fixed("reverse flow", "潮流反向")),
    (7, Text::fixed("phase broken", "断相")),
    (8, Text::fixed("current broken", "断流")),
];
const ALL_PHASES: Bits = &[
    (0, Text::fixed("voltage sequence reversed", "电压逆相序")),
    (1, Text::fixed("current sequence reversed", "电流逆相序")),
    (2, Text::fixed("voltage unbalanced", "电压不平衡")),
    (3, Text::fixed("current unbalanced", "电流不平衡")),
];
const SUPPLY_1997: Bits = &[
    (0, Text::fixed("phase A lost", "A 相断电")),
    (1, Text::fixed("phase B lost", "B 相断电")),
    (2, Text::fixed("phase C lost", "C 相断电")),
    (4, Text::fixed("phase A overvoltage", "A 相过压")),
    (5, Text::fixed("phase B overvoltage", "B 相过压")),
    (6, Text::fixed("phase C overvoltage", "C 相过压")),
];
const WORDS: [(&str, Bits, Option<char>); 9] = [
    ("status_word_1", GENERAL, None),
    ("status_word_2", DIRECTIONS, None),
    ("status_word_3", OPERATION, None),
    ("status_word_4", PHASE, Some('A')),
    ("status_word_5", PHASE, Some('B')),
    ("status_word_6", PHASE, Some('C')),
    ("status_word_7", ALL_PHASES, None),
    ("meter_status", &[(2, CLOCK_BATTERY), (4, ACTIVE_REVERSED), (5, REACTIVE_REVERSED)], None),
    ("supply_status", SUPPLY_1997, None),
];

pub(super) fn describe(point_values: &PointValues, language: Language) -> Option<String> {
    let (mut alarms, mut has_words) = (Vec::new(), false);
    for (name, bits, phase) in WORDS {
        let Some(word) = point_values.number(name) else { continue };
        has_words = true;
        let prefix = phase.map(|it| say!(language, "phase {it} ", "{it} 相")).unwrap_or_default();
        let set = bits.iter().filter(|(bit, ..)| word.digits >> bit & 1 == 1);
        alarms.extend(set.map(|(_, alarm)| prefix.clone() + alarm.get(language)));
        let is_unnamed =
            |bit: &u8| word.digits >> bit & 1 == 1 && bits.iter().all(|it| it.0 != *bit);
        let unnamed = (0..16).filter(is_unnamed).filter(|bit| !is_a_setting(name, *bit));
        let unnamed = Vec::from_iter(unnamed.map(|bit| bit.to_string())).join(", ");
        alarms.extend(
            (!unnamed.is_empty())
                .then(|| say!(language, "{name} bits {unnamed}", "{name} 第 {unnamed} 位")),
        );
    }
    if point_values.value("status_word_1").is_some()
        && point_values.value("status_word_3").is_none()
    {
        alarms.push(say!(
            language,
            "the relay's state is unknown, since status_word_3 was not read",
            "未读到 status_word_3，继电器状态未知"
        ));
    }
    has_words.then(|| match alarms.is_empty() {
        true => say!(language, "No alarm", "无告警"),
        false => language.list(&alarms),
    })
}

/// Bits that tell how the meter is set up, such as which tariff table it is using.
fn is_a_setting(word: &str, bit: u8) -> bool {
    matches!(
        (word, bit),
        ("status_word_1", 1) | ("status_word_3", 0 | 5 | 8..=11) | ("meter_status", 0 | 1)
    )
}
