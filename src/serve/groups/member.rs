//! What the two group protocols have in common.

use std::hash::{BuildHasher, RandomState};

use kafka_protocol::ResponseError;

/// The most that a member's subscription, or its assignment in a classic group, may take.
pub const MOST_MEMBER_BYTES: usize = 256 << 10;

pub type Outcome<T> = Result<T, ResponseError>;

/// The program behind a member.
pub struct Client {
    pub id: String,
    pub host: String,
    /// A static member's `group.instance.id`. It takes over from an earlier member with that id.
    pub instance_id: Option<String>,
}

impl Client {
    /// Random, so that a member from before a restart of the server is not taken for a new one.
    pub fn new_member_id(&self) -> String {
        format!("{}-{:016x}", self.id, RandomState::new().hash_one(()))
    }

    pub fn is_instance(&self, instance_id: Option<&str>) -> bool {
        instance_id.is_some() && self.instance_id.as_deref() == instance_id
    }
}

/// Who a request says it is from.
#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}
