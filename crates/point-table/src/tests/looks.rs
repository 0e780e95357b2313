//! Tables that are laid out for the eye.

use super::assert_all;

#[test]
fn merged_cells_saved_as_csv_are_a_doubt() {
    let types = "name,address,type,scale\nflow,40001,i16,0.1\nlevel,40002,,";
    assert_all([
        (types, "--empty above", "h0 i16 *0.1; h1 i16 *0.1"),
        (types, "--empty default", "h0 i16 *0.1; h1 u16"),
        (
            "name,address,type,unit\nUa,40001,u16,0.1V\nUb,40002,u16,",
            "--empty above",
            "h0 u16 *0.1; h1 u16 *0.1",
        ),
        (
            "name,address,type,scale\nflow,40001,u16,0.1\nstate,40002,u16,",
            "",
            "h0 u16 *0.1; h1 u16",
        ),
        ("name,address,type,scale\nUa,40001,u16,0.1\nUb,40002,u16,n/a", "", "h0 u16 *0.1; h1 u16"),
    ]);
}

#[test]
fn a_ditto_mark_repeats_the_cell_above() {
    let file =
        "name,address,type,note\na,40001,i16,x0.1\nb,40002,〃,同上\nc,40003,ditto,Same as above";
    assert_all([(file, "", "h0 i16 *0.1; h1 i16 *0.1; h2 i16 *0.1")]);
}

#[test]
fn a_wide_value_may_have_a_row_for_each_register() {
    assert_all([
        ("name,address,type\nE,40001,u32\nE,40002,u32\nU,40003,u16", "", "h0 u32; h2 u16"),
        ("name,address,type\nE,40001,u32\n,40002,\nU,40003,u16", "", "h0 u32; h2 u16"),
        ("name,address,type,note\nE,40001,u32,低16位\nE,40002,u32,高16位", "", "h0 u32 CDAB"),
    ]);
}

#[test]
fn tables_side_by_side_are_both_read() {
    let file = "name,address,type,,name,address,type\na,40001,u16,,b,40011,i16\nc,40002,u16,,,,";
    assert_all([(file, "", "h0 u16; h1 u16; h10 i16")]);
}

#[test]
fn a_header_may_have_two_rows() {
    let file = "name,address,,fc,data,\n,hex,dec,,type,scale\nflow,10,16,3,i16,0.1";
    assert_all([(file, "", "h16 i16 *0.1")]);
}
