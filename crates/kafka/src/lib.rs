//! What the agent's and the hub's Kafka clients share.

mod admin;
mod cursors;
mod events;
mod fetch;
mod position;
mod reader;
mod request;
mod settings;
mod topic_ids;

pub use admin::{Description, Descriptions, Right, TopicError, describe, newest_timestamp, ping};
pub use cursors::Cursors;
pub use events::{ClientError, Events};
pub use position::{Mark, Position};
pub use reader::PartitionReader;
pub use settings::{MAX_TOPIC_BYTES, Settings, is_topic_name};
pub use topic_ids::TopicIds;
