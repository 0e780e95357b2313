//! Which of a record's ratios apply to a point.

use metergate_telemetry::Number;
use metergate_telemetry::points::{Ratio, covering, meaning};
use metergate_telemetry::units::is_electrical;

/// What turns the meter's own value into that on the primary side. `None` if there are transformers
/// and the point's name does not say which of them apply.
pub(super) fn ratio_of(
    point: &str,
    unit: Option<&str>,
    [ct, pt]: [Option<Number>; 2],
) -> Option<Number> {
    let one = Number::integer(1);
    let [ct, pt] = [ct, pt].map(|it| it.map_or(one, Number::plain));
    match covering(point).find_map(meaning).map(|it| it.0.ratio) {
        Some(Ratio::None) => Some(one),
        Some(Ratio::Current) => Some(ct),
        Some(Ratio::Voltage) => Some(pt),
        Some(Ratio::Both) => ct.checked_mul(pt).map(Number::plain),
        None => ([ct, pt] == [one; 2] || !unit.is_some_and(is_electrical)).then_some(one),
    }
}
