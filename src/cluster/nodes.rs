//! Brokers and controllers, as they registered.

use std::collections::BTreeMap;

use serde::Serialize;

use super::access::enum_name;
use crate::payload::internal::Struct;

const SECURITY_PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[derive(Debug, Serialize)]
pub struct Node {
    pub id: i32,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    /// Stopped, or cut off from the controller.
    pub fenced: bool,
    pub in_controlled_shutdown: bool,
    /// New each time the process starts.
    #[serde(skip)]
    pub(super) incarnation_id: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
    pub security_protocol: &'static str,
}

impl Node {
    pub(super) fn register(nodes: &mut BTreeMap<i32, Self>, id: i32, data: &Struct) {
        let endpoints = data.structs("endPoints").filter_map(Endpoint::read);
        let node = Self {
            id,
            endpoints: endpoints.collect(),
            rack: data.string("rack"),
            fenced: data.bool("fenced").unwrap_or(false),
            in_controlled_shutdown: data.bool("inControlledShutdown").unwrap_or(false),
            incarnation_id: data.uuid("incarnationId"),
        };
        nodes.insert(id, node);
    }

    /// Applies a `BrokerRegistrationChangeRecord`: 1 sets a flag, -1 clears it and 0 keeps it.
    pub(super) fn change(&mut self, data: &Struct) {
        match data.int("fenced") {
            Some(1_i8) => self.fenced = true,
            Some(-1) => self.fenced = false,
            _ => {}
        }
        self.in_controlled_shutdown |= data.int("inControlledShutdown") == Some(1_i8);
    }
}

impl Endpoint {
    fn read(data: &Struct) -> Option<Self> {
        Some(Self {
            listener: data.string("name")?,
            host: data.string("host")?,
            port: data.int("port")?,
            security_protocol: enum_name(data, "securityProtocol", 0, SECURITY_PROTOCOLS),
        })
    }
}
