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
        ("register", "100", "holding", "holding:0x0064"),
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
        ("0014", "03", ["--addresses hex", "--addresses wire"]),
        ("200A", "03", ["--addresses hex", "(hex)"]),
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
        ("multiplier,unit", "40001,10,0.1V", "factor of its own"),
        ("scale,倍率", "40001,0.1,40", "same as column C"),
        ("gain", "40001,10", "divide"),
        ("scale", "40001,10", "--factor divide"),
        ("scale", "40001,-2", "exponent=scale"),
        ("decimals", "40001,2", "decimals=decimals"),
        ("unit", "40001,V*10", "--factor divide"),
        ("unit", "40001,-0.1A", "factor of its own"),
        ("note", "40001,value / 10", "seems to give a factor"),
        ("note", "40001,offset -40", "or an offset"),
        ("formula", "40001,x*x", "not a formula"),
        ("formula", "40001,x/3", "not a formula"),
        ("formula", "40001,x>5?0:x", "not a formula"),
        ("formula", "40001,x*10^sf", "no single good row"),
        ("formula", "40001,mod10k(True)", "does not apply"),
        ("factor,formula", "40001,0.1,x*0.1", "scales too"),
        ("type", "40001,floatle", "--type floatle=f32_CDAB"),
        ("type,order", "40001,floatsw,ABCD", "differs"),
        ("type,len", "40001,u32,1", "not the length"),
        ("words", "40001,2", "not the length"),
        ("negate value", "40001,1", "not understood"),
        ("raw high", "40001,4095", "not understood"),
        ("b", "40001,-40", "--column offset=b"),
        ("format", "40001,XXX.X", "not a known type"),
        ("type,format", "40001,u16,FIX2", "--column decimals=format"),
        ("factor", "40001,256", "--factor divide"),
        ("scale,range", "40001,0.1,0 to 655350", "--factor divide"),
        ("unit", "40001,2", "is a number"),
        ("note", "40001,有符号数", "give a type"),
        ("type,note", "40001,u32,little endian", "--order"),
        ("k", "40001,0.01", "--column scale=k"),
        ("coding", "40001,int32", "--column type=coding"),
        ("layout", "40001,CDAB", "--column order=layout"),
        ("type,data format", "40001,float,int16", "--column type="),
        ("offset", "40001,-40", "value offset"),
    ] {
        assert_refused(format!("name,register,{titles}\np,{cells}\n"), &[advice]);
    }
}

#[test]
fn what_has_one_reading_needs_no_option() {
    for (titles, cells, expected) in [
        ("type", "floatbe", "\"f32\""),
        ("type", "uint32sw", "\"u32\", order = \"CDAB\""),
        ("type", "FLOAT32 (CD AB)", "\"f32\", order = \"CDAB\""),
        ("type", "long_DCBA", "\"i32\", order = \"DCBA\""),
        ("type", "32-bit Unsigned Integer", "\"u32\""),
        ("type", "IEEE 754 floating point", "\"f32\""),
        ("type,byte order,word order", "f32,big,little", "order = \"CDAB\""),
        ("resolution,unit", "0.1 V,V", "scale = 0.1, unit = \"V\""),
        ("type", ">H", "\"u16\""),
        ("type", "<l", "\"i32\", order = \"DCBA\""),
        ("type,word swap", "u32,yes", "order = \"CDAB\""),
        ("type,bytes", "uint,4", "\"u32\""),
        ("type,寄存器个数", "ASCII,4", "length = 8"),
        ("type,bit", "u16,7-4", "bits = \"4-7\""),
        ("数据类型（必填）", "short", "\"i16\""),
        ("PLC Data Type", "dint", "\"i32\""),
        ("scale (divisor)", "10", "scale = 0.1"),
        ("multiplier", "10", "scale = 10"),
        ("Value Scale", "0.01", "scale = 0.01"),
        ("gain", "1", "\"u16\""),
        ("exponent", "-3", "scale = 0.001"),
        ("乘系数,加系数", "0.1,-40", "scale = 0.1, offset = -40"),
        ("unit", "V/10", "scale = 0.1, unit = \"V\""),
        ("unit", "10^-2 kWh", "scale = 0.01, unit = \"kWh\""),
        ("unit", "1/100 A", "scale = 0.01, unit = \"A\""),
        ("unit", "Hz (×0.01)", "scale = 0.01, unit = \"Hz\""),
        ("unit", "0.001", "scale = 0.001"),
        ("unit", "1/min", "\"u16\", unit = \"1/min\""),
        ("unit", "m3", "\"u16\", unit = \"m3\""),
        ("remark", "Line voltage x0.1", "scale = 0.1"),
        ("remark,unit", "max 10 at 0x10,V", "\"u16\", unit"),
        ("formula", "(raw - 400) / 10", "scale = 0.1, offset = -40"),
        ("formula", "-x * 10^-2 + 1", "scale = -0.01, offset = 1"),
        ("transform", "scale(0.001)", "scale = 0.001"),
        ("type,transform", "u32,mod10k(True)", "\"mod10k32\", order = \"CDAB\""),
    ] {
        assert_read(&format!("name,register,{titles}\np,40001,{cells}\n"), expected);
    }
}
