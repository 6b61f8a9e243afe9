//! Holds the shapes against the decoders of `kafka-protocol`.

use std::time::Duration;

use super::shape::{Field, Kind};
use super::*;
use crate::fuzzing::serve::broker;

/// A request in which each array has two items, each number is 0 or 1, and each string is `orders`.
fn sample(key: ApiKey, version: i16, shape: &[Field], number: u8) -> Vec<u8> {
    let mut writer = Writer {
        out: [
            &(key as i16).to_be_bytes()[..],
            &version.to_be_bytes(),
            &[0, 0, 0, 7, 0, 1, b'c'],
        ]
        .concat(),
        version,
        is_flexible: key.request_header_version(version) >= 2,
        number,
    };
    writer.fields(&[]);
    writer.fields(shape);
    writer.out
}

struct Writer {
    out: Vec<u8>,
    version: i16,
    is_flexible: bool,
    number: u8,
}

impl Writer {
    fn fields(&mut self, fields: &[Field]) {
        let version = self.version;
        fields
            .iter()
            .filter(|field| field.is_in(version))
            .for_each(|field| self.value(field.kind));
        if self.is_flexible {
            // Tag 0, with one byte. Where the crate knows that tag, it would read more than that.
            self.out.extend([1, 0, 1, 0xff]);
        }
    }

    fn value(&mut self, kind: Kind) {
        match kind {
            Kind::Fixed(size) => self.number(size, self.number),
            Kind::String | Kind::Bytes => {
                self.length(if matches!(kind, Kind::String) { 2 } else { 4 }, 6);
                self.out.extend(b"orders");
            }
            Kind::Values(item) => (0..self.length(4, 2)).for_each(|_| self.value(item.kind)),
            Kind::Structs(fields) => (0..self.length(4, 2)).for_each(|_| self.fields(fields)),
        }
    }

    fn length(&mut self, width: usize, length: u8) -> u8 {
        match self.is_flexible {
            true => self.out.push(length + 1),
            false => self.number(width, length),
        }
        length
    }

    fn number(&mut self, width: usize, number: u8) {
        self.out.extend(vec![0; width - 1]);
        self.out.push(number);
    }
}

fn ask(broker: &Broker, request: &[u8]) -> Result<Buffer, Refusal> {
    let local = std::net::SocketAddr::from(([127, 0, 0, 1], 9092));
    answer(&Session::new(broker, local.into(), local.ip()), request)
}

/// `Call::decode` asserts that the decoder has taken exactly the bytes of the shape.
#[test]
fn every_request_is_answered_in_every_version() {
    let broker = broker();
    assert_eq!(
        broker.data.options.idle_timeout,
        Duration::ZERO,
        "nothing may wait"
    );
    for api in APIS {
        for (version, number) in api
            .versions
            .clone()
            .flat_map(|version| [(version, 0), (version, 1)])
        {
            match ask(broker, &sample(api.key, version, api.shape, number)) {
                Ok(frame) => assert_eq!(
                    frame[..8],
                    [&(frame.len() as i32 - 4).to_be_bytes()[..], &[0, 0, 0, 7]].concat()
                ),
                Err(Refusal::UnacknowledgedWrite) => {
                    assert_eq!((api.key, number), (ApiKey::Produce, 0))
                }
                Err(refusal) => panic!("version {version}: {refusal}"),
            }
        }
    }
}

/// Unchecked, any of these counts would abort the process for want of memory.
#[test]
fn a_huge_count_anywhere_in_a_request_reserves_nothing() {
    let mut refused = 0;
    for api in APIS {
        for version in [*api.versions.start(), *api.versions.end()] {
            let request = sample(api.key, version, api.shape, 1);
            for at in 11..request.len() {
                for count in [
                    &[0x7f, 0xff, 0xff, 0xff][..],
                    &[0xff, 0xff, 0xff, 0xff, 0x0f],
                ] {
                    let spliced = [&request[..at], count, &request[at + 1..]].concat();
                    match ask(broker(), &spliced) {
                        Err(Refusal::Misshapen(_, Misshapen::TooManyItems)) => refused += 1,
                        Err(fault @ Refusal::OwnFault(..)) => panic!("{fault}"),
                        _ => {}
                    }
                }
            }
        }
    }
    assert!(refused > APIS.len());
}
