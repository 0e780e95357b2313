//! What a column with an unknown title may hold. Numbers are a doubt unless known to be harmless.

use std::collections::BTreeSet;

use metergate_sheet::{folded, keyword, position_in};
use metergate_telemetry::Number;

use super::Survey;
use crate::header::{fits, mostly};
use crate::scale::{self, DecimalMarks, ONE};
use crate::sections::Line;
use crate::titles::{self, Column, Strength};
use crate::words::mentions;
use crate::{Factor, formula, notation, register};

/// In a title, with the `--column` key that is most likely meant. A 1 changes nothing in these.
const FACTOR_WORDS: &[(&str, &[&str])] = &[
    (
        "formula",
        &[
            "formul",
            "express",
            "transform",
            "conver",
            "calc",
            "公式",
            "表达式",
            "换算",
            "转换",
            "计算",
        ],
    ),
    (
        "scale",
        &[
            "scal", "skal", "factor", "faktor", "gain", "multipl", "divi", "coeff", "slope",
            "prefix", "weight",
        ],
    ),
    (
        "scale",
        &[
            "rawlow", "rawhigh", "rawmin", "rawmax", "系数", "倍", "比例", "变比", "缩放", "斜率",
            "因子",
        ],
    ),
];
/// Anything but 0 or "no" may change a value in these.
const SWITCH_WORDS: &[(&str, &[&str])] = &[
    (
        "offset",
        &[
            "offset",
            "adder",
            "addend",
            "基数",
            "加数",
            "bias",
            "intercept",
            "偏移",
            "偏置",
            "基值",
            "截距",
        ],
    ),
    ("order", &["swap", "endian", "byteorder", "wordorder", "字节序", "字序", "大小端", "高低"]),
    ("type", &["signed", "encoding", "decod", "解析", "符号"]),
    ("decimals", &["decimals", "decimalp", "小数"]),
    ("formula", &["invert", "negat", "mask", "shift", "反转", "取反", "掩码"]),
];
/// Whole words, since `operate` and `configuration` hold them too.
const RATIO_WORDS: &str = "ratio rate mult";
/// With one of these, a title is not harmless whatever else it says.
const SUSPECT_WORDS: &str = "raw lsb per digit decim places precis 数量级 精度 correct calib sign \
    原始 每 位数 修正 校正 校准 补偿 单位";
const STEP_WORDS: &str = "step increment 步";
const SAMPLE_WORDS: &str = "min max minimum maximum minval maxval range limit low high lower \
    upper default initial example sample bereich 范围 量程 限 最大 最小 默认 缺省 初始 出厂 例";
/// As whole titles.
const SAMPLE_TITLES: &str =
    "value values currentvalue actualvalue wert 值 数值 取值 当前值 实际值 实时值";
/// Their numbers may look like factors.
const SETTING_WORDS: &str = "interval sampling scan poll period cycle timeout refresh version \
    firmware rev deadband hysteresis threshold accura toleran 周期 间隔 频率 超时 版本 死区 回差 \
    阈值 准确度 误差";
const LABEL_WORDS: &str = "no nr num number id sn index item serial seq pos row line page chapter \
    group category class level priority alarm enable active log store storage visible channel \
    phase tariff model obis 序号 编号 点号 编码 索引 页 组 类别 分类 级 告警 报警 是否 启用 使能 \
    存储 通道 回路 相 型号 排序";
/// Harmless only beside a column of types.
const WIDTH_WORDS: &str = "type len length size count byte word anzahl 类型 长度 个数 字节";
const UNIT_WORDS: &[&str] = &["slave", "station", "node", "modbusid", "从站", "从机", "站号"];
/// Fewer rows rise by one each by chance.
const ROWS_OF_A_COUNTER: usize = 5;

