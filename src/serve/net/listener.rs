//! Takes connections, and gives each a thread.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::connection::{self, Hangup};
use super::peer;
use crate::serve::broker::Broker;
use crate::serve::options::Address;

/// Under `--follow`, how long a file that the broker has deleted may keep its disk space.
const MAP_LIFETIME: Duration = Duration::from_millis(500);
/// The pause after a failure to accept, which would otherwise repeat at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Who is answered, and how they are told to find the server.
pub struct Access {
    pub allow_other: bool,
    /// Without it, each client is told the address that it has reached.
    pub advertise: Option<Address>,
    pub max_connections: usize,
}

pub struct Listener {
    socket: TcpListener,
    /// Each connection holds a clone, so the count of clones is the count of connections.
    access: Arc<Access>,
}

impl Listener {
    pub fn bind(address: SocketAddr, access: Access) -> io::Result<Self> {
        // Each connection takes a descriptor. If the limit cannot be raised, `accept` says so.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
        let socket = TcpListener::bind(address)?;
        let access = Arc::new(access);
        Ok(Self { socket, access })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves in the background until the process ends.
    pub fn spawn(self, broker: Arc<Broker>) -> io::Result<()> {
        if broker.data.catalog.follows {
            let broker = Arc::clone(&broker);
            thread::Builder::new().spawn(move || {
                loop {
                    thread::sleep(MAP_LIFETIME);
                    broker.data.catalog.release_files();
                }
            })?;
        }
        thread::Builder::new().spawn(move || {
            for stream in self.socket.incoming() {
                if let Err(error) = stream.and_then(|stream| self.admit(stream, &broker)) {
                    broker
                        .data
                        .notices
                        .warn(format!("cannot take a connection: {error}"));
                    thread::sleep(ACCEPT_BACKOFF);
                }
            }
        })?;
        Ok(())
    }

    fn admit(&self, stream: TcpStream, broker: &Arc<Broker>) -> io::Result<()> {
        let most = self.access.max_connections;
        if Arc::strong_count(&self.access) > most {
            let line = format!(
                "refused a connection: {most} are open, and --max-connections allows no more"
            );
            broker.data.notices.warn(line);
            return Ok(());
        }
        let (access, broker) = (Arc::clone(&self.access), Arc::clone(broker));
        let serve = move || {
            // A client that has already left has no address, and needs no word.
            let Ok(peer) = stream.peer_addr() else { return };
            if let Err(Hangup::Refused(why)) = serve(&stream, peer, &access, &broker) {
                let host = peer.ip().to_canonical();
                broker
                    .data
                    .notices
                    .warn(format!("closed a connection from {host}: {why}"));
            }
        };
        thread::Builder::new().spawn(serve).map(drop)
    }
}

fn serve(
    stream: &TcpStream,
    peer: SocketAddr,
    access: &Access,
    broker: &Broker,
) -> Result<(), Hangup> {
    let local = stream.local_addr()?;
    if !access.allow_other {
        check_user(peer, local)?;
    }
    let address = access.advertise.clone().unwrap_or_else(|| local.into());
    connection::converse(stream, broker, address, peer.ip().to_canonical())
}

fn check_user(peer: SocketAddr, local: SocketAddr) -> Result<(), Hangup> {
    let who = match peer::user(peer, local) {
        Ok(Some(user)) if user == geteuid().as_raw() => return Ok(()),
        Ok(Some(user)) => format!("it is from user {user}"),
        // The client has left already, as a probe of the port does.
        Ok(None) => return Err(Hangup::Ended),
        Err(error) => format!("/proc/net/tcp does not say whose it is: {error}"),
    };
    Err(Hangup::Refused(format!(
        "{who}; --allow-other answers everyone"
    )))
}
