#!/usr/bin/env python3
"""Fills .fuzz/corpus/ from testdata/, and from any other log directories named as arguments."""

import hashlib
import itertools
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
TESTDATA = FUZZ.parent / "testdata"
LONGEST = 4096


def batches(segment: bytes) -> Iterator[bytes]:
    at = 0
    while (
        at + 26 <= len(segment)
        and (length := struct.unpack_from(">i", segment, at + 8)[0]) >= 14
    ):
        yield segment[at : at + 12 + length]
        at += 12 + length


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The zigzag value at `at`, and where it ends."""
    end = next(index for index in range(at, len(data)) if data[index] < 0x80) + 1
    value = sum((byte & 0x7F) << 7 * shift for shift, byte in enumerate(data[at:end]))
    return value >> 1 ^ -(value & 1), end


def field(data: bytes, at: int) -> tuple[bytes, int]:
    length, at = varint(data, at)
    end = at + max(length, 0)
    return data[at:end], end


def keys_and_values(batch: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Of an uncompressed magic 2 batch."""
    end = 61
    while end < len(batch):
        record, end = field(batch, end)
        _time, at = varint(record, 1)
        _offset, at = varint(record, at)
        key, at = field(record, at)
        yield key, field(record, at)[0]


def segment_seeds(path: Path) -> Iterator[tuple[str, bytes]]:
    found = list(batches(path.read_bytes()))
    yield "batches", b"".join(found[:6])
    yield "carve", struct.pack("<H", 100) + b"".join(found[:6])
    for number, batch in enumerate(found):
        magic = batch[16]
        codec = batch[22 if magic == 2 else 17] & 7
        if codec and number < 3:
            yield "codecs", batch[(26, 34, 61)[magic] :]
        elif (
            magic == 2
            and not codec
            and (path.parent.name.startswith("__") or batch[22] & 0x20)
        ):
            for key, value in keys_and_values(batch):
                if len(key) < 256:
                    yield "internal_records", bytes([len(key)]) + key + value


def seeds(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.parent.parent == TESTDATA / "fuzz":
        yield path.parent.name, path.read_bytes()
    elif path.suffix in (".log", ".checkpoint"):
        yield from segment_seeds(path)
    elif path.suffix.endswith("index"):
        yield "indexes", path.read_bytes()
    elif path.suffix == ".snapshot":
        yield "snapshots", path.read_bytes()
    elif path.name.endswith(("-checkpoint", ".properties", ".metadata")):
        yield "text_files", path.read_bytes()


def request_seeds() -> Iterator[bytes]:
    """Each kind of request in each version, with empty fields or with arrays of one item."""
    for key, version in itertools.product(range(70), range(19)):
        for filler in (b"\0\0\0\0", b"\0\0\0\1", b"\2\0\0\0"):
            request = struct.pack(">hhih", key, version, 1, -1) + filler * 24
            yield struct.pack(">i", len(request)) + request


def keep(target: str, seed: bytes) -> None:
    corpus = FUZZ / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    (corpus / hashlib.sha1(seed[:LONGEST]).hexdigest()).write_bytes(seed[:LONGEST])


def main() -> None:
    for seed in request_seeds():
        keep("requests", seed)
    for folder in [TESTDATA, *map(Path, sys.argv[1:])]:
        for path in filter(Path.is_file, folder.rglob("*")):
            for target, seed in seeds(path):
                keep(target, seed)


if __name__ == "__main__":
    main()
