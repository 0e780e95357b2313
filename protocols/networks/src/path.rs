//! The path of a field in a message, such as `data.phases.0` or `values[id=flow].v`.

use crate::json::Json;

/// Stands for entries that differ and that a path cannot tell apart. It is not null, nor a value.
static UNCLEAR: Json = Json::Array(Vec::new());

impl Json {
    /// A member's own name comes first, since it may hold dots or brackets.
    pub(crate) fn at(&self, path: &str) -> &Self {
        let plain = self[path].or(path.split('.').fold(self, Self::step));
        if plain.is_null() { self.selected(path).unwrap_or(plain) } else { plain }
    }

    fn step(&self, step: &str) -> &Self {
        match (self, step.parse::<usize>()) {
            (Self::Array(items), Ok(index)) => items.get(index).unwrap_or(&Self::Null),
            _ => &self[step],
        }
    }

    fn selected(&self, path: &str) -> Option<&Self> {
        let (list, mut rest) = path.split_at(path.find('[')?);
        let list = if list.is_empty() { self } else { self.at(list) };
        let mut entries = Vec::from_iter(list.items());
        while let Some(opened) = rest.strip_prefix('[') {
            let (condition, after) = opened.split_once(']')?;
            match condition.split_once('=') {
                Some((name, wanted)) => entries.retain(|it| it.at(name.trim()).is(wanted.trim())),
                None => entries = vec![entries.get(condition.parse::<usize>().ok()?)?],
            }
            rest = after;
        }
        let rest = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
        let mut found = entries.into_iter().map(|entry| rest.map_or(entry, |rest| entry.at(rest)));
        let first = found.next()?;
        Some(if found.all(|other| other == first) { first } else { &UNCLEAR })
    }

    fn is(&self, wanted: &str) -> bool {
        let wanted = wanted.trim_matches(['"', '\'']);
        match self {
            Self::Text(text) | Self::Number(text) => text == wanted,
            Self::Bool(state) => wanted.parse() == Ok(*state),
            _ => false,
        }
    }
}