pub(super) enum Guess {
    Harmless,
    Samples,
    Prose,
    /// The `--column` key that the title or the cells point to.
    Key(&'static str),
    /// The key that fits the numbers best.
    Numbers(&'static str),
}

impl Survey<'_> {
    pub(super) fn guess(&self, index: usize, cells: &[&str], marks: DecimalMarks) -> Guess {
        let title = self.header.title_at(index);
        let has_scales = !self.cells(Column::Scale).is_empty();
        let has_types = !self.cells(Column::Type).is_empty();
        let is_suspect =
            mentions(&folded(title).replace("signal", "").replace("design", ""), SUSPECT_WORDS);
        let is_sample =
            !is_suspect && (mentions(title, SAMPLE_WORDS) || is_in(SAMPLE_TITLES, title));
        let is_step = mentions(title, STEP_WORDS)
            && (has_scales || !self.lines.iter().any(|it| self.is_unscaled_whole(it)));
        let is_setting = !is_suspect && (is_step || mentions(title, SETTING_WORDS));
        let is_label = !is_suspect
            && (mentions(title, LABEL_WORDS) || (has_types && mentions(title, WIDTH_WORDS)));
        let is_switch =
            !cells.is_empty() && cells.iter().all(|it| notation::yes_or_no(it).is_some());
        let key = self.key_by_cells(title, !is_sample && !is_setting, cells, marks);
        match key.or_else(|| key_by_title(title, cells, marks)) {
            Some("type") if is_switch => Guess::Key("signed"),
            Some("scale") if titles::speaks_of_powers(title) => Guess::Key("exponent"),
            Some(key) => Guess::Key(key),
            None if is_sample => Guess::Samples,
            None if is_setting => Guess::Harmless,
            None if mostly(cells, |it| is_number(it, marks)) => {
                let key = self.key_of_numbers(index, cells, marks).filter(|_| !is_label);
                key.map_or(Guess::Harmless, Guess::Numbers)
            }
            None if is_switch
                && !is_label
                && (is_suspect || !has_types)
                && cells.iter().any(|it| notation::yes_or_no(it) == Some(true)) =>
            {
                Guess::Key("signed")
            }
            None => Guess::Prose,
        }
    }

    /// `None` if they can change nothing, or only count the rows.
    fn key_of_numbers(
        &self,
        index: usize,
        cells: &[&str],
        marks: DecimalMarks,
    ) -> Option<&'static str> {
        let read = |it: &str| marks.number(it).or_else(|_| marks.scale(it, Factor::Multiply)).ok();
        let numbers = Vec::from_iter(cells.iter().map(|it| read(it).map(Number::to_f64)));
        let all = |holds: &dyn Fn(f64) -> bool| numbers.iter().all(|it| it.is_some_and(holds));
        let has_scales = !self.cells(Column::Scale).is_empty();
        let is_decimal = |line: &Line| {
            line.text(index).and_then(read) == Some(ONE) && self.is_unscaled_whole(line)
        };
        let is_idle =
            all(&|it| it == 0.0 || it == 1.0) && (has_scales || !self.lines.iter().any(is_decimal));
        let are_powers = cells.iter().all(|it| read(it).is_some_and(|it| it.digits == 1));
        let rises = numbers.windows(2).all(|it| it[0] < it[1])
            && all(&|it| it.fract() == 0.0)
            && !(are_powers && numbers.len() > 1);
        let is_leading = self.header.index(Column::Register).is_some_and(|it| index < it);
        let is_counter = rises
            && (is_leading || numbers.len() >= ROWS_OF_A_COUNTER || self.repeats_registers(index));
        let is_told = |it: &&str| it.parse().ok() == self.options.function;
        if is_idle || is_counter || (self.options.function.is_some() && cells.iter().all(is_told)) {
            None
        } else if all(&|it| it == 3.0 || it == 4.0) && self.cells(Column::Function).is_empty() {
            Some("function")
        } else if has_scales {
            Some(if are_powers { "multiplier" } else { "offset" })
        } else if all(&|it| (0.0..=6.0).contains(&it) && it.fract() == 0.0) {
            Some("decimals")
        } else {
            Some(if are_powers || !all(&|it| it.fract() == 0.0) { "scale" } else { "offset" })
        }
    }

    /// As they are, or counted in another way.
    fn repeats_registers(&self, index: usize) -> bool {
        let shifts = BTreeSet::from_iter(self.lines.iter().map(|line| {
            let own = register::position(self.header.text(line, Column::Register)?, None)?;
            let other = register::position(line.text(index)?, None).filter(|it| *it > 10)?;
            Some((own % 10_000).abs_diff(other % 10_000))
        }));
        matches!(Vec::from_iter(shifts)[..], [Some(0 | 1)])
    }

