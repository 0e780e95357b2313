use super::{assert_read, assert_refused};

fn with_register(title: &str, register: &str, function: &str) -> String {
    format!("name,{title},function,type\np,{register},{function},f32\n")
}

#[test]
fn registers_resolve_to_wire_offsets() {
    for (title, register, function, expected) in [
        ("register", "40001", "", "holding:0x0000"),
        ("register", "30011", "", "input:0x000A"),
        ("register", "400101", "03/06/16", "holding:0x0064"),
        ("register", "30011", "03H 04H", "input:0x000A"),
        ("register", "４０００２", "", "holding:0x0001"),
        ("register", "\"40,002\"", "", "holding:0x0001"),
        ("register", "40002.0", "3.0", "holding:0x0001"),
        ("register", "40003-40004", "", "holding:0x0002"),
        ("register", "2006H", "03", "holding:0x2006"),
        ("register", "2006H", "", "holding:0x2006"),
        ("register", "0x2006", "0x04", "input:0x2006"),
        ("register", "100", "FC4", "input:0x0064"),
        ("register", "100", "4x", "holding:0x0064"),
        ("register", "16414", "3", "holding:0x401E"),
        ("Address (hex)", "2006", "3", "holding:0x2006"),
        ("十六进制地址", "200A", "3", "holding:0x200A"),
        ("寄存器地址(十进制)", "0010", "3", "holding:0x000A"),
        ("register (from 1)", "100", "3", "holding:0x0063"),
        ("寄存器地址(从1起)", "100", "3", "holding:0x0063"),
    ] {
        assert_read(&with_register(title, register, function), expected);
    }
}

#[test]
fn a_register_with_two_readings_gives_both() {
    for (register, function, readings) in [
        ("40000", "", ["holding:0 ", "holding:40000"]),
        ("40000", "03", ["holding:0 ", "holding:40000"]),
        ("100", "", ["holding:100 or input:100", "holding:99"]),
        ("30011", "03", ["input:0x000A", "holding:30011"]),
        ("0014", "03", ["(hex)", "(decimal)"]),
        ("200A", "03", ["(hex)", "(decimal)"]),
    ] {
        assert_refused(with_register("register", register, function), &readings);
    }
    assert_refused("name,register,fc\na,40001,3\nb,1,1\n", &["00001", "coil:1"]);
}

#[test]
fn scales_are_exact() {
    for (scale, expected) in [
        ("0,10", "0.1"),
        (".5", "0.5"),
        ("×0.01", "0.01"),
        ("1/8", "0.125"),
        ("÷100", "0.01"),
        ("1E-03", "0.001"),
        ("2,125", "2.125"),
        ("-1000", "-1000"),
    ] {
        let file = format!("name;register;scale;unit\np;40001;{scale};V\n");
        assert_read(&file, &format!("scale = {expected},"));
    }
    assert_read("name,register,unit\np,40001,0.01kWh\n", "scale = 0.01, unit = \"kWh\"");
    assert_read("name,register,value offset\np,40001,-40\n", "offset = -40");
}

#[test]
fn types_follow_the_table() {
    for (row, expected) in [
        ("40001,FLOAT32,", "\"f32\""),
        ("40001,Unsigned Long,", "\"u32\""),
        ("40001,16位有符号整型,", "\"i16\""),
        ("40001,String(16),", "\"string\", length = 16"),
        ("40001,bool,3", "\"bit\", bit = 3"),
        ("00001,bit,", "\"bool\""),
        ("10001,,", "\"bool\""),
    ] {
        assert_read(&format!("name,register,type,bit\np,{row}\n"), expected);
    }
}

#[test]
fn what_could_give_a_wrong_value_is_refused() {
    for (titles, cells, advice) in [
        ("type", "40001,int", "i16 or u16"),
        ("type", "40001,string", "string(16)"),
        ("type", "40001,bit", "which bit"),
        ("type", "00001,f32", "write bool"),
        ("type", "465536,f32", "no room"),
        ("type", "40001-40002,u16", "range"),
        ("type,bit", "40001,u16,3", "type bit"),
        ("type,scale", "40001,bool,0.1", "does not apply"),
        ("type,order", "40001,string4,CDAB", "does not apply"),
        ("order", "40001,little endian", "CDAB"),
        ("function", "40001,06", "function that reads"),
        ("register type", "40001,3", "holding, input"),
        ("scale", "40001,0", "every value 0"),
        ("scale", "40001,1/3", "plain number"),
        ("scale", "40001,1e18", "plain number"),
        ("scale", "40001,0.1*PT", "plain number"),
        ("scale", "40001,\"1,000\"", "1000 or 1.0000"),
        ("scale", "40001,#REF!", "an error"),
        ("scale,unit", "40001,1,5,V", "more cells"),
        ("scale,unit", "40001,1,5,", "more cells"),
        ("scale,unit", "40001,10,0.1V", "factor of its own"),
        ("scale,倍率", "40001,0.1,40", "same as column C"),
        ("gain", "40001,10", "divide"),
        ("scale (divisor)", "40001,10", "divide"),
        ("offset", "40001,-40", "value offset"),
    ] {
        assert_refused(format!("name,register,{titles}\np,{cells}\n"), &[advice]);
    }
}
