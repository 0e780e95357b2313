//! The language of text for operators. Logs and JSON codes are always English.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Language {
    #[default]
    English,
    Chinese,
}

impl Language {
    pub(crate) fn list(self, parts: &[String]) -> String {
        parts.join(self.pick(", ", "，"))
    }

    pub(crate) fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }
}
