//! The words that vendors put above their columns.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use metergate_sheet::{folded, keyword};

use crate::Factor;

/// Longer text is a sentence, not a title.
const MAX_TITLE_BYTES: usize = 100;
const MAX_TITLE_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Column {
    Name,
    Register,
    Function,
    /// Holding, input and so on in words. A 3 here could be the function or the 3 of 30001.
    Table,
    Type,
    /// In registers, bytes or bits.
    Length,
    /// Yes or no, beside a type that gives only the width.
    Signed,
    Bit,
    Order,
    /// Beside an order that is only that of the words.
    ByteSwap,
    Scale,
    /// Each applies on top of the scale.
    Multiplier,
    Divisor,
    Decimals,
    Exponent,
    Formula,
    ValueOffset,
    /// Added before scaling.
    RawOffset,
    Unit,
    UnitId,
    Access,
    Min,
    Max,
    /// The raw numbers that stand for the minimum and the maximum.
    RawMin,
    RawMax,
    /// Prose, which may hide a factor.
    Remark,
    /// Vendors mean different things by these two, and either can change a value.
    UnclearScale,
    UnclearOffset,
    Ignored,
}

/// What `--column` calls them.
pub(crate) const KEYS: &[(&str, Column)] = &[
    ("name", Column::Name),
    ("register", Column::Register),
    ("function", Column::Function),
    ("table", Column::Table),
    ("type", Column::Type),
    ("length", Column::Length),
    ("words", Column::Length),
    ("bytes", Column::Length),
    ("signed", Column::Signed),
    ("bit", Column::Bit),
    ("order", Column::Order),
    ("scale", Column::Scale),
    ("multiplier", Column::Multiplier),
    ("divisor", Column::Divisor),
    ("decimals", Column::Decimals),
    ("exponent", Column::Exponent),
    ("formula", Column::Formula),
    ("offset", Column::ValueOffset),
    ("raw-offset", Column::RawOffset),
    ("unit", Column::Unit),
    ("unit-id", Column::UnitId),
    ("access", Column::Access),
    ("min", Column::Min),
    ("max", Column::Max),
    ("raw-min", Column::RawMin),
    ("raw-max", Column::RawMax),
    ("remark", Column::Remark),
    ("ignore", Column::Ignored),
];

/// As keywords. If a table has two titles of one column, the earlier one here is used.
const TITLES: &[(Column, &str)] = &[
    (
        Column::Name,
        "name 名称 pointname tagname point tag variablename variable signalname parametername \
         registername 点名 点位名称 测点名称 变量名称 变量名 参数名称 信号名称 数据名称 寄存器名称 \
         点位 测点 parameter signal 参数 数据项 label title bezeichnung",
    ),
    (
        Column::Register,
        "register 寄存器地址 registeraddress regaddress regaddr modbusregister modbusaddress \
         modbus地址 startaddress 起始地址 参数地址 数据地址 registernumber registerno address addr \
         adresse 地址 reg 寄存器",
    ),
    (
        Column::Function,
        "functioncode 功能码 readfunction 读功能码 fc funccode function func funktionscode",
    ),
    (Column::Table, "registertype 寄存器类型 table area 寄存器区 存储区"),
    (
        Column::Type,
        "rawtype rawdatatype originaltype 原始类型 原始数据类型 datatype 数据类型 datentyp type 类型 \
         typ dataformat 数据格式 valuetype format 格式",
    ),
    (
        Column::Length,
        "registercount numberofregisters noofregisters registers words quantity 寄存器数量 寄存器个数 \
         寄存器数 寄存器长度 字长 bytes bytecount 字节数 字节长度 字节 length len size 数据长度 长度 \
         数量 count cnt länge",
    ),
    (Column::Bit, "bit 位 bitindex bitnumber bitoffset bitposition bits 位号 位偏移 位地址"),
    (
        Column::Order,
        "wordorder 字序 wordswap swapwords 字交换 byteorder 字节序 字节顺序 order endian endianness 大小端 swap byteswap \
         swapbytes 字节交换",
    ),
    (
        Column::Scale,
        "scale 系数 scalefactor scalingfactor scaling factor faktor multiplier coefficient resolution \
         比例系数 缩放系数 换算系数 转换系数 比例因子 缩放因子 缩放比例 缩放 比例 倍率 乘数 乘系数 分辨率 \
         divisor divider teiler 除数 除系数 gain 增益 放大倍数 倍数",
    ),
    (Column::Exponent, "exponent poweroften 指数"),
    (Column::Formula, "formula expression transform equation 公式 表达式"),
    (Column::ValueOffset, "valueoffset 数值偏移 加系数"),
    (
        Column::Unit,
        "unit 单位 units uom engineeringunit engineeringunits 工程单位 数据单位 einheit",
    ),
    (
        Column::UnitId,
        "unitid slaveid slave slaveaddress slaveaddr slaveno unitaddress deviceid deviceaddress \
         station stationaddress serverid 从机地址 从站地址 从站号 从机号 从站id 从机id 站号 站地址 设备地址 \
         仪表地址 devicename 设备名 设备名称",
    ),
    (
        Column::Access,
        "writable writeable access accessmode rw readwrite 读写 读写类型 读写属性 读写权限",
    ),
    (
        Column::Remark,
        "description 描述 beschreibung 说明 note notes remark remarks comment comments 备注 注释 \
         bemerkung",
    ),
    (Column::UnclearScale, "decimals decimalplaces 小数位 小数位数 小数点 precision 精度"),
    (Column::UnclearOffset, "offset 偏移 偏移量"),
];
/// With one of these before it, a known title is about something else.
const OTHER_SUBJECTS: &str = "write end last ip mac bacnet scaled full power max min default per \
    每 写 结束 末 告警 报警 功率";
