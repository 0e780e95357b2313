//! Rollouts of signed bundles, and the healing of holes in what gateways have sent.

mod changes;
mod driving;
mod healing;
mod member;
mod rollout;
mod rollouts;
mod upload;

pub(crate) use self::healing::heal;
pub(crate) use self::rollout::Order;
pub(crate) use self::rollouts::{Rollouts, unwritable};
pub(crate) use self::upload::Plan;
