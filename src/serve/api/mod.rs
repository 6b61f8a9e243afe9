//! Turns a request into its answer. `table` lists the requests, and the other files answer them.

mod cluster;
mod commits;
mod configs;
mod fetch;
mod group_listing;
mod membership;
mod offsets;
mod shape;
mod table;
#[cfg(test)]
mod tests;
mod writes;

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::hash::Hash;
use std::net::IpAddr;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::broker::{Broker, FetchShare};
use super::buffer::Buffer;
use super::options::Address;
use crate::util::Cursor;
use shape::Misshapen;
use table::APIS;

/// What lasts from one request of a connection to the next.
pub struct Session<'a> {
    broker: &'a Broker,
    /// Where this client is to find the broker.
    address: Address,
    peer: IpAddr,
    fetch_share: OnceCell<FetchShare<'a>>,
}

impl<'a> Session<'a> {
    pub fn new(broker: &'a Broker, address: Address, peer: IpAddr) -> Self {
        let fetch_share = OnceCell::new();
        Self {
            broker,
            address,
            peer,
            fetch_share,
        }
    }

    fn fetch_bytes(&self) -> usize {
        self.fetch_share
            .get_or_init(|| self.broker.add_consumer())
            .bytes()
    }
}

/// Why a request gets no answer, and its connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("its request has no header")]
    NoHeader,
    #[error("it began SASL authentication; set security.protocol=PLAINTEXT")]
    Sasl,
    #[error("it sent request {key} in version {version}, which is not served")]
    Unsupported { key: i16, version: i16 },
    #[error("its {0:?} request is malformed: {1}")]
    Misshapen(ApiKey, Misshapen),
    #[error("its {0:?} request is malformed: {1}")]
    Undecodable(ApiKey, anyhow::Error),
    /// Closing is the only way to tell such a producer, as with a real broker.
    #[error("it wrote records with acks=0, and this server is read-only")]
    UnacknowledgedWrite,
    #[error("the answer to its {0:?} request cannot be encoded: {1}")]
    OwnFault(ApiKey, anyhow::Error),
}

/// One request.
pub struct Call<'a> {
    broker: &'a Broker,
    address: &'a Address,
    peer: IpAddr,
    /// The most that an answer to a fetch may hold.
    fetch_bytes: usize,
    key: ApiKey,
    version: i16,
    correlation_id: i32,
    client_id: &'a [u8],
    body: Bytes,
    /// Set where the client waits for no answer.
    is_one_way: Cell<bool>,
}

/// Takes a request without its size, and gives the answer with its size.
pub fn answer(session: &Session<'_>, request: &[u8]) -> Result<Buffer, Refusal> {
    let mut at = Cursor::new(request);
    let (key, version, correlation_id, client_id) =
        read_header(&mut at).ok_or(Refusal::NoHeader)?;
    let api = match APIS.iter().find(|api| api.key as i16 == key) {
        Some(api) if api.versions.contains(&version) || api.key == ApiKey::ApiVersions => api,
        _ if key == ApiKey::SaslHandshake as i16 => return Err(Refusal::Sasl),
        _ => return Err(Refusal::Unsupported { key, version }),
    };
    let mut call = Call {
        broker: session.broker,
        address: &session.address,
        peer: session.peer,
        fetch_bytes: if api.key == ApiKey::Fetch {
            session.fetch_bytes()
        } else {
            0
        },
        key: api.key,
        version,
        correlation_id,
        client_id,
        body: Bytes::new(),
        is_one_way: Cell::new(false),
    };
    if !api.versions.contains(&version) {
        // A newer client learns which versions there are from an error in the oldest one.
        call.version = 0;
        let error = ResponseError::UnsupportedVersion.code();
        return call.encode(&cluster::versions().with_error_code(error));
    }
    let is_flexible = api.key.request_header_version(version) >= 2;
    let body = shape::checked_copy(at, api.shape, version, is_flexible);
    call.body = body.map_err(|why| Refusal::Misshapen(api.key, why))?.into();
    let frame = (api.answer)(&call)?;
    match call.is_one_way.get() {
        true => Err(Refusal::UnacknowledgedWrite),
        false => Ok(frame),
    }
}

/// The API key, the version, the correlation id and the client id.
fn read_header<'a>(at: &mut Cursor<'a>) -> Option<(i16, i16, i32, &'a [u8])> {
    let (key, version, correlation_id, length) = (at.i16()?, at.i16()?, at.i32()?, at.i16()?);
    Some((
        key,
        version,
        correlation_id,
        at.nullable(length.into())?.unwrap_or_default(),
    ))
}

impl Call<'_> {
    fn decode<R: Decodable>(&self) -> Result<R, Refusal> {
        let mut body = self.body.clone();
        let request = R::decode(&mut body, self.version);
        debug_assert!(
            request.is_err() || body.is_empty(),
            "the shape of {:?} is wrong",
            self.key
        );
        request.map_err(|error| Refusal::Undecodable(self.key, error))
    }

    fn encode(&self, response: &impl Encodable) -> Result<Buffer, Refusal> {
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        let header_version = self.key.response_header_version(self.version);
        let encode = || {
            let size =
                header.compute_size(header_version)? + response.compute_size(self.version)?;
            let mut frame = Buffer::reused();
            frame.reserve_exact(size_of::<i32>() + size);
            frame.extend(i32::try_from(size)?.to_be_bytes());
            header.encode(&mut *frame, header_version)?;
            response.encode(&mut *frame, self.version)?;
            Ok(frame)
        };
        encode().map_err(|error| Refusal::OwnFault(self.key, error))
    }
}

/// A copy of `text` in one of the protocol's string types.
fn string<S: From<StrBytes>>(text: &str) -> S {
    StrBytes::from_string(text.to_owned()).into()
}

/// The error code of an outcome.
fn code<T>(outcome: &Result<T, ResponseError>) -> i16 {
    outcome.as_ref().err().map_or(0, ResponseError::code)
}

/// Drops repeats, with which a small request could ask for a huge answer.
fn distinct<T, K: Eq + Hash>(items: Vec<T>, key: impl Fn(&T) -> K) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |item| seen.insert(key(item)))
}
