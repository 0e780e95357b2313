//! Well-formed documents from random bytes, which alone would seldom get past a parser's syntax.

const MAX_DEPTH: usize = 5;

pub struct Grammar {
    /// Both of these are lists, with white space between the entries.
    pub names: &'static str,
    pub scalars: &'static str,
    /// Between a name and its value: `:` for JSON, `=` for TOML.
    pub separator: char,
}

pub fn pick<'a>(list: &'a str, bytes: &mut impl Iterator<Item = u8>) -> &'a str {
    list.split_whitespace().cycle().nth(bytes.next().unwrap_or(0).into()).unwrap()
}

impl Grammar {
    /// Those of an object, without the braces.
    pub fn members(&self, bytes: &mut impl Iterator<Item = u8>, depth: usize) -> String {
        let count = bytes.next().unwrap_or(0) % 8;
        let member = |_| {
            let name = pick(self.names, bytes);
            format!("\"{name}\"{}{}", self.separator, self.value(bytes, depth + 1))
        };
        (0..count).map(member).collect::<Vec<_>>().join(",")
    }

    fn value(&self, bytes: &mut impl Iterator<Item = u8>, depth: usize) -> String {
        match bytes.next().filter(|_| depth < MAX_DEPTH).unwrap_or(0) % 8 {
            4 => bytes.next().unwrap_or(0).to_string(),
            5 => format!("[{}]", self.value(bytes, depth + 1)),
            6 => format!("[{},{}]", self.value(bytes, depth + 1), self.value(bytes, depth + 1)),
            7 => format!("{{{}}}", self.members(bytes, depth)),
            _ => pick(self.scalars, bytes).to_owned(),
        }
    }
}
