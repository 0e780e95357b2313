use std::fmt;

use metergate_text::text;

/// The result code of one item. 0 is success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dar(pub u8);

impl Dar {
    pub const SUCCESS: Self = Self(0);
    pub const UNDEFINED: Self = Self(4);

    /// In a read, a random number may be all that it wants.
    pub fn is_about_security(self) -> bool {
        matches!(self.0, 15 | 20 | 22 | 23)
    }

    pub fn is_no_such_object(self) -> bool {
        matches!(self.0, 4..=6)
    }

    /// Whether a change that got this has certainly not been made. A timeout or a fault may come after it.
    pub fn rules_out_a_change(self) -> bool {
        matches!(self.0, 3..=8 | 31 | 32) || self.is_about_security()
    }
}

impl fmt::Display for Dar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.0 {
            0 => text!("success", "成功"),
            1 => text!("hardware fault", "硬件失效"),
            2 => text!("temporary fault", "暂时失效"),
            3 => text!("refused", "拒绝读写"),
            4..=6 => text!("no such object", "没有此对象"),
            7 => text!("wrong type", "类型不匹配"),
            8 => text!("out of range", "越界"),
            9..=11 | 14 => text!("the transfer in blocks has failed", "分帧传输失败"),
            _ if self.is_about_security() => text!(
                "it needs the utility's keys, which no gateway has",
                "需要电力公司的密钥，网关无法使用"
            ),
            31 => text!("the meter is suspended", "电表已挂起"),
            32 => text!("the time tag is not valid", "时间标签无效"),
            33 => text!("timeout", "请求超时"),
            _ => text!("another error", "其他错误"),
        };
        text!("DAR {code}, {meaning}", "DAR {code}，{meaning}", code = self.0).fmt(formatter)
    }
}
