//! The options that settle what a point table leaves open.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use metergate_point_table::{
    Addresses, ColumnChoice, Factor, FormulaChoice, Function, Options, OrderChoice, TypeChoice,
};
use metergate_sheet::Encoding;

#[derive(clap::Args)]
// A refusal may suggest another value for an option that was given already.
#[command(args_override_self = true)]
pub(super) struct TableOptions {
    /// For rows that do not say which function reads them: 01, 02, 03, 04 or by-access
    /// zh: 未写明功能码的行用哪个功能码读：01、02、03、04，或 by-access（按读写属性判断）
    #[arg(long, value_name = "CODE")]
    function: Option<Function>,
    /// How bare numbers are meant: as sent (wire), as 40001 is (modicon), in hex, or counted from 1
    /// zh: 地址的写法：wire 报文地址、modicon 40001 式地址、hex 十六进制、from-1 从 1 起编号
    #[arg(long, value_name = "STYLE", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(["wire", "modicon", "hex", "from-1"]).map(|it| match &it[..] {
            "wire" => Addresses::Wire,
            "modicon" => Addresses::Modicon,
            "hex" => Addresses::Hex,
            _ => Addresses::FromOne,
        }))]
    addresses: Vec<Addresses>,
    /// Add this to every offset, for a table that counts from the start of a block
    /// zh: 给每个地址加上这个基址，用于只写块内偏移的点表
    #[arg(long, value_name = "OFFSET")]
    base: Option<u16>,
    /// What the table's factors do to the raw value
    /// zh: 点表中的系数是与原始值相乘（multiply），还是用原始值除以它（divide）
    #[arg(long, value_parser = PossibleValuesParser::new(["multiply", "divide"])
        .map(|it| if it == "divide" { Factor::Divide } else { Factor::Multiply }))]
    factor: Option<Factor>,
    /// What a column holds, as in name=Tag, scale=F or ignore=Gain. Repeatable
    /// zh: 指定某列的含义，如 name=变量名、scale=F 或 ignore=增益。可多次使用
    #[arg(long = "column", value_name = "KEY=TITLE")]
    columns: Vec<ColumnChoice>,
    /// What a word means, as in int=i16. A type alone is for rows that have none. Repeatable
    /// zh: 指定某个类型名的含义，如 int=i16；只写类型则用于未填类型的行。可多次使用
    #[arg(long = "type", value_name = "[WORD=]TYPE")]
    types: Vec<TypeChoice>,
    /// What a word means, as in 3412=CDAB. An order alone is for rows that have none. Repeatable
    /// zh: 指定某种字节序写法的含义，如 3412=CDAB；只写字节序则用于未填的行。可多次使用
    #[arg(long = "order", value_name = "[WORD=]ORDER")]
    orders: Vec<OrderChoice>,
    /// A row's whole conversion, as in row5=x/10-40. Alone, for rows that have none. Repeatable
    /// zh: 某一行的完整换算公式，如 row5=x/10-40；不写行号则用于没有换算的行。可多次使用
    #[arg(long = "formula", value_name = "[rowN=]FORMULA", allow_hyphen_values = true)]
    formulas: Vec<FormulaChoice>,
    /// Whether an empty cell repeats the one above, as a merged cell does, or means the default
    /// zh: 空单元格是像合并单元格那样沿用上一行（above），还是取默认值（default）
    #[arg(long, value_parser = PossibleValuesParser::new(["above", "default"]).map(|it| it == "above"))]
    empty: Option<bool>,
    /// Whether two rows such as "Energy H" and "Energy L" are one value
    /// zh: “电能高位”“电能低位”这样的两行是合为一个值（join），还是各自独立（apart）
    #[arg(long, value_parser = PossibleValuesParser::new(["join", "apart"]).map(|it| it == "join"))]
    pairs: Option<bool>,
    /// Import only this unit's rows
    /// zh: 只导入这个从站地址的行
    #[arg(long, value_name = "N")]
    unit_id: Option<String>,
    /// Keep rows that share a register
    /// zh: 保留寄存器地址重叠的行
    #[arg(long)]
    allow_overlaps: bool,
    /// Keep the good rows, and name the others
    /// zh: 只导入正确的行，并列出有问题的行
    #[arg(long)]
    skip_bad_rows: bool,
}

impl TableOptions {
    pub(super) fn with(self, encoding: Encoding, sheet: Option<String>) -> Options {
        Options {
            encoding,
            sheet,
            function: self.function,
            addresses: self.addresses,
            base: self.base,
            factor: self.factor,
            columns: self.columns,
            types: self.types,
            orders: self.orders,
            formulas: self.formulas,
            fills_down: self.empty,
            joins_pairs: self.pairs,
            unit_id: self.unit_id,
            allows_overlaps: self.allow_overlaps,
            skips_bad_rows: self.skip_bad_rows,
        }
    }
}
