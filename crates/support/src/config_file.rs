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
