//! ACLs, client quotas and SCRAM users.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::payload::internal::Struct;

const RESOURCE_TYPES: &[&str] = &[
    "TOPIC",
    "GROUP",
    "CLUSTER",
    "TRANSACTIONAL_ID",
    "DELEGATION_TOKEN",
    "USER",
];
const OPERATIONS: &[&str] = &[
    "ALL",
    "READ",
    "WRITE",
    "CREATE",
    "DELETE",
    "ALTER",
    "DESCRIBE",
    "CLUSTER_ACTION",
    "DESCRIBE_CONFIGS",
    "ALTER_CONFIGS",
    "IDEMPOTENT_WRITE",
    "CREATE_TOKENS",
    "DESCRIBE_TOKENS",
    "TWO_PHASE_COMMIT",
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Acl {
    pub resource_type: &'static str,
    pub resource_name: String,
    pub pattern_type: &'static str,
    pub principal: String,
    pub host: String,
    pub operation: &'static str,
    pub permission: &'static str,
}

impl Acl {
    pub(super) fn covers_topic(&self, topic: &str) -> bool {
        self.resource_type == "TOPIC"
            && match self.pattern_type {
                "PREFIXED" => topic.starts_with(&self.resource_name),
                _ => self.resource_name == topic || self.resource_name == "*",
            }
    }

    pub(super) fn read(data: &Struct) -> Option<Self> {
        Some(Self {
            resource_type: enum_name(data, "resourceType", 2, RESOURCE_TYPES),
            resource_name: data.string("resourceName")?,
            pattern_type: enum_name(data, "patternType", 3, &["LITERAL", "PREFIXED"]),
            principal: data.string("principal")?,
            host: data.string("host")?,
            operation: enum_name(data, "operation", 2, OPERATIONS),
            permission: enum_name(data, "permissionType", 2, &["DENY", "ALLOW"]),
        })
    }
}

/// Whom a quota applies to: a name for `user`, `client-id` or `ip`, with `None` for the default.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct QuotaEntity(pub BTreeMap<String, Option<String>>);

/// Such as `user=billing,client-id=(default)`.
impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter();
        let parts =
            parts.map(|(kind, name)| format!("{kind}={}", name.as_deref().unwrap_or("(default)")));
        f.write_str(&Vec::from_iter(parts).join(","))
    }
}

impl QuotaEntity {
    pub(super) fn read(data: &Struct) -> Option<Self> {
        let part = |part: &Struct| Some((part.string("entityType")?, part.string("entityName")));
        let parts: Option<_> = data.structs("entity").map(part).collect();
        parts.map(Self)
    }
}

/// A user who has a SCRAM credential. The credential itself is not kept.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ScramUser {
    pub name: String,
    pub mechanism: &'static str,
}

impl ScramUser {
    pub(super) fn read(data: &Struct) -> Option<Self> {
        Some(Self {
            name: data.string("name")?,
            mechanism: enum_name(data, "mechanism", 1, &["SCRAM-SHA-256", "SCRAM-SHA-512"]),
        })
    }
}

/// Kafka's name for the numeric code in `field`. `names[0]` is the name of the code `first`.
pub(super) fn enum_name(
    data: &Struct,
    field: &str,
    first: usize,
    names: &[&'static str],
) -> &'static str {
    let name = |code: usize| names.get(code.checked_sub(first)?);
    data.int(field).and_then(name).unwrap_or(&"UNKNOWN")
}
