//! Every message is written in both languages, at the place where it arises.

const MAX_QUOTED_CHARS: usize = 40;

#[derive(Clone, Copy)]
pub(crate) enum Language {
    English,
    Chinese,
}

macro_rules! say {
    ($language:expr, $english:literal, $chinese:literal) => {
        match $language {
            $crate::language::Language::English => format!($english),
            $crate::language::Language::Chinese => format!($chinese),
        }
    };
}

/// Text from the file, made short and harmless to a terminal.
pub(crate) fn quoted(text: &str) -> String {
    let mut shown: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    format!("{shown:?}")
}
