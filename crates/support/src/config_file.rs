//! Reading a configuration file, and `${NAME}` in its strings.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use metergate_text::{Text, text};

pub fn read_bytes(path: &Path, max_mib: u64) -> io::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), max_mib << 20);
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(text!(
            "it is larger than {max_mib} MiB",
            "文件超过 {max_mib} MiB"
        )));
    }
    Ok(bytes)
}

/// What a syntax error at byte `at` should say of a character there that the eye cannot tell from
/// a right one, such as comes from a web page or a Chinese keyboard. Nothing else of the line is
/// shown, as it may hold a secret.
pub fn lookalike(text: &str, at: usize) -> Option<Text> {
    let (before, after) = text.split_at_checked(at)?;
    let is_word = |it: &char| !it.is_ascii_whitespace() && !"\"'#".contains(*it);
    let mut word =
        after.chars().take_while(is_word).chain(before.chars().rev().take_while(is_word));
    word.find_map(|found| {
        let code = u32::from(found);
        let plain = match found {
            '“' | '”' => '"',
            '‘' | '’' => '\'',
            '。' => '.',
            '【' => '[',
            '】' => ']',
            '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
            '！'..='～' => char::from_u32(code - u32::from('！') + u32::from('!'))?,
            _ if !found.is_ascii() && (found.is_whitespace() || found.escape_debug().len() > 1) => {
                return Some(text!(
                    "there is an invisible character, U+{code:04X}: type the line again",
                    "此处有不可见字符 U+{code:04X}，请重新输入此行"
                ));
            }
            _ => return None,
        };
        Some(text!(
            "there is {found} (U+{code:04X}) in place of {plain}",
            "此处的 {found}（U+{code:04X}）应为英文半角的 {plain}"
        ))
    })
}

/// Only the braced form is a variable, since passwords have `$` in them.
pub fn expand(
    mut rest: &str,
    value: impl Fn(&str) -> Result<String, Text>,
) -> Result<String, Text> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or_else(not_a_variable)?;
        expanded += &value(name)?;
        rest = after;
    }
    Ok(expanded + rest)
}

pub fn not_a_variable() -> Text {
    text!(
        "`${{` must begin a variable such as ${{NAME}}; write `$${{` for the text itself",
        "`${{` 须用于变量，如 ${{NAME}}；要表示这两个字符本身，请写 `$${{`"
    )
}
