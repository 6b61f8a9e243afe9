//! Finds out which user is at the other end of a connection within this machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The kernel lists its sockets in pieces, and can miss one when others come and go meanwhile.
const TRIES: usize = 3;

/// The owner of the socket at `peer` that is connected to `local`, if a process still has it open.
pub fn user(peer: SocketAddr, local: SocketAddr) -> io::Result<Option<u32>> {
    // Java connects to an IPv4 address through an IPv6 socket.
    let as_v6 = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => SocketAddr::new(ip.to_ipv6_mapped().into(), address.port()),
        IpAddr::V6(_) => address,
    };
    for _ in 0..TRIES {
        if let Some(user) = search(File::open("/proc/net/tcp")?, peer, local)? {
            return Ok(Some(user));
        }
        // A kernel without IPv6 has no such table.
        if let Ok(table) = File::open("/proc/net/tcp6")
            && let Some(user) = search(table, as_v6(peer), as_v6(local))?
        {
            return Ok(Some(user));
        }
    }
    Ok(None)
}

fn search(table: impl io::Read, from: SocketAddr, to: SocketAddr) -> io::Result<Option<u32>> {
    let ends = format!(": {} {} ", spell(from), spell(to));
    for line in BufReader::new(table).lines() {
        let line = line?;
        let Some((_, rest)) = line.split_once(&ends) else {
            continue;
        };
        // A socket that has been closed has no inode, and is listed as root's.
        if let [_state, _queues, _timer, _retries, user, _timeout, inode, ..] =
            Vec::from_iter(rest.split_whitespace())[..]
            && inode != "0"
        {
            return Ok(user.parse().ok());
        }
    }
    Ok(None)
}

/// The kernel prints an address as 32-bit words, each in this machine's byte order.
fn spell(address: SocketAddr) -> String {
    let octets = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words = octets.as_chunks().0.iter();
    let ip = String::from_iter(words.map(|&word| format!("{:08X}", u32::from_ne_bytes(word))));
    format!("{ip}:{:04X}", address.port())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn an_open_socket_has_its_user_and_a_closed_one_has_none() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        let own = rustix::process::geteuid().as_raw();
        assert_eq!(user(peer, local).unwrap(), Some(own));
        drop(client);
        assert_eq!(user(peer, local).unwrap(), None);
    }
}