    fn key_by_cells(
        &self,
        title: &str,
        is_plain: bool,
        cells: &[&str],
        marks: DecimalMarks,
    ) -> Option<&'static str> {
        let lacks = |column| {
            let is_empty = self.cells(column).is_empty();
            is_empty
                || (self.header.strength(column) != Some(Strength::Chosen)
                    && !fits(column, &self.cells(column)))
        };
        let is_formula = |it: &str| it.contains(['*', '/', '(']) && formula::parse(it).is_some();
        let powers =
            Vec::from_iter(cells.iter().filter_map(|it| marks.scale(it, Factor::Multiply).ok()));
        let numbers = Vec::from_iter(cells.iter().filter_map(|it| marks.number(it).ok()));
        let are_powers = powers.len() == cells.len() && powers.iter().all(|it| it.digits == 1);
        let is_varied = BTreeSet::from_iter(cells).len() > 1;
        let has_fraction = powers.iter().any(|it| (0.0..1.0).contains(&it.to_f64()));
        let are_factors = is_plain
            && ((are_powers && is_varied) || (has_fraction && powers.len() == cells.len()));
        let are_offsets =
            is_plain && numbers.len() == cells.len() && numbers.iter().any(|it| it.digits < 0);
        let is_pictured = |it: &&str| scale::pictured_decimals(it).is_some_and(|count| count > 0);
        // A spreadsheet writes 0 as 0.0 too.
        let is_format = numbers.len() < cells.len() || titles::says(title, &["format", "格式"]);
        let has_ids = titles::says(title, UNIT_WORDS)
            || (titles::says(title, &["addr", "地址"])
                && BTreeSet::from_iter(cells).len() < cells.len());
        let are_ids = has_ids && is_varied && cells.iter().all(|it| it.parse::<u8>().is_ok());
        let has_factor = |it: &str| {
            scale::split_unit(it).is_some_and(|it| it.0.starts_with("0.") && !it.1.is_empty())
        };
        let keys = [
            ("type", lacks(Column::Type) && fits(Column::Type, cells)),
            ("order", lacks(Column::Order) && fits(Column::Order, cells)),
            (
                "table",
                lacks(Column::Function) && lacks(Column::Table) && fits(Column::Table, cells),
            ),
            ("scale", lacks(Column::Scale) && are_factors),
            (
                "decimals",
                is_format
                    && cells.iter().any(is_pictured)
                    && self.lines.iter().any(|it| self.is_unscaled_whole(it)),
            ),
            ("offset", lacks(Column::ValueOffset) && are_offsets),
            ("unit-id", lacks(Column::UnitId) && are_ids),
            ("formula", mostly(cells, is_formula)),
            ("unit", lacks(Column::Scale) && lacks(Column::Unit) && mostly(cells, has_factor)),
        ];
        keys.iter().find(|(_, applies)| *applies).map(|(key, _)| *key)
    }
}

fn key_by_title(title: &str, cells: &[&str], marks: DecimalMarks) -> Option<&'static str> {
    let key = |list: &[(&'static str, &[&str])]| {
        list.iter().find(|it| titles::says(title, it.1)).map(|it| it.0)
    };
    let is_set = |it: &&&str| {
        notation::yes_or_no(it) != Some(false) && !marks.number(it).is_ok_and(|it| it.digits == 0)
    };
    let is_factor =
        |it: &&str| notation::yes_or_no(it) != Some(true) && marks.number(it) != Ok(ONE);
    let ratio = is_in(RATIO_WORDS, title) || folded(title).ends_with(" ratio");
    let factor = key(FACTOR_WORDS).or(ratio.then_some("scale"));
    let mut set = cells.iter().filter(is_set);
    key(SWITCH_WORDS)
        .filter(|_| set.clone().next().is_some())
        .or(factor.filter(|_| set.any(is_factor)))
}

fn is_in(words: &str, text: &str) -> bool {
    position_in(words, &keyword(text)).is_some()
}

/// `1,000` and `x0.1` too.
fn is_number(text: &str, marks: DecimalMarks) -> bool {
    let digits = text.trim_start_matches(['-', '+']).replace(['.', ','], "");
    (!digits.is_empty()
        && digits.bytes().all(|it| it.is_ascii_digit())
        && text.matches(['.', ',']).count() <= 1)
        || marks.scale(text, Factor::Multiply).is_ok()
}
