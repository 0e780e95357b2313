//! Notices a topic that was deleted and made again.
//!
//! librdkafka keeps the old topic's leader epochs, takes the new one's for stale, and stalls without
//! a word. Only a new client helps.

use std::collections::HashMap;

use crate::Description;

#[derive(Default)]
pub struct TopicIds(HashMap<String, [i64; 2]>);

impl TopicIds {
    /// Whether the topic had another id when it was last described.
    pub fn is_remade(&mut self, topic: &str, description: &Description) -> bool {
        let before = self.0.insert(topic.to_owned(), description.id);
        let is_remade = before.is_some_and(|id| id != description.id);
        if is_remade {
            tracing::warn!("the topic {topic} was deleted and made again");
        }
        is_remade
    }
}
