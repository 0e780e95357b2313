const MAX_QUOTED_CHARS: usize = 40;

/// Text from the file, made short and harmless to a terminal.
pub fn quoted(text: &str) -> String {
    let mut shown: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    format!("{shown:?}")
}
