//! One connection: reads each request's frame within the limits, and writes its answer.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use crate::serve::api::{self, Refusal, Session};
use crate::serve::broker::Broker;
use crate::serve::options::Address;
use crate::util::text;

/// Four times the largest request that a producer sends by default.
const LARGEST_REQUEST: usize = 4 << 20;
/// How long a request may take to arrive once it has begun, and an answer may lie unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a connection is over.
pub enum Hangup {
    /// The client left, or was idle.
    Ended,
    /// For the log.
    Refused(String),
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => {
                Self::Refused("it stalled in the middle of a request or an answer".to_owned())
            }
            _ => Self::Ended,
        }
    }
}

impl From<Refusal> for Hangup {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

/// Answers requests in order until the connection is over.
pub fn converse(
    mut stream: &TcpStream,
    broker: &Broker,
    address: Address,
    peer: IpAddr,
) -> Result<(), Hangup> {
    let session = Session::new(broker, address, peer);
    let idle_timeout = broker.data.options.idle_timeout;
    let stall_timeout = STALL_TIMEOUT.min(idle_timeout);
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(stall_timeout))?;
    loop {
        stream.set_read_timeout(Some(idle_timeout))?;
        match stream.peek(&mut [0]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return Ok(()),
            Ok(_) => {}
        }
        let deadline = Instant::now() + stall_timeout;
        let request = read_frame(Until { stream, deadline })?;
        stream.write_all(&api::answer(&session, &request)?)?;
    }
}

/// The same for requests that lie one after another in memory. It panics at the server's own faults.
#[cfg(any(fuzzing, test))]
pub fn converse_in_memory(mut requests: &[u8], broker: &Broker) {
    let local = std::net::SocketAddr::from(([127, 0, 0, 1], 9092));
    let session = Session::new(broker, local.into(), local.ip());
    broker.groups.forget_all();
    while let Ok(request) = read_frame(&mut requests) {
        if let Err(fault @ Refusal::OwnFault(..)) = api::answer(&session, &request) {
            panic!("{fault}");
        }
    }
}

fn read_frame(mut from: impl Read) -> Result<Vec<u8>, Hangup> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let size = match (size, u32::from_be_bytes(size) as usize) {
        (_, size @ ..=LARGEST_REQUEST) => size,
        ([0x16, 3, ..], _) => {
            return Err(Hangup::Refused(
                "it speaks TLS; set security.protocol=PLAINTEXT".to_owned(),
            ));
        }
        _ => {
            let limit = text::size(LARGEST_REQUEST as u64);
            let why = format!("its request is larger than {limit}, or is not in Kafka's protocol");
            return Err(Hangup::Refused(why));
        }
    };
    // The buffer grows with the bytes that come, and not with the size that was claimed.
    let mut frame = Vec::new();
    match from.take(size as u64).read_to_end(&mut frame)? == size {
        true => Ok(frame),
        false => Err(Hangup::Ended),
    }
}

/// Reads under one deadline, which a client cannot stretch by sending a byte at a time.
struct Until<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.read(buffer)
    }
}
