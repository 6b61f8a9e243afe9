//! Who is answered, and what a misbehaving client can and cannot do to the others.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, geteuid};

use super::{all, serve};
use crate::support::files::{Scratch, testdata};
use crate::support::mount::skip;
use crate::support::run::{run, run_unprivileged, wait_until};
use crate::support::wire::*;
use crate::support::writer::*;

#[test]
fn it_says_where_it_listens_and_stops_cleanly_on_a_signal() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let server = serve(testdata("broker"), "-t orders");
        assert_eq!(
            server.suggestion,
            format!("kcat -b {} -C -t orders -e", server.address)
        );
        let mut client = server.client();
        assert_eq!(client.metadata().0, server.address);
        assert_eq!(server.stop(signal).code(), Some(0));
        assert!(!client.is_answered());
    }
    let server = serve(testdata("broker"), "--advertise localhost:19092");
    assert_eq!(server.client().metadata().0, "localhost:19092");
    assert!(server.suggestion.starts_with("kcat -b localhost:19092 "));
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let serve = run("serve")
        .arg(testdata("broker"))
        .args(["--listen", &address]);
    serve.exits(2).says(&format!("cannot listen on {address}"));
}

#[test]
fn another_user_is_answered_only_with_allow_other() {
    if !geteuid().is_root() {
        return skip("it needs root, to be two users");
    }
    let dir = Scratch::with_logs(&[&Log::new("orders", 0)]);
    let server = run_unprivileged(&dir, "serve").arg(&dir).serving();
    assert!(!server.client().is_answered());
    server.says("it is from user 0; --allow-other");
    drop(server);
    let server = run_unprivileged(&dir, "serve")
        .arg(&dir)
        .arg("--allow-other")
        .serving();
    assert!(server.client().is_answered());
    server.says("there is no authentication");
}

#[test]
fn a_bad_request_closes_its_own_connection_alone() {
    let server = serve(testdata("broker"), "");
    let mut bystander = server.client();
    let produce = frame(0, 3, &[&[0xff, 0xff], &[0; 2], &[0; 4], &[0; 4]]);
    for (request, cause) in [
        (
            frame(3, 1, &[&i32::MAX.to_be_bytes()]),
            "more than 100000 items",
        ),
        (
            frame(3, 1, &[&[0, 0, 0, 2, 0, 1, b'a']]),
            "ends inside a field",
        ),
        (
            frame(3, 1, &[&[0, 0, 0, 1, 0, 1, 0xff]]),
            "Metadata request is malformed: invalid utf-8",
        ),
        (frame(1, 99, &[]), "request 1 in version 99"),
        (frame(17, 1, &[]), "SASL"),
        (produce, "acks=0"),
        (vec![0, 0, 0, 1, 0], "no header"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "larger than 4"),
        (vec![0x16, 3, 1, 2, 0], "TLS"),
    ] {
        assert!(server.client().exchange(&request).is_none(), "{cause}");
        server.says(cause);
        assert!(bystander.is_answered());
    }
    // A client from the future is told which versions to use.
    assert_eq!(
        bystander.exchange(&frame(18, 99, &[])).unwrap().number(2),
        35
    );
}

#[test]
fn idle_and_stalled_connections_are_closed() {
    let server = serve(testdata("broker"), "--idle-timeout 1");
    let (mut idle, mut slow) = (server.client(), server.client());
    slow.stream.write_all(&[0, 1, 0, 0]).unwrap();
    wait_until("a request that drips in is cut off", || {
        thread::sleep(Duration::from_millis(100));
        slow.stream.write_all(&[0]).is_err()
    });
    server.says("it stalled");
    assert_eq!(idle.stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_client_that_does_not_read_holds_up_no_other_and_is_closed() {
    let log = Log::of([Batch::new([Message::at(0).value(vec![7; 1 << 20])])]);
    let dir = Scratch::with_logs(&[&log]);
    let server = serve(&dir, "--idle-timeout 1");
    let mut deaf = server.client();
    let request = deaf.fetch_request("orders", 0, 0);
    deaf.stream.write_all(&request.repeat(100)).unwrap();
    assert!(server.client().consume("orders", 0) == all(&log));
    server.says("it stalled");
}

#[test]
fn connections_past_the_limit_are_refused_until_one_ends() {
    let server = serve(testdata("broker"), "--max-connections 2");
    let mut clients = [(); 3].map(|()| server.client());
    assert_eq!(
        clients.each_mut().map(Client::is_answered),
        [true, true, false]
    );
    server.says("--max-connections");
    drop(clients);
    wait_until("there is room again", || server.client().is_answered());
}
