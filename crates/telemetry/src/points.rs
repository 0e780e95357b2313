//! What the point names of the outward contract mean, on every protocol.

use metergate_text::{Language, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ratio {
    None,
    Current,
    Voltage,
    Both,
}

pub struct Meaning {
    pub stem: &'static str,
    /// The item of a `read` command that it belongs to.
    pub item: &'static str,
    pub unit: &'static str,
    /// What turns the meter's own value into that on the primary side.
    pub ratio: Ratio,
    pub chinese: &'static str,
}

macro_rules! meanings {
    ($($item:literal: $($stem:literal $unit:literal $ratio:ident $chinese:literal),+;)+) => {
        &[$($(Meaning { stem: $stem, item: $item, unit: $unit, ratio: Ratio::$ratio, chinese: $chinese }),+),+]
    };
}

const MEANINGS: &[Meaning] = meanings! {
    "energy":
        "energy_import" "kWh" Both "正向有功",
        "energy_export" "kWh" Both "反向有功",
        "reactive_energy_import" "kvarh" Both "正向无功",
        "reactive_energy_export" "kvarh" Both "反向无功",
        "reactive_energy_q1" "kvarh" Both "一象限无功",
        "reactive_energy_q2" "kvarh" Both "二象限无功",
        "reactive_energy_q3" "kvarh" Both "三象限无功",
        "reactive_energy_q4" "kvarh" Both "四象限无功",
        "volume" "m³" None "累计流量",
        "heat_energy" "kWh" None "累计热量",
        "cooling_energy" "kWh" None "累计冷量";
    "instant":
        "active_power" "kW" Both "有功功率",
        "reactive_power" "kvar" Both "无功功率",
        "apparent_power" "kVA" Both "视在功率",
        "voltage" "V" Voltage "电压",
        "current" "A" Current "电流",
        "frequency" "Hz" None "频率",
        "power_factor" "" None "功率因数";
    "demand":
        "max_demand_import" "kW" Both "正向有功最大需量",
        "max_demand_export" "kW" Both "反向有功最大需量";
    "ratio":
        "ct" "" None "电流变比",
        "pt" "" None "电压变比";
    "prepaid":
        "credit_remaining" "yuan" None "剩余金额",
        "credit_overdrawn" "yuan" None "透支金额",
        "credit_purchased" "yuan" None "累计购电金额",
        "purchase_count" "" None "购电次数",
        "energy_remaining" "kWh" None "剩余电量",
        "energy_overdrawn" "kWh" None "透支电量",
        "energy_purchased" "kWh" None "累计购电量",
        "energy_credit_limit" "kWh" None "赊欠门限电量",
        "energy_alarm_level" "kWh" None "报警电量",
        "energy_in_fault" "kWh" None "故障电量";
    "version":
        "vendor" "" None "厂商",
        "meter_number" "" None "表号",
        "model" "" None "型号",
        "software_version" "" None "软件版本",
        "software_date" "" None "软件日期",
        "capacity_code" "" None "容量信息码",
        "protocol_version" "" None "协议版本",
        "hardware_version" "" None "硬件版本",
        "hardware_date" "" None "硬件日期";
};

/// How the names of a series' points begin.
const FROZEN: [&str; 3] = ["day_end_", "month_end_", "curve_"];

pub fn is_frozen(point: &str) -> bool {
    FROZEN.iter().any(|prefix| point.starts_with(prefix))
}

/// The names that stand for a point too, the closest first.
pub fn covering(point: &str) -> impl Iterator<Item = &str> {
    fn total(name: &str) -> Option<&str> {
        let (total, tariff) = name.rsplit_once("_t")?;
        (matches!(tariff.len(), 1 | 2) && tariff.bytes().all(|it| it.is_ascii_digit()))
            .then_some(total)
    }
    let forms = std::iter::once_with(move || {
        let live = FROZEN.iter().find_map(|prefix| point.strip_prefix(prefix));
        [total(point), live, live.and_then(total)]
    });
    std::iter::once(point).chain(forms.flatten().flatten())
}

/// Which share of a quantity a name is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Total,
    Phase(char),
    Tariff(u8),
}

pub fn meaning(name: &str) -> Option<(&'static Meaning, Part)> {
    MEANINGS.iter().find_map(|meaning| {
        let part = match name.strip_prefix(meaning.stem)? {
            "" => Part::Total,
            "_a" => Part::Phase('A'),
            "_b" => Part::Phase('B'),
            "_c" => Part::Phase('C'),
            "_n" => Part::Phase('N'),
            suffix => Part::Tariff(suffix.strip_prefix("_t")?.parse().ok()?),
        };
        Some((meaning, part))
    })
}

/// The item that a point belongs to, if its name is one of the contract's.
pub fn item_of(name: &str) -> Option<&'static str> {
    meaning(name).map(|(meaning, _)| meaning.item)
}

/// That of the contract, if the name is one of its.
pub fn unit(name: &str) -> Option<String> {
    Some(meaning(name)?.0.unit.to_owned()).filter(|unit| !unit.is_empty())
}

pub fn label(name: &str, language: Language) -> String {
    match (language, meaning(name)) {
        (Language::Chinese, Some((meaning, part))) => match part {
            Part::Total => meaning.chinese.to_owned(),
            Part::Phase(phase) => format!("{phase} 相{}", meaning.chinese),
            Part::Tariff(tariff) => {
                format!("{}（{}）", meaning.chinese, tariff_name(tariff, language))
            }
        },
        _ => name.to_owned(),
    }
}

/// The standard name for what a manual calls 正向有功总电能, or "Phase A Voltage".
pub fn standard_name(title: &str) -> Option<String> {
    let gist = |text: &str| {
        let fillers =
            ["当前", "示值", "电能", "电量", "总", "total", "phase", "(", ")", "（", "）"];
        let text = fillers.iter().fold(text.to_lowercase(), |text, it| text.replace(it, ""));
        let text = text.replace("active energy", "energy").replace("reenergy", "reactive energy");
        let mut words = Vec::from_iter(text.split([' ', '_', '-']).filter(|it| !it.is_empty()));
        if text.is_ascii() {
            words.sort_unstable();
        }
        words.concat()
    };
    let wanted = gist(title);
    let measured = MEANINGS.iter().filter(|it| matches!(it.item, "energy" | "instant"));
    let parts = ["", "_a", "_b", "_c", "_t1", "_t2", "_t3", "_t4"];
    let mut names = measured.flat_map(|it| parts.map(|part| format!("{}{part}", it.stem)));
    names.find(|name| gist(name) == wanted || gist(&label(name, Language::Chinese)) == wanted)
}

pub fn tariff_name(tariff: u8, language: Language) -> String {
    let name = match tariff {
        1 => text!("Sharp", "尖"),
        2 => text!("Peak", "峰"),
        3 => text!("Flat", "平"),
        4 => text!("Valley", "谷"),
        _ => text!("Tariff {tariff}", "费率{tariff}"),
    };
    name.into_string(language)
}
