//! Titles and columns that change values.

use super::{assert_all, outcome};

fn two_rows(titles: &str, one: &str, other: &str) -> String {
    format!("name,address,fc,{titles}\nflow,0,3,{one}\nlevel,2,3,{other}\n")
}

#[test]
fn each_word_for_an_order_has_its_own_meaning() {
    let digits = two_rows("type,byte order", "f32,3412", "f32,4321");
    assert!(outcome(&digits, "--order CDAB").starts_with("refused"));
    let one_empty = two_rows("type,byte order", "f32,3412", "f32,");
    assert!(outcome(&one_empty, "--order CDAB").starts_with("refused"));
    assert_all([
        (digits, "--order 3412=CDAB --order 4321=DCBA", "h0 f32 CDAB; h2 f32 DCBA"),
        (one_empty, "--order 3412=CDAB", "h0 f32 CDAB; h2 f32"),
        (two_rows("type,swap", "u32,word_byte", "u16,byte"), "", "h0 u32 DCBA; h2 u16 BADC"),
        (
            two_rows("type,byte swap,word swap", "f32,yes,no", "f32,yes,yes"),
            "",
            "h0 f32 BADC; h2 f32 DCBA",
        ),
        (
            two_rows("type,byte order,word order", "f32,little,big", "f32,big,little"),
            "",
            "h0 f32 BADC; h2 f32 CDAB",
        ),
    ]);
}

#[test]
fn what_a_title_says_in_brackets_counts() {
    let addresses = |title, first| format!("name,{title},fc\nflow,{first},3\n");
    assert_all([
        (addresses("Address [h]", "20"), "", "h32 u16"),
        (addresses("Address (starts at 1)", "20"), "", "h19 u16"),
        (addresses("Address (decimal) (required)", "20"), "", "h20 u16"),
        (addresses("地址(Address)", "20"), "", "h20 u16"),
        (addresses("Address (0x)", "20"), "--addresses hex", "h32 u16"),
        (addresses("Address (+1)", "20"), "--addresses from-1", "h19 u16"),
        (addresses("Address (zero-based)", "40020"), "--addresses wire", "h40020 u16"),
        (addresses("PDU address", "40020"), "--addresses wire", "h40020 u16"),
        (
            two_rows("Multiplier (10^x)", "1", "-1"),
            "--column exponent=D",
            "h0 u16 *10; h2 u16 *0.1",
        ),
        (
            two_rows("Scale (percent)", "0.5", "0.5"),
            "--factor multiply",
            "h0 u16 *0.5; h2 u16 *0.5",
        ),
        (
            two_rows("Exponent (negated)", "1", "2"),
            "--column exponent=D",
            "h0 u16 *10; h2 u16 *100",
        ),
        (two_rows("系数(默认1)", "0.5", "0.5"), "", "h0 u16 *0.5; h2 u16 *0.5"),
        (two_rows("Type (LSW first)", "u32", "u16"), "", "h0 u32 CDAB; h2 u16"),
        (
            two_rows("Value offset (raw),scale", "-400,0.1", "0,0.1"),
            "--column raw-offset=D",
            "h0 u16 *0.1 +-40; h2 u16 *0.1",
        ),
    ]);
}

#[test]
fn unknown_numbers_are_a_doubt() {
    assert_all([
        (two_rows("Stellen", "1", "3"), "--column decimals=D", "h0 u16 *0.1; h2 u16 *0.001"),
        (two_rows("Stellen", "1", "1"), "--column decimals=D", "h0 u16 *0.1; h2 u16 *0.1"),
        (two_rows("小数点位", "1", "2"), "--column decimals=D", "h0 u16 *0.1; h2 u16 *0.01"),
        (two_rows("Q", "100", "100"), "--column ignore=D", "h0 u16; h2 u16"),
        (
            two_rows("scale,C", "0.1,25", "0.1,0"),
            "--column offset=E",
            "h0 u16 *0.1 +25; h2 u16 *0.1",
        ),
        (two_rows("Value per bit", "0.5", "2"), "--column scale=D", "h0 u16 *0.5; h2 u16 *2"),
        (two_rows("Step", "0.1", "0.1"), "--column scale=D", "h0 u16 *0.1; h2 u16 *0.1"),
        (two_rows("len,Segno", "1,si", "1,no"), "--column signed=E", "h0 i16; h2 u16"),
        (
            two_rows("Raw min,Raw max,EU min,EU max", "4000,20000,0,16", "0,3000,0,30"),
            "--column raw-min=D --column raw-max=E --column min=F --column max=G",
            "h0 u16 *0.001 +-4; h2 u16 *0.01",
        ),
    ]);
}

#[test]
fn ordinary_numbers_are_not() {
    let titles =
        ["No.", "Min", "Max value", "Default", "Poll interval", "告警级别", "Page", "序号"];
    assert_all(titles.map(|it| (two_rows(it, "5", "20"), "", "h0 u16; h2 u16")));
    assert_all([("#,name,address,fc\n1,flow,0,3\n2,level,1,3", "", "h0 u16; h1 u16")]);
}

#[test]
fn a_range_shows_a_missing_scale_or_sign() {
    assert_all([
        (two_rows("range", "0~99.99", "0~100"), "--column decimals=D", "h0 u16 *0.01; h2 u16"),
        (two_rows("range", "-40~125", "0~100"), "--type row2=i16", "h0 i16; h2 u16"),
        (two_rows("type,range", "f32,0~99.9", "i16,-5~5"), "", "h0 f32; h2 i16"),
    ]);
}

#[test]
fn two_factors_both_apply() {
    assert_all([
        (two_rows("divider,multiplier", "10,", ",2"), "", "h0 u16 *0.1; h2 u16 *2"),
        (
            two_rows("scale,倍率", "0.1,40", "0.1,1"),
            "--column multiplier=E",
            "h0 u16 *4; h2 u16 *0.1",
        ),
    ]);
}

#[test]
fn other_notations_are_read_or_settled() {
    assert_all([
        (two_rows("type", "32float", "16uint"), "", "h0 f32; h2 u16"),
        (two_rows("type", "单精度浮点型", "有符号整型16位"), "", "h0 f32; h2 i16"),
        (two_rows("formula", "%s/10-40", "y=0.5x+5"), "", "h0 u16 *0.1 +-40; h2 u16 *0.5 +5"),
        (two_rows("scale", "0.1", "1:10"), "--formula row3=x/10", "h0 u16 *0.1; h2 u16 *0.1"),
        ("name,address\nflow,4x0001\nlevel,3x00011".into(), "", "h0 u16; i10 u16"),
        ("name,address\nflow,4x0000".into(), "--addresses wire", "h0 u16"),
        ("name,address\nflow,1!40001\nlevel,2!40002".into(), "--unit-id 1", "h0 u16"),
        ("name,address,type,size\nflow,40001,signed,4".into(), "--column words=size", "h0 i64"),
    ]);
    assert!(outcome(&two_rows("unit", "1", "2"), "").contains("--column unit-id=unit"));
    let commas = "Nom;Adresse;Pas\ntension;40001;0,01\n";
    assert_eq!(
        outcome(commas, "--column name=A --column register=B --column scale=C"),
        "h0 u16 *0.01"
    );
}
