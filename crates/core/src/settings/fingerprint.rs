//! Tells which parts of the configuration a reload has changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::document::Content;
use super::field::Field;

/// Of a table as it resolves: with its variables, and the files that it names. It is only
/// compared within one process.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(field: Field<'_>) -> Self {
        let own = Self::default().and(field.name().ok());
        match &field.node.content {
            Content::Table(entries) => {
                let mut fields: Vec<_> =
                    entries.iter().map(|(key, node)| field.document.field(key, node)).collect();
                fields.sort_by_key(|field| field.key);
                own.and(Vec::from_iter(fields.into_iter().map(Self::of)))
            }
            Content::List(items) => {
                own.and(Vec::from_iter(items.iter().map(|node| Self::of(Field { node, ..field }))))
            }
            Content::Text(_) | Content::Literal(_) => {
                let contents = field.path().ok().and_then(|path| match field.key {
                    // librdkafka reads these from the disk, so they are kept out of the snapshot.
                    key if key.ends_with("location") && path.is_file() => {
                        super::document::read_bytes(&path).ok()
                    }
                    key if key.ends_with("profile") || key.ends_with("_file") => {
                        field.document.files.text(&path).ok().map(String::into_bytes)
                    }
                    _ => None,
                });
                own.and((field.text().ok(), contents))
            }
        }
    }

    pub fn and(self, more: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        (self, more).hash(&mut hasher);
        Self(hasher.finish())
    }
}
