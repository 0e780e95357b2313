//! What fields and values are called, in English and Chinese, and their units.

use metergate_telemetry::Value;
use metergate_text::{Language, Text, say, text};

use crate::points;

const FIELDS: &[(&str, Text)] = &[
    ("protocol", Text::fixed("Protocol", "协议")),
    ("type", Text::fixed("Type", "帧类型")),
    ("joinEui", Text::fixed("JoinEUI", "入网服务器 JoinEUI")),
    ("devEui", Text::fixed("DevEUI", "设备编号 DevEUI")),
    ("devNonce", Text::fixed("DevNonce", "入网随机数 DevNonce")),
    ("devAddr", Text::fixed("DevAddr", "设备地址 DevAddr")),
    ("adr", Text::fixed("ADR", "自适应速率 ADR")),
    ("ack", Text::fixed("ACK", "确认 ACK")),
    ("adrAckReq", Text::fixed("ADRACKReq", "请求下行 ADRACKReq")),
    ("fPending", Text::fixed("FPending", "还有下行 FPending")),
    ("fCnt", Text::fixed("FCnt, low 16 bits", "帧计数 FCnt（低 16 位）")),
    ("fOpts", Text::fixed("FOpts", "帧选项 FOpts")),
    ("macCommands", Text::fixed("MAC commands", "MAC 命令")),
    ("fPort", Text::fixed("FPort", "端口 FPort")),
    ("encrypted", Text::fixed("Encrypted", "密文")),
    ("mic", Text::fixed("MIC", "校验码 MIC")),
    ("verified", Text::fixed("MIC verified", "MIC 已校验")),
    ("stored", Text::fixed("Stored reading", "历史记录")),
    ("storedAt", Text::fixed("Taken at", "采集时间")),
    ("clock", Text::fixed("Its clock", "设备时钟")),
    ("protocolId", Text::fixed("Protocol id", "协议标识")),
    ("edition", Text::fixed("Edition", "版本")),
    ("control", Text::fixed("Control", "控制码")),
    ("direction", Text::fixed("Direction", "方向")),
    ("startsExchange", Text::fixed("Starts an exchange (PRM)", "来自启动站（PRM）")),
    ("address", Text::fixed("Address", "地址")),
    ("addressBytes", Text::fixed("Bytes of the terminal number", "终端地址字节数")),
    ("terminalHex", Text::fixed("Terminal number in hex", "终端地址（十六进制）")),
    ("master", Text::fixed("Master (MSA)", "主站地址（MSA）")),
    ("group", Text::fixed("Group address", "组地址")),
    ("afn", Text::fixed("AFN", "应用层功能码 AFN")),
    ("sequence", Text::fixed("Sequence number", "帧序号")),
    ("first", Text::fixed("First frame (FIR)", "首帧（FIR）")),
    ("last", Text::fixed("Last frame (FIN)", "末帧（FIN）")),
    ("wantsConfirm", Text::fixed("Wants a confirm (CON)", "要求确认（CON）")),
    ("password", Text::fixed("PW", "消息认证码 PW")),
    ("importantCounter", Text::fixed("Important events (EC1)", "重要事件计数器 EC1")),
    ("ordinaryCounter", Text::fixed("Ordinary events (EC2)", "一般事件计数器 EC2")),
    ("frameCounter", Text::fixed("Tp: frame counter", "时间标签：帧计数")),
    ("sentAt", Text::fixed("Tp: sent on day, at", "时间标签：发送日、时刻")),
    (
        "allowedDelayMinutes",
        Text::fixed("Tp: allowed delay, minutes", "时间标签：允许延时（分钟）"),
    ),
    ("undecoded", Text::fixed("Not decoded", "未解析")),
    ("reason", Text::fixed("Because", "原因")),
    ("units", Text::fixed("Unit", "数据单元")),
    ("pn", Text::fixed("Measuring point (pn)", "测量点 pn")),
    ("fn", Text::fixed("Item (Fn)", "信息类 Fn")),
    ("label", Text::fixed("Time label", "数据时标")),
    ("frozenAt", Text::fixed("Frozen at", "冻结时刻")),
    ("stepMinutes", Text::fixed("Minutes between points", "冻结间隔（分钟）")),
    ("count", Text::fixed("Count", "数量")),
    ("readTime", Text::fixed("Meter read at", "抄表时间")),
    ("points", Text::fixed("Point", "曲线点")),
    ("records", Text::fixed("Record", "记录")),
    ("name", Text::fixed("Kind", "类型")),
    ("hex", Text::fixed("Bytes", "原始字节")),
    ("forwarded", Text::fixed("Forwarded frame", "转发报文")),
    ("function", Text::fixed("Function", "功能")),
    ("more", Text::fixed("More frames follow", "有后续帧")),
    ("identifier", Text::fixed("Identifier", "数据标识")),
    ("item", Text::fixed("Item", "数据项")),
    ("frameNumber", Text::fixed("Follow-up frame", "后续帧序号")),
    ("error", Text::fixed("Error", "错误")),
    ("time", Text::fixed("Time", "时间")),
    ("meter", Text::fixed("Meter's address", "电表地址")),
    ("data", Text::fixed("Data", "数据")),
    ("transaction", Text::fixed("Transaction", "事务号")),
    ("unit", Text::fixed("Unit", "从站地址")),
    ("start", Text::fixed("First register", "起始地址")),
    ("exception", Text::fixed("Exception", "异常码")),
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
];

pub(crate) fn field(key: &'static str, language: Language) -> &'static str {
    let found = FIELDS.iter().find(|(known, _)| *known == key);
    found.map_or(key, |(_, name)| name.get(language))
}

pub(crate) fn check(check: &str) -> Text {
    match check {
        "checksum" | "crc" => text!("{check}", "校验码（{check}）"),
        "start" => text!("{check}", "起始符（{check}）"),
        "end" => text!("{check}", "结束符（{check}）"),
        "protocol id" => text!("{check}", "协议标识（{check}）"),
        _ => text!("{check}", "长度（{check}）"),
    }
}

pub(crate) fn value(value: &Value, language: Language) -> String {
    match value {
        Value::Bool(true) => say!(language, "yes", "是"),
        Value::Bool(false) => say!(language, "no", "否"),
        other => other.to_string(),
    }
}

pub(crate) fn unit(name: &str) -> &'static str {
    let (_, name) = without_prefixes(name);
    match points::meaning(name) {
        Some((meaning, _)) => meaning.unit,
        None if name.ends_with("_time") => "",
        None => other_point(name).map_or("", |(_, unit, _)| unit),
    }
}

/// In Chinese the published name follows, since that is what a platform will see.
pub(crate) fn point(name: &str, language: Language) -> String {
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
