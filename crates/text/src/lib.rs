//! Whatever a person reads is written in both languages, at the place where it arises.
//! Logs, records and the codes in JSON are always English.

mod language;
mod outside;
mod placeholders;
mod text;

pub use self::language::Language;

#[doc(hidden)]
pub use self::placeholders::check_translation;
pub use self::text::{Form, Text, keeping_chinese};

/// A [`Text`], from two format strings. A `Text` among the arguments, or an error that shows one,
/// takes the language of the sentence around it.
///
/// ```
/// # use metergate_text::{Language, text};
/// let cause = text!("no reply", "无应答");
/// let fault = text!("unit {unit}: {cause}", "从站 {unit}：{cause}", unit = 7);
/// assert_eq!(fault.get(Language::Chinese), "从站 7：无应答");
/// assert_eq!(fault.to_string(), "unit 7: no reply");
/// ```
///
/// It does not compile without the Chinese, with English in its place, or if one leaves a value out.
///
/// ```compile_fail
/// metergate_text::text!("no reply");
/// ```
/// ```compile_fail,E0080
/// metergate_text::text!("no reply", "no reply");
/// ```
/// ```compile_fail,E0080
/// metergate_text::text!("no reply from {unit}", "无应答", unit = 7);
/// ```
#[macro_export]
macro_rules! text {
    ($english:literal, $chinese:literal $(, $name:ident = $value:expr)* $(,)?) => {{
        const _: () = $crate::check_translation($english, $chinese);
        match ($(&$value,)*) {
            ($($name,)*) => $crate::Text::format(format_args!($english), format_args!($chinese)),
        }
    }};
}

/// A [`text!`] as a `String`, where the reader's language is already known.
#[macro_export]
macro_rules! say {
    ($language:expr, $($text:tt)*) => {
        $crate::text!($($text)*).into_string($language)
    };
}
