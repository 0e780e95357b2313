//! What a row says only in its name or its remark.

use super::{assert_all, assert_read, outcome};

fn remarked(kind: &str, remark: &str) -> String {
    format!("name,address,type,note\nflow,40001,{kind},\"{remark}\"\n")
}

#[test]
fn a_remark_with_one_reading_is_read() {
    let cases = [
        ("u16", "单位：0.1V", "h0 u16 *0.1"),
        ("u16", "单位10mA", "h0 u16 *10"),
        ("u16", "Unit: 0.01 A", "h0 u16 *0.01"),
        ("u16", "0.5℃/bit", "h0 u16 *0.5"),
        ("u16", "Line current [A/100]", "h0 u16 *0.01"),
        ("u16", "保留两位小数", "h0 u16 *0.01"),
        ("u16", "单位0.1V，1位小数", "h0 u16 *0.1"),
        ("u16", "实际值=寄存器值×0.1-40", "h0 u16 *0.1 +-40"),
        ("u32", "LSW, MSW", "h0 u32 CDAB"),
        ("u32", "least significant word first", "h0 u32 CDAB"),
        ("u32", "高16位在后", "h0 u32 CDAB"),
        ("u32", "高字节在前，低字在前", "h0 u32 CDAB"),
        ("u32", "高字在前，低字在后", "h0 u32"),
    ];
    assert_all(cases.map(|(kind, remark, points)| (remarked(kind, remark), "", points)));
    assert_read("name,address\nEnergy (0.1Wh),40001\n", "scale = 0.1, unit = \"Wh\"");
}

#[test]
fn an_ordinary_remark_is_no_doubt() {
    let remarks = [
        "0=off, 1=on, 2=fault",
        "1-247",
        "Since firmware V1.10",
        "L1-L2, 3x230/400V",
        "0: 1200, 1: 2400",
        "Input X2",
        "Alarm switch of unit 10",
        "default value -1",
        "kWh/15min",
        "每次加1",
        "无符号数，高字节在前",
        "Float voltage",
        "/Dc/Battery/10/Voltage",
    ];
    assert_all(remarks.map(|it| (remarked("u16", it), "", "h0 u16")));
}

#[test]
fn any_other_remark_on_the_value_is_refused() {
    let sums = [
        "需减去400",
        "subtract 40",
        "raw - 40",
        "(x-400)/10",
        "register = value * 10",
        "x0.5 V approx",
        "0~99.9",
        "in tenths",
        "2301 = 230.1V",
        "scaled 10x",
        "高8位整数，低8位小数",
    ];
    assert_all(sums.map(|it| (remarked("u16", it), "--formula row2=x/10-40", "h0 u16 *0.1 +-40")));
    assert_all([
        (remarked("u16", "Volt*10"), "--factor divide", "h0 u16 *0.1"),
        (remarked("u16", "divide by 256"), "--factor divide", "h0 u16 *0.00390625"),
        (remarked("u16", "BCD码"), "--type row2=bcd16", "h0 bcd16"),
        (remarked("word", "two's complement"), "--type row2=i16", "h0 i16"),
        (remarked("u16", "low byte first"), "--order row2=BADC", "h0 u16 BADC"),
        (remarked("u32", "little endian"), "--order DCBA", "h0 u32 DCBA"),
        (remarked("u32", "low word first if so configured"), "--order CDAB", "h0 u32 CDAB"),
        (
            "name,address,scale,note\nflow,40001,1,单位0.1V".into(),
            "--formula row2=x/10",
            "h0 u16 *0.1",
        ),
        (
            "name,address,unit,note\nflow,40001,Wh,单位0.1kWh".into(),
            "--formula row2=x*100",
            "h0 u16 *100",
        ),
        (
            "name,address,info\nflow,40001,in units of 0.1 V".into(),
            "--column remark=info",
            "h0 u16 *0.1",
        ),
    ]);
}

#[test]
fn one_answer_does_not_settle_two_questions() {
    for file in [
        "name,address,note\nflow,40001,x10\nlevel,40002,/10",
        "name,address,gain,note\nflow,40001,10,\nlevel,40002,-,x10",
    ] {
        assert!(outcome(file, "--factor divide").starts_with("refused"), "{file}");
    }
    let orders = "name,address,type,note\nflow,40001,u32,low word first\nlevel,40003,u32,";
    assert_all([(orders, "--order ABCD", "h0 u32 CDAB; h2 u32")]);
}
