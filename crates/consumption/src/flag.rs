use metergate_text::{Text, text};
use serde::{Deserialize, Serialize};

/// Why a row may not be what it seems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    MeterChanged,
    RatioChanged,
    Rollover,
    Corrected,
    Assumed,
    Jump,
    MeterMismatch,
    RatioMismatch,
    AddressConflict,
    NotFrozen,
    ClockDoubtful,
    ReadLate,
    TariffsDiffer,
    MissingOpening,
    MissingClosing,
    MissingSwapReading,
    Decreased,
}

impl Flag {
    pub(crate) fn leaves_no_figure(self) -> bool {
        matches!(
            self,
            Self::MissingOpening
                | Self::MissingClosing
                | Self::MissingSwapReading
                | Self::Decreased
        )
    }

    pub(crate) fn words(self) -> Text {
        match self {
            Self::MeterChanged => text!("the meter was changed", "已换表"),
            Self::RatioChanged => text!("the ratio was changed", "倍率已变更"),
            Self::Rollover => text!("the register rolled over", "示数翻转"),
            Self::Corrected => text!("a reading was corrected", "示数经过更正"),
            Self::Assumed => text!("the meter and ratio are assumed", "表号和倍率为推定"),
            Self::Jump => text!("the register jumped", "示数突变"),
            Self::MeterMismatch => {
                text!("another meter answered than is configured", "表号与配置不符")
            }
            Self::RatioMismatch => {
                text!("the meter holds another ratio than is configured", "表内变比与配置不符")
            }
            Self::AddressConflict => text!("several devices used its address", "地址冲突"),
            Self::NotFrozen => {
                text!("a nearby reading stands in for a closing", "以邻近时刻的示数代替冻结值")
            }
            Self::ClockDoubtful => text!("a reading's time is doubtful", "抄表时间存疑"),
            Self::ReadLate => {
                text!("a closing was read far from its time", "冻结值的抄读时间偏差过大")
            }
            Self::TariffsDiffer => {
                text!("the tariffs do not add up to the total", "各费率之和与总量不符")
            }
            Self::MissingOpening => text!("no opening reading", "缺少起始示数"),
            Self::MissingClosing => text!("no closing reading", "缺少截止示数"),
            Self::MissingSwapReading => text!("no reading at the change", "缺少更换时的示数"),
            Self::Decreased => text!("the register fell", "示数下降"),
        }
    }
}
