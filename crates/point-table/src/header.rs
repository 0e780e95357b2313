//! Which column holds what.

use metergate_sheet::{Grid, Row, folded, keyword, position_in};

/// Longer text is a sentence, not a title.
const MAX_TITLE_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Column {
    Name,
    Register,
    Function,
    /// Holding, input and so on in words. A 3 here could be the function or the 3 of 30001.
    Table,
    Type,
    Bit,
    Order,
    Scale,
    ValueOffset,
    Unit,
    /// Vendors mean different things by these two, and either can change a value.
    UnclearScale,
    UnclearOffset,
}

/// As keywords. If a table has two titles of one column, the earlier one here is used.
const TITLES: &[(Column, &str)] = &[
    (
        Column::Name,
        "name 名称 pointname tagname point tag variablename variable signalname parametername \
         registername 点名 点位名称 测点名称 变量名称 变量名 参数名称 信号名称 数据名称 寄存器名称 \
         点位 测点 parameter signal 参数 数据项 description 描述",
    ),
    (
        Column::Register,
        "register 寄存器地址 registeraddress regaddress regaddr modbusregister modbusaddress \
         modbus地址 startaddress 起始地址 参数地址 数据地址 address addr 地址 reg 寄存器",
    ),
    (Column::Function, "functioncode 功能码 readfunction 读功能码 fc funccode function func"),
    (Column::Table, "registertype 寄存器类型 table area 寄存器区 存储区"),
    (Column::Type, "datatype 数据类型 type 类型 dataformat 数据格式 valuetype format 格式"),
    (Column::Bit, "bit 位 bitindex bitnumber bitoffset 位号 位偏移 位地址"),
    (
        Column::Order,
        "byteorder 字节序 字节顺序 order wordorder 字序 endian endianness 大小端 swap byteswap wordswap",
    ),
    (
        Column::Scale,
        "scale 系数 scalefactor scalingfactor scaling factor multiplier coefficient resolution \
         比例系数 缩放系数 换算系数 转换系数 比例因子 缩放因子 缩放比例 缩放 比例 倍率 乘数 分辨率",
    ),
    (Column::ValueOffset, "valueoffset 数值偏移"),
    (Column::Unit, "unit 单位 units uom engineeringunit engineeringunits 工程单位 数据单位"),
    (
        Column::UnclearScale,
        "gain 增益 divisor divider 除数 放大倍数 倍数 decimals decimalplaces 小数位 小数位数 precision 精度",
    ),
    (Column::UnclearOffset, "offset 偏移 偏移量"),
];
const HEX_WORDS: &[&str] = &["hexadecimal", "hex", "十六进制", "16进制"];
const DECIMAL_WORDS: &[&str] = &["decimal", "dec", "十进制", "10进制"];
const FROM_ONE_WORDS: &[&str] = &["1based", "onebased", "base1", "from1", "从1"];

pub(crate) struct Header {
    pub(crate) row: usize,
    used: Vec<Title>,
    /// Pairs of columns that claim the same meaning, with neither the better.
    pub(crate) rivals: Vec<(usize, usize)>,
}

struct Title {
    column: Column,
    rank: usize,
    index: usize,
    text: String,
}

/// What the register column's title says about numbers that have no notation of their own.
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    pub(crate) radix: Option<u32>,
    pub(crate) from_one: bool,
}

impl Header {
    pub(crate) fn is_in(grid: &Grid) -> bool {
        grid.rows.iter().any(|(number, row)| Self::read(*number, row).is_some())
    }

    /// A header is any row with titles for a name and a register.
    pub(crate) fn read(number: usize, row: &Row) -> Option<Self> {
        let mut titles: Vec<Title> = (row.iter())
            .filter_map(|(index, cell)| {
                let text = cell.text().filter(|text| text.len() <= MAX_TITLE_BYTES)?;
                let (column, rank) = recognise(text)?;
                Some(Title { column, rank, index: *index, text: text.to_owned() })
            })
            .collect();
        titles.sort_by_key(|title| title.rank);
        let mut header = Self { row: number, used: Vec::new(), rivals: Vec::new() };
        for title in titles {
            match header.title(title.column) {
                None => header.used.push(title),
                Some(first) if title.rivals(first) => {
                    header.rivals.push((first.index, title.index));
                }
                Some(_) => {}
            }
        }
        for (better, worse) in
            [(Column::Scale, Column::UnclearScale), (Column::Function, Column::Table)]
        {
            if header.title(better).is_some() {
                header.used.retain(|title| title.column != worse);
            }
        }
        header.title(Column::Name).and(header.title(Column::Register))?;
        Some(header)
    }

    pub(crate) fn index(&self, column: Column) -> Option<usize> {
        self.title(column).map(|title| title.index)
    }

    pub(crate) fn text(&self, column: Column) -> &str {
        self.title(column).map_or("", |title| &title.text)
    }

    pub(crate) fn column_at(&self, index: usize) -> Option<Column> {
        self.used.iter().find(|title| title.index == index).map(|title| title.column)
    }

    pub(crate) fn numbering(&self) -> Numbering {
        let title = keyword(self.text(Column::Register));
        let says = |words: &[&str]| words.iter().any(|word| title.contains(word));
        let hex = says(HEX_WORDS) || folded(self.text(Column::Register)).ends_with("(h)");
        let radix = if hex { Some(16) } else { says(DECIMAL_WORDS).then_some(10) };
        Numbering { radix, from_one: says(FROM_ONE_WORDS) }
    }

    fn title(&self, column: Column) -> Option<&Title> {
        self.used.iter().find(|title| title.column == column)
    }
}

impl Title {
    /// A second name or address repeats the first. A second scale or order may add to it.
    fn rivals(&self, other: &Self) -> bool {
        matches!(self.column, Column::Scale | Column::Order)
            || keyword(&self.text) == keyword(&other.text)
    }
}

fn recognise(title: &str) -> Option<(Column, usize)> {
    let title = folded(title);
    let (stem, remark) = title.split_once(['(', '[']).unwrap_or((&title, ""));
    let stem = keyword(stem);
    let found = look_up(&stem).or_else(|| with_radix(&stem)).or_else(|| bilingual(&stem))?;
    let divides = ["div", "除", "/", "÷"].iter().any(|word| remark.contains(word));
    Some(if found.0 == Column::Scale && divides { (Column::UnclearScale, 0) } else { found })
}

fn look_up(word: &str) -> Option<(Column, usize)> {
    if word.is_empty() || word.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    TITLES.iter().find_map(|(column, titles)| Some((*column, position_in(titles, word)?)))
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
