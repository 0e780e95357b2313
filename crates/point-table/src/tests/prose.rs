//! What titles, headings and footnotes say of the rows.

use super::{assert_all, outcome};

#[test]
fn a_function_in_prose_is_not_passed_over() {
    let under = |prose| format!("{prose}\nname,address\nflow,0x10\n");
    assert_all([
        (under("遥测(功能码04)"), "", "i16 u16"),
        (under("Read with FC 0x04"), "", "i16 u16"),
        (under("用04H命令读取"), "", "i16 u16"),
        (under("功能码03/06/16"), "", "h16 u16"),
        (under("Function 1: metering"), "", "h16 u16"),
        (under("功能码04：读测量值\n功能码03：读参数"), "--function 04", "i16 u16"),
        (under("Meter") + "All of these are input registers", "--function 04", "i16 u16"),
        (under("功能码04") + "功能码03\nlevel,0x10", "", "i16 u16; h16 u16"),
        (under("功能码04") + "Settings\nlevel,0x10", "--function 03", "i16 u16; h16 u16"),
    ]);
}

#[test]
fn prose_on_addresses_or_values_is_a_doubt() {
    let under = |prose| format!("{prose}\nname,address,fc\nflow,20,3\n");
    assert_all([
        (under("All numbers are hexadecimal"), "--addresses hex", "h32 u16"),
        (under("寄存器地址从1开始"), "--addresses from-1", "h19 u16"),
        (under("PDU address = register - 1"), "--addresses from-1", "h19 u16"),
        (under("Base address: 0x100"), "--base 256", "h276 u16"),
        (under("所有数值放大10倍"), "--formula x/10", "h20 u16 *0.1"),
        (under("All values are signed"), "--type i16", "h20 i16"),
        (under("Start address 20"), "", "h20 u16"),
        (under("M3-100 Modbus register list V0.1 (9600 8N1)"), "", "h20 u16"),
        (under("Slave address from 1 to 247"), "", "h20 u16"),
    ]);
    let blocks = under("Base 100") + "Base 200\nlevel,21,3";
    assert!(outcome(&blocks, "--base 100").contains("different base addresses"));
}

#[test]
fn a_sign_of_counting_from_one_is_a_doubt() {
    assert_all([
        ("name,Register No.,fc\nflow,20,3", "--addresses from-1", "h19 u16"),
        ("name,Register No.,fc\nflow,0,3", "", "h0 u16"),
        ("name,address,area\nflow,20,4区", "--addresses from-1", "h19 u16"),
        (
            "name,address,fc,type\nflow,1,4,f32\nlevel,3,4,f32",
            "--addresses from-1",
            "i0 f32; i2 f32",
        ),
    ]);
}
