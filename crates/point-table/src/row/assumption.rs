//! What is filled in where a row is silent.

use metergate_text::{Text, text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Assumption {
    FromZero,
    Holding,
    Heading,
    Unsigned16,
    HighByteFirst,
    Unscaled,
    ScaleFromUnit,
    ScaleFromRemark,
    StringBytes,
    StringRegisters,
    NotAUnit,
}

impl Assumption {
    pub(crate) fn describe(self) -> Text {
        match self {
            Self::FromZero => text!(
                "the register is taken as a decimal offset from 0; if the manual differs, give --addresses from-1 or --addresses hex",
                "地址按从 0 起算的十进制偏移处理；如与手册不符，请加 --addresses from-1（从 1 起算）或 --addresses hex（十六进制）"
            ),
            Self::Holding => text!(
                "no function is given, so it is 03; if the manual says 04, give --function 04",
                "未填写功能码，按 03 处理；如手册写的是 04，请加 --function 04"
            ),
            Self::Heading => {
                text!("the function is taken from the heading above", "功能码取自上方的小标题")
            }
            Self::ScaleFromRemark => {
                text!("the scale is taken from the name or the remark", "系数取自名称或备注")
            }
            Self::StringBytes => {
                text!("the string's length is taken to count bytes", "字符串长度按字节数处理")
            }
            Self::StringRegisters => text!(
                "the string's length is taken to count registers, as the next addresses show",
                "根据后续地址，字符串长度按寄存器数处理"
            ),
            Self::NotAUnit => text!(
                "the unit is a list of states, and is left out",
                "单位列是状态说明，未作为单位导入"
            ),
            Self::Unsigned16 => text!(
                "no type is given, so it is u16; compare with the manual",
                "未填写数据类型，按 u16 处理；请与手册核对"
            ),
            Self::HighByteFirst => text!(
                "no byte order is given, so it is ABCD; compare a value with the device's display",
                "未填写字节序，按 ABCD 处理；请与设备显示的数值核对"
            ),
            Self::Unscaled => text!(
                "no scale is given, so it is 1; compare with the manual",
                "未填写系数，按 1 处理；请与手册核对"
            ),
            Self::ScaleFromUnit => {
                text!("the number in the unit is taken as the scale", "单位中的数字已作为系数")
            }
        }
    }
}
