//! What fields and values are called, in English and Chinese, and their units.

use metergate_telemetry::Value;

use crate::language::Language;
use crate::points;

/// English, then Chinese.
pub(crate) type Phrase = (&'static str, &'static str);

const FIELDS: &[(&str, Phrase)] = &[
    ("protocol", ("Protocol", "协议")),
    ("type", ("Type", "帧类型")),
    ("joinEui", ("JoinEUI", "入网服务器 JoinEUI")),
    ("devEui", ("DevEUI", "设备编号 DevEUI")),
    ("devNonce", ("DevNonce", "入网随机数 DevNonce")),
    ("devAddr", ("DevAddr", "设备地址 DevAddr")),
    ("adr", ("ADR", "自适应速率 ADR")),
    ("ack", ("ACK", "确认 ACK")),
    ("adrAckReq", ("ADRACKReq", "请求下行 ADRACKReq")),
    ("fPending", ("FPending", "还有下行 FPending")),
    ("fCnt", ("FCnt, low 16 bits", "帧计数 FCnt（低 16 位）")),
    ("fOpts", ("FOpts", "帧选项 FOpts")),
    ("macCommands", ("MAC commands", "MAC 命令")),
    ("fPort", ("FPort", "端口 FPort")),
    ("encrypted", ("Encrypted", "密文")),
    ("mic", ("MIC", "校验码 MIC")),
    ("verified", ("MIC verified", "MIC 已校验")),
    ("stored", ("Stored reading", "历史记录")),
    ("storedAt", ("Taken at", "采集时间")),
    ("clock", ("Its clock", "设备时钟")),
    ("protocolId", ("Protocol id", "协议标识")),
    ("edition", ("Edition", "版本")),
    ("control", ("Control", "控制码")),
    ("direction", ("Direction", "方向")),
    ("startsExchange", ("Starts an exchange (PRM)", "来自启动站（PRM）")),
    ("address", ("Address", "地址")),
    ("addressBytes", ("Bytes of the terminal number", "终端地址字节数")),
    ("terminalHex", ("Terminal number in hex", "终端地址（十六进制）")),
    ("master", ("Master (MSA)", "主站地址（MSA）")),
    ("group", ("Group address", "组地址")),
    ("afn", ("AFN", "应用层功能码 AFN")),
    ("sequence", ("Sequence number", "帧序号")),
    ("first", ("First frame (FIR)", "首帧（FIR）")),
    ("last", ("Last frame (FIN)", "末帧（FIN）")),
    ("wantsConfirm", ("Wants a confirm (CON)", "要求确认（CON）")),
    ("password", ("PW", "消息认证码 PW")),
    ("importantCounter", ("Important events (EC1)", "重要事件计数器 EC1")),
    ("ordinaryCounter", ("Ordinary events (EC2)", "一般事件计数器 EC2")),
    ("frameCounter", ("Tp: frame counter", "时间标签：帧计数")),
    ("sentAt", ("Tp: sent on day, at", "时间标签：发送日、时刻")),
    ("allowedDelayMinutes", ("Tp: allowed delay, minutes", "时间标签：允许延时（分钟）")),
    ("undecoded", ("Not decoded", "未解析")),
    ("reason", ("Because", "原因")),
    ("units", ("Unit", "数据单元")),
    ("pn", ("Measuring point (pn)", "测量点 pn")),
    ("fn", ("Item (Fn)", "信息类 Fn")),
    ("label", ("Time label", "数据时标")),
    ("frozenAt", ("Frozen at", "冻结时刻")),
    ("stepMinutes", ("Minutes between points", "冻结间隔（分钟）")),
    ("count", ("Count", "数量")),
    ("readTime", ("Meter read at", "抄表时间")),
    ("points", ("Point", "曲线点")),
    ("records", ("Record", "记录")),
    ("name", ("Kind", "类型")),
    ("hex", ("Bytes", "原始字节")),
    ("forwarded", ("Forwarded frame", "转发报文")),
    ("function", ("Function", "功能")),
    ("more", ("More frames follow", "有后续帧")),
    ("identifier", ("Identifier", "数据标识")),
    ("item", ("Item", "数据项")),
    ("frameNumber", ("Follow-up frame", "后续帧序号")),
    ("error", ("Error", "错误")),
    ("time", ("Time", "时间")),
    ("meter", ("Meter's address", "电表地址")),
    ("data", ("Data", "数据")),
    ("transaction", ("Transaction", "事务号")),
    ("unit", ("Unit", "从站地址")),
    ("start", ("First register", "起始地址")),
    ("exception", ("Exception", "异常码")),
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

const PREFIXES: &[Phrase] = &[
    ("day_end_", "日冻结"),
    ("month_end_", "月冻结"),
    ("curve_", "曲线"),
    ("interval_", "区间"),
    ("timed_freeze_", "定时冻结"),
    ("settled_", "结算日"),
];

pub(crate) fn field(key: &'static str, language: Language) -> &'static str {
    let found = FIELDS.iter().find(|(known, _)| *known == key);
    found.map_or(key, |(_, (english, chinese))| language.pick(english, chinese))
}

pub(crate) fn check(check: &str) -> &'static str {
    match check {
        "checksum" | "crc" => "校验码",
        "start" => "起始符",
        "end" => "结束符",
        "protocol id" => "协议标识",
        _ => "长度",
    }
}

pub(crate) fn value(value: &Value, language: Language) -> String {
    match value {
        Value::Bool(true) => language.pick("yes", "是").to_owned(),
        Value::Bool(false) => language.pick("no", "否").to_owned(),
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