const HEX_WORDS: &[&str] = &["hexadecimal", "hex", "十六进制", "16进制"];
const DECIMAL_WORDS: &[&str] = &["decimal", "dec", "十进制", "10进制"];

/// What a title says that its column is.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) column: Column,
    pub(crate) strength: Strength,
    pub(crate) rank: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// With `--column`.
    Chosen,
    Exact,
    /// A known title with extra words. The cells must bear it out.
    Loose,
}

pub(crate) fn recognise(title: &str) -> Option<Claim> {
    let title = Some(title).filter(|it| it.len() <= MAX_TITLE_BYTES).map(stem)?;
    let word = keyword(&title);
    let claim = |strength| move |(column, rank)| Claim { column, strength, rank };
    let exact = look_up(&word).or_else(|| with_radix(&word)).or_else(|| bilingual(&word));
    exact
        .map(claim(Strength::Exact))
        .or_else(|| with_extra_words(&title).map(claim(Strength::Loose)))
}

/// Without a remark such as `(hex)` or `(必填)`.
pub(crate) fn stem(title: &str) -> String {
    folded(title).split(['(', '[', '【']).find(|it| !it.trim().is_empty()).unwrap_or("").to_owned()
}

fn look_up(word: &str) -> Option<(Column, usize)> {
    static KNOWN: LazyLock<BTreeMap<&str, (Column, usize)>> = LazyLock::new(|| {
        let ranked = |&(column, titles): &(Column, &'static str)| {
            titles.split(' ').enumerate().map(move |(rank, title)| (title, (column, rank)))
        };
        TITLES.iter().flat_map(ranked).collect()
    });
    KNOWN.get(word).copied()
}

/// `Hex address`, `十进制地址`.
fn with_radix(stem: &str) -> Option<(Column, usize)> {
    let word = HEX_WORDS.iter().chain(DECIMAL_WORDS).find(|word| stem.contains(*word))?;
    look_up(&stem.replace(word, "")).filter(|(column, _)| *column == Column::Register)
}

/// `名称 Name`.
fn bilingual(stem: &str) -> Option<(Column, usize)> {
    let (english, chinese): (String, String) = stem.chars().partition(char::is_ascii);
    let chinese = look_up(&chinese)?;
    look_up(&english).filter(|english| english.0 == chinese.0)
}

/// In English and in Chinese the last words say what a thing is, as in `Site Point Name`.
fn with_extra_words(title: &str) -> Option<(Column, usize)> {
    let words = Vec::from_iter(title.split(|it: char| !it.is_alphanumeric()));
    let wide = title.chars().filter(|it| !it.is_ascii()).count();
    if words.iter().filter(|it| !it.is_empty()).count().max(wide / 2) > MAX_TITLE_WORDS {
        return None;
    }
    let starts_word = |at: usize| !title[..at].ends_with(|it: char| it.is_ascii_alphanumeric());
    let mut starts = title.char_indices().filter(|(at, it)| starts_word(*at) || !it.is_ascii());
    let (before, found) = starts.find_map(|(at, _)| {
        let tail = Some(keyword(&title[at..])).filter(|it| it.chars().count() > 1)?;
        Some((&title[..at], look_up(&tail).or_else(|| with_radix(&tail))?))
    })?;
    let is_other = |word: &str| match word.is_ascii() {
        true => before.split(|it: char| !it.is_ascii_alphanumeric()).any(|it| it == word),
        false => before.contains(word),
    };
    (!OTHER_SUBJECTS.split(' ').any(is_other)).then_some(found)
}

pub(crate) fn says(title: &str, words: &[&str]) -> bool {
    let title = keyword(title);
    words.iter().any(|word| title.contains(word))
}

pub(crate) fn radix(title: &str) -> Option<u32> {
    let hex = says(title, HEX_WORDS)
        || ["(h)", "[h]", "【h】"].iter().any(|it| folded(title).contains(it));
    if hex { Some(16) } else { says(title, DECIMAL_WORDS).then_some(10) }
}

/// Whether the cell is only `Hex`, `十进制` or the like, as in the second row of a header.
pub(crate) fn is_radix(cell: &str) -> bool {
    HEX_WORDS.iter().chain(DECIMAL_WORDS).any(|word| *word == keyword(cell))
}

/// `Scale (10^n)`.
pub(crate) fn speaks_of_powers(title: &str) -> bool {
    title.contains(['^', 'ⁿ', 'ˣ']) || says(title, &["powerof", "expon", "次方", "幂", "指数"])
}

pub(crate) fn factor(title: &str) -> Option<Factor> {
    let divides = says(title, &["divi", "teiler", "除"]) || title.contains('÷');
    match (says(title, &["multipl", "乘", "resolution", "分辨率"]), divides) {
        (true, false) => Some(Factor::Multiply),
        (false, true) => Some(Factor::Divide),
        _ => None,
    }
}

/// Such a factor divides as often as it multiplies, whatever its size.
pub(crate) fn is_gain(title: &str) -> bool {
    says(title, &["gain", "增益", "倍数", "invers", "reciproc", "倒数"]) || title.contains('/')
}

/// Whether a row's name says that its register is not used.
pub(crate) fn is_reserved(name: &str) -> bool {
    let word = keyword(name);
    matches!(
        word.trim_end_matches(|it: char| it.is_ascii_digit()),
        "reserved" | "reserve" | "保留" | "预留"
    )
}
