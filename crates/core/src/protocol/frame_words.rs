//! What fields and values are called, in English and Chinese, and their units.

use metergate_telemetry::{Value, points};
use metergate_text::{Language, Text, say, text};

/// Each field's key in JSON, and its label.
pub type Labels = &'static [(&'static str, Text)];

/// Those that several protocols have.
const FIELDS: Labels = &[
    ("protocol", Text::fixed("Protocol", "协议")),
    ("control", Text::fixed("Control", "控制码")),
    ("direction", Text::fixed("Direction", "方向")),
    ("address", Text::fixed("Address", "地址")),
    ("undecoded", Text::fixed("Not decoded", "未解析")),
    ("reason", Text::fixed("Because", "原因")),
    ("count", Text::fixed("Count", "数量")),
    ("function", Text::fixed("Function", "功能")),
    ("start", Text::fixed("First register", "起始地址")),
];

/// The names that are not the contract's: how each begins, its unit, and its Chinese.
const POINTS: &[(&str, &str, &str)] = &[
    ("energy_combined", "kWh", "组合有功"),
    ("energy_before", "kWh", "下降前示值"),
    ("energy_after", "kWh", "下降后示值"),
    ("apparent_energy_import", "kVAh", "正向视在"),
    ("apparent_energy_export", "kVAh", "反向视在"),
    ("reactive_max_demand_import", "kvar", "正向无功最大需量"),
    ("reactive_max_demand_export", "kvar", "反向无功最大需量"),
    ("mean_active_power", "kW", "一分钟平均有功功率"),
    ("active_demand", "kW", "当前有功需量"),
    ("reactive_demand", "kvar", "当前无功需量"),
    ("apparent_demand", "kVA", "当前视在需量"),
    ("phase_angle", "°", "相角"),
    ("temperature", "°C", "表内温度"),
    ("battery_voltage", "V", "时钟电池电压"),
    ("reading_battery_voltage", "V", "停电抄表电池电压"),
    ("battery_minutes", "min", "电池工作时间"),
    ("heat_power", "kW", "热功率"),
    ("flow_rate", "m³/h", "瞬时流量"),
    ("supply_temperature", "°C", "供水温度"),
    ("return_temperature", "°C", "回水温度"),
    ("operating_hours", "h", "累计工作时间"),
    ("valve_command", "", "阀门控制"),
    ("rated_voltage", "V", "额定电压"),
    ("rated_current", "A", "额定电流"),
    ("rated_load", "kVA", "额定负荷"),
    ("price", "yuan/kWh", "电价"),
    ("second_price", "yuan/kWh", "备用套电价"),
    ("step_price", "yuan/kWh", "当前阶梯电价"),
    ("pulse_constant", "imp/kWh", "脉冲常数"),
    ("rts_delay", "x 20 ms", "数传机延时"),
    ("byte_timeout", "x 10 ms", "字节超时"),
    ("baud", "bit/s", "通信速率"),
    ("clock", "", "时钟"),
    ("meter_clock", "", "电表时钟"),
    ("date", "", "日期"),
    ("time", "", "时间"),
    ("freeze_time", "", "冻结时间"),
    ("off_time", "", "停电时间"),
    ("on_time", "", "上电时间"),
    ("status_word", "", "运行状态字"),
    ("status_changed", "", "状态字变位"),
    ("address", "", "通信地址"),
    ("slot", "", "装置序号"),
    ("port", "", "端口"),
    ("content", "", "转发内容"),
    ("began", "", "发生"),
];

const PREFIXES: &[(&str, &str)] = &[
    ("day_end_", "日冻结"),
    ("month_end_", "月冻结"),
    ("curve_", "曲线"),
    ("interval_", "区间"),
    ("timed_freeze_", "定时冻结"),
    ("settled_", "结算日"),
    ("settlement_", "结算日"),
];

pub fn field(key: &'static str, own: Labels, language: Language) -> &'static str {
    let found = own.iter().chain(FIELDS).find(|(known, _)| *known == key);
    found.map_or(key, |(_, name)| name.get(language))
}

pub fn check(check: &str) -> Text {
    match check {
        "checksum" | "crc" | "lrc" => text!("{check}", "校验码（{check}）"),
        "start" => text!("{check}", "起始符（{check}）"),
        "end" => text!("{check}", "结束符（{check}）"),
        "protocol id" => text!("{check}", "协议标识（{check}）"),
        _ => text!("{check}", "长度（{check}）"),
    }
}

pub fn value(value: &Value, language: Language) -> String {
    match value {
        Value::Bool(true) => say!(language, "yes", "是"),
        Value::Bool(false) => say!(language, "no", "否"),
        other => other.to_string(),
    }
}

pub fn unit(name: &str) -> &'static str {
    let (_, name) = without_prefixes(name);
    match points::meaning(name) {
        Some((meaning, _)) => meaning.unit,
        None if name.ends_with("_time") => "",
        None => other_point(name).map_or("", |(_, unit, _)| unit),
    }
}

/// In Chinese the published name follows, since that is what a platform will see.
pub fn point(name: &str, language: Language) -> String {
    let (prefixes, bare) = without_prefixes(name);
    let (bare, time) = match bare.strip_suffix("_time").filter(|it| points::meaning(it).is_some()) {
        Some(quantity) => (quantity, "发生时间"),
        None => (bare, ""),
    };
    let label = points::meaning(bare).map(|_| points::label(bare, language));
    match label.or(other_point(bare).map(|(.., chinese)| (*chinese).to_owned())) {
        Some(label) if language == Language::Chinese => format!("{prefixes}{label}{time} {name}"),
        _ => name.to_owned(),
    }
}

/// As [`point`], in both languages.
pub fn title(name: &str) -> Text {
    Text::format(format_args!("{name}"), format_args!("{}", point(name, Language::Chinese)))
}

fn other_point(name: &str) -> Option<&'static (&'static str, &'static str, &'static str)> {
    // What may follow is a phase, a tariff or a number.
    let is_suffix = |rest: &str| rest.is_empty() || (rest.starts_with('_') && rest.len() <= 4);
    POINTS.iter().find(|(stem, ..)| name.strip_prefix(stem).is_some_and(is_suffix))
}

/// With the prefixes in Chinese.
fn without_prefixes(mut name: &str) -> (String, &str) {
    let mut chinese = String::new();
    for (prefix, its_chinese) in PREFIXES {
        if let Some(rest) = name.strip_prefix(prefix) {
            name = rest.trim_start_matches(|it: char| it.is_ascii_digit() || it == '_');
            chinese += its_chinese;
        }
    }
    (chinese, name)
}
