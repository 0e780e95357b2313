//! Why a meter has said no.

use std::fmt;

use metergate_text::{Text, text};

const CAUSES: [Text; 7] = [
    Text::fixed("other error", "其他错误"),
    Text::fixed("no such data", "无请求数据"),
    Text::fixed("not authorised", "密码错或未授权"),
    Text::fixed("speed cannot be changed", "通信速率不能更改"),
    Text::fixed("too many year zones", "年时区数超限"),
    Text::fixed("too many periods", "日时段数超限"),
    Text::fixed("too many tariffs", "费率数超限"),
];
const RELAY_CAUSES: [Text; 9] = [
    Text::fixed("the meter is suspended", "电表挂起"),
    Text::fixed("bad MAC", "MAC 校验错"),
    Text::fixed("not authorised", "密码错或未授权"),
    Text::fixed("the authentication has expired", "身份认证已失效"),
    Text::fixed("its deadline has passed", "命令已过有效截止时间"),
    Text::fixed("keep-power is on", "电表处于保电状态"),
    Text::fixed("no timed trip under keep-power", "保电状态下不能定时跳闸"),
    Text::fixed("bad time for a timed trip", "定时跳闸时间无效"),
    Text::fixed("already tripped", "已处于跳闸状态"),
];

/// ERR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Byte(u8),
    /// Some meters refuse a relay command with two bytes.
    Word(u16),
}

impl Refusal {
    pub fn code(self) -> u16 {
        match self {
            Self::Byte(code) => code.into(),
            Self::Word(code) => code,
        }
    }

    pub fn is_no_such_data(self) -> bool {
        matches!(self, Self::Byte(code) if code & 0x02 != 0)
    }

    /// Some meters say this of every change that they refuse.
    pub fn is_not_authorised(self) -> bool {
        self.code() & 0x04 != 0
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let causes = if let Self::Byte(_) = self { CAUSES.to_vec() } else { RELAY_CAUSES.to_vec() };
        let set = causes.into_iter().enumerate().filter(|(bit, _)| self.code() >> bit & 1 == 1);
        let word = text!("ERR {code:02X}", "错误字 {code:02X}", code = self.code());
        set.fold(word, |text, (_, cause)| text!("{text}, {cause}", "{text}，{cause}"))
            .fmt(formatter)
    }
}
