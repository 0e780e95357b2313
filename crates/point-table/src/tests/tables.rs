//! What only a whole table shows.

use super::{assert_read, assert_refused, points};

#[test]
fn five_digits_are_doubted_unless_the_table_is_numbered_from_its_start() {
    for rows in ["a,32080,\nb,32081,", "a,43010,3", "a,40001,3\nb,100,3", "a,12501,2"] {
        let words = ["--addresses wire", "--addresses modicon"];
        assert_refused(format!("name,register,fc\n{rows}\n"), &words);
    }
    assert_read("name,register\na,40001\nb,44015\n", "holding:0x0FAE");
    assert_read("name,register,fc\na,5000,4\nb,13000,4\n", "input:0x32C8");
}

#[test]
fn two_columns_of_registers_must_agree() {
    assert_refused("name,register,address,fc\na,3000,2999,3\n", &["--column register=address"]);
    assert_read("name,register,address,fc\na,40011,000A,3\n", "holding:0x000A");
    assert_read("name,address,address,fc\n,Hex,Dec,\na,2006,8198,3\n", "holding:0x2006");
}

#[test]
fn a_heading_names_the_table_of_the_rows_below_it() {
    let file = "name,address\nInput registers\na,0\n保持寄存器\nb,0\n";
    assert_eq!(points(file), points("name,address\na,30001\nb,40001\n"));
}

#[test]
fn rows_two_registers_apart_need_a_type() {
    assert_refused("name,register\na,40001\nb,40003\nc,40005\n", &["--type f32"]);
    assert_eq!(points("name,register\na,40001\nb,40003\nc,40004\n").len(), 3);
}

#[test]
fn the_next_row_shows_what_a_strings_length_counts() {
    assert_read("name,register,type\na,40001,string[6]\nb,40007,u16\n", "length = 12");
    assert_read("name,register,type\na,40001,string[6]\nb,40004,u16\n", "length = 6");
    assert_read("name,register,type,len\na,40001,string,6\nb,40020,u32,2\n", "length = 12");
    assert_read("name,register,type,len\na,40001,string,6\nb,40020,u32,4\n", "length = 6");
}

#[test]
fn a_scale_may_lie_in_another_row() {
    for (title, cell, rest) in [
        ("scale factor", "W_SF", ""),
        ("formula", "x * 10^W_SF", ""),
        ("formula", "\"x * Math.pow(10, sf['40002'] - 3)\"", ", scale = 0.001"),
    ] {
        let file = format!("name,register,type,{title}\nW,40001,u16,{cell}\nW_SF,40002,i16,\n");
        assert!(points(file)[0].ends_with(&format!("scale_register = \"holding:0x0001\"{rest}")));
    }
}

#[test]
fn halves_are_joined_and_limits_are_not() {
    let table =
        |first, second| format!("name,register,unit\n{first},40001,0.1V\n{second},40002,0.1V\n");
    let whole =
        |order| points(format!("name,register,type,order,unit\nE,40001,u32,{order},0.1V\n"));
    assert_eq!(points(table("E (high word)", "E (low word)")), whole("ABCD"));
    assert_eq!(points(table("E低16位", "E高16位")), whole("CDAB"));
    assert_refused(table("E_H", "E_L"), &["--pairs join"]);
    assert_eq!(points(table("Alarm high", "Alarm low")).len(), 2);
}

#[test]
fn bits_may_share_a_register_with_the_whole() {
    let file = "name,register,type,bit\nall,40001,u16,\na,40001,bit,0\nb,40001.b9,bit,\n";
    assert_read(file, "bit = 9");
}

#[test]
fn a_header_in_two_languages_is_one() {
    let file = "名称,地址,功能码,乘系数\nname,address,op,k\na,7,4,0.1\n";
    assert_read(file, "\"input:0x0007\", type = \"u16\", scale = 0.1");
}

#[test]
fn a_row_of_totals_is_no_point() {
    assert_eq!(points("name,address,fc\na,7,3\nb,8,3\nTotal,15,6\n").len(), 2);
    assert_eq!(points("name,address,fc\na,7,3\nb,8,3\nTotal,9,3\n").len(), 3);
}

#[test]
fn units_are_found_in_headings_and_under_other_titles() {
    assert_refused("name,register\nSlave 1\na,40001\n从站2\nb,40002\n", &["--unit-id 1"]);
    assert_refused("name,register,node\na,40001,1\nb,40002,2\n", &["--column unit-id=node"]);
    assert_eq!(points("Slave ID: 1\nname,register\na,40001\n").len(), 1);
}

#[test]
fn a_footnote_about_the_order_is_not_passed_over() {
    let file = "name,register,type\na,40001,u32\n注：32位数据低字在前\n";
    assert_refused(file, &["row 3 speaks", "--order"]);
}

#[test]
fn a_thousand_among_whole_factors_is_not_taken_for_one() {
    for file in [
        "name;register;divisor\na;40001;100\nb;40002;1,000\n",
        "name,register,divisor\na,40001,100\nb,40002,1.000\n",
    ] {
        assert_refused(file, &["1000 or 1.0000"]);
    }
}
