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
    #[arg(long, value_name = "CODE")]
    function: Option<Function>,
    /// How bare numbers are meant: as sent (wire), as 40001 is (modicon), in hex, or counted from 1
    #[arg(long, value_name = "STYLE", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(["wire", "modicon", "hex", "from-1"]).map(|it| match &it[..] {
            "wire" => Addresses::Wire,
            "modicon" => Addresses::Modicon,
            "hex" => Addresses::Hex,
            _ => Addresses::FromOne,
        }))]
    addresses: Vec<Addresses>,
    /// Add this to every offset, for a table that counts from the start of a block
    #[arg(long, value_name = "OFFSET")]
    base: Option<u16>,
    /// What the table's factors do to the raw value
    #[arg(long, value_parser = PossibleValuesParser::new(["multiply", "divide"])
        .map(|it| if it == "divide" { Factor::Divide } else { Factor::Multiply }))]
    factor: Option<Factor>,
    /// What a column holds, as in name=Tag, scale=F or ignore=Gain. Repeatable
    #[arg(long = "column", value_name = "KEY=TITLE")]
    columns: Vec<ColumnChoice>,
    /// What a word means, as in int=i16. A type alone is for rows that have none. Repeatable
    #[arg(long = "type", value_name = "[WORD=]TYPE")]
    types: Vec<TypeChoice>,
    /// What a word means, as in 3412=CDAB. An order alone is for rows that have none. Repeatable
    #[arg(long = "order", value_name = "[WORD=]ORDER")]
    orders: Vec<OrderChoice>,
    /// A row's whole conversion, as in row5=x/10-40. Alone, for rows that have none. Repeatable
    #[arg(long = "formula", value_name = "[rowN=]FORMULA", allow_hyphen_values = true)]
    formulas: Vec<FormulaChoice>,
    /// Whether an empty cell repeats the one above, as a merged cell does, or means the default
    #[arg(long, value_parser = PossibleValuesParser::new(["above", "default"]).map(|it| it == "above"))]
    empty: Option<bool>,
    /// Whether two rows such as "Energy H" and "Energy L" are one value
    #[arg(long, value_parser = PossibleValuesParser::new(["join", "apart"]).map(|it| it == "join"))]
    pairs: Option<bool>,
    /// Import only this unit's rows
    #[arg(long, value_name = "N")]
    unit_id: Option<String>,
    /// Keep rows that share a register
    #[arg(long)]
    allow_overlaps: bool,
    /// Keep the good rows, and name the others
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
