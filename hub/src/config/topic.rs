//! A topic's name, which may stand for one topic to each gateway.

use std::fmt;
use std::str::FromStr;

use metergate_text::{Text, text};
use serde::{Deserialize, Deserializer};

use super::Parsed;

const GATEWAY: &str = "{gatewayId}";

#[derive(Clone)]
pub(crate) struct Topic(String);

impl Topic {
    pub(crate) fn named(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub(crate) fn is_pattern(&self) -> bool {
        self.0.contains(GATEWAY)
    }

    pub(crate) fn of(&self, gateway: &str) -> String {
        self.0.replace(GATEWAY, gateway)
    }

    pub(crate) fn covers(&self, name: &str) -> bool {
        match self.0.split_once(GATEWAY) {
            Some((before, after)) => {
                let gateway = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
                gateway.is_some_and(|gateway| !gateway.is_empty())
            }
            None => self.0 == name,
        }
    }

    /// librdkafka takes a name that begins with `^` for a regular expression.
    pub(crate) fn subscription(&self) -> String {
        match self.is_pattern() {
            true => format!("^{}$", self.0.replace('.', "\\.").replace(GATEWAY, ".+")),
            false => self.0.clone(),
        }
    }
}

impl FromStr for Topic {
    type Err = Text;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        metergate_kafka::is_topic_name(&name.replacen(GATEWAY, "", 1)).then(|| Self::named(name)).ok_or(
            text!("a topic's name has 1 to 249 letters, digits, `.`, `_` or `-`, and {{gatewayId}} once at most", "主题名须为 1 到 249 个字母、数字、`.`、`_` 或 `-`，其中 {{gatewayId}} 最多出现一次"),
        )
    }
}

impl<'de> Deserialize<'de> for Topic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parsed::deserialize(deserializer).map(|Parsed(topic)| topic)
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
