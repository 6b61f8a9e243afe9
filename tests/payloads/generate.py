"""Writes testdata/payloads with Confluent's serializers and their in-memory registry client.

    pip install -r tests/payloads/requirements.txt && python tests/payloads/generate.py

schemas.jsonl      the records of a `_schemas` topic
descriptors.jsonl  its Protobuf schemas once more, as the base64 descriptors that the client sent
payloads.jsonl     payloads in hex, each with its schema id and the JSON that it stands for
"""

import hashlib
import importlib
import json
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from copy import deepcopy
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import grpc_tools
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry._sync.mock_schema_registry_client import (
    MockSchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import ParseDict
from google.type import money_pb2
from grpc_tools import protoc

HERE = Path(__file__).parent
OUT = HERE.parent.parent / "testdata" / "payloads"
REGISTRY = MockSchemaRegistryClient({"url": "mock://"})
Row = dict[str, Any]


def case(
    topic: str, serialize: Callable[..., bytes], value: object, expected: object
) -> Row:
    headers: list[tuple[str, bytes]] = []
    payload = serialize(value, SerializationContext(topic, MessageField.VALUE, headers))
    row = {
        "topic": topic,
        "id": REGISTRY.get_latest_version(f"{topic}-value").schema_id,
        "hex": payload.hex(),
        "json": expected,
    }
    return row | {"header": headers[0][1].hex()} if headers else row


def record(name: str, **fields: object) -> Row:
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def logical(base: str, name: str, /, **more: object) -> Row:
    return {"type": base, "logicalType": name, **more}


def avro(
    schema: object, references: list[SchemaReference] | None = None, **conf: object
) -> AvroSerializer:
    conf = {key.replace("_", "."): value for key, value in conf.items()}
    return AvroSerializer(
        REGISTRY, Schema(json.dumps(schema), "AVRO", references or []), conf=conf
    )


def avro_cases() -> Iterator[Row]:
    tier = {"type": "enum", "name": "Tier", "symbols": ["BASIC", "GOLD"]}
    customer = record("shop.Customer", email="string", tier=tier)
    REGISTRY.register_schema("customer", Schema(json.dumps(customer), "AVRO"))
    order = record(
        "shop.Order",
        id="long",
        customer="Customer",
        offered="shop.Tier",
        note=["null", "string"],
        lines={"type": "array", "items": record("Line", sku="string", count="int")},
        tags={"type": "map", "values": ["boolean", "double"]},
    )
    orders = avro(order, [SchemaReference("shop.Customer", "customer", 1)])
    full = {
        "id": 2**63 - 1,
        "customer": {"email": "zoë@example.com", "tier": "GOLD"},
        "offered": "BASIC",
        "note": 'ring "twice"\n',
        "lines": [{"sku": "tea", "count": -(2**31)}, {"sku": "", "count": 0}],
        "tags": {"z": True, "a": 0.1},
    }
    for value in (full, full | {"id": 7, "note": None, "lines": [], "tags": {}}):
        yield case("avro-orders", orders, value, value)

    when = datetime(2024, 2, 29, 13, 5, 9, 120000, tzinfo=UTC)
    token = uuid.UUID("0f8fad5b-d9cb-469f-a165-70867728950e")
    fields = {
        "price": (
            logical("bytes", "decimal", precision=30, scale=2),
            Decimal("-0.05"),
            "-0.05",
        ),
        "total": (
            logical("fixed", "decimal", name="Total", size=16, precision=38, scale=4),
            Decimal("1234567890123456789012345678.9000"),
            "1234567890123456789012345678.9000",
        ),
        "token": (logical("string", "uuid"), token, str(token)),
        "day": (logical("int", "date"), date(1969, 12, 31), "1969-12-31"),
        "opens": (logical("int", "time-millis"), time(8, 30), "08:30:00"),
        "closes": (
            logical("long", "time-micros"),
            time(23, 59, 59, 999999),
            "23:59:59.999999",
        ),
        "placed": (
            ["null", logical("long", "timestamp-millis")],
            when,
            "2024-02-29T13:05:09.12Z",
        ),
        "paid": (
            logical("long", "timestamp-micros"),
            -1,
            "1969-12-31T23:59:59.999999Z",
        ),
        "wall": (
            logical("long", "local-timestamp-millis"),
            when.replace(tzinfo=None),
            "2024-02-29T13:05:09.12",
        ),
        "until": (
            logical("long", "timestamp-millis"),
            253402300799000,
            "9999-12-31T23:59:59Z",
        ),
        "never": (logical("long", "timestamp-millis"), 2**63 - 1, 2**63 - 1),
        "unheard_of": (logical("int", "shoe-size"), 43, 43),
        "raw": ("bytes", b"\xff\x00", "/wA="),
        "digest": ({"type": "fixed", "name": "Digest", "size": 3}, b"abc", "YWJj"),
        "ratio": ("float", 0.1, 0.1),
        "broken": ("double", float("nan"), "NaN"),
    }
    schema, value, expected = (
        {name: field[n] for name, field in fields.items()} for n in range(3)
    )
    yield case("avro-logical", avro(record("Logical", **schema)), value, expected)

    events = avro(
        record(
            "shop.Event",
            what=[record("Opened", by="string"), record("Closed", by="string")],
        )
    )
    closed = {"by": "night shift"}
    yield case(
        "avro-events",
        events,
        {"what": ("shop.Closed", closed)},
        {"what": {"shop.Closed": closed}},
    )

    chain = {"n": 1, "next": {"n": 2, "next": None}}
    yield case(
        "avro-chain", avro(record("Link", n="int", next=["null", "Link"])), chain, chain
    )
    yield case("avro-string", avro({"type": "string"}), "user-7", "user-7")
    yield case("avro-bytes", avro({"type": "bytes"}), b"\xff\x00", "/wA=")
    in_header = avro(
        record("Ping", n="int"), schema_id_serializer=header_schema_id_serializer
    )
    yield case("avro-header", in_header, {"n": 0}, {"n": 0})


def protobuf_cases() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as modules:
        includes = [
            HERE / "proto",
            Path(grpc_tools.__file__).parent / "_proto",
            Path(money_pb2.__file__).parents[2],
        ]
        sources = map(str, sorted((HERE / "proto").rglob("*.proto")))
        if protoc.main(
            [
                "protoc",
                *(f"-I{path}" for path in includes),
                f"--python_out={modules}",
                *sources,
            ]
        ):
            sys.exit("protoc failed")
        sys.path.insert(0, modules)
        parcel, legacy = (
            importlib.import_module(f"shop.{name}_pb2") for name in ("parcel", "legacy")
        )

    def message(topic: str, kind: type, value: Row, conf: Row | None = None) -> Row:
        """Protobuf's own parser makes the message of the JSON that we expect back."""
        return case(
            topic,
            ProtobufSerializer(kind, REGISTRY, conf),
            ParseDict(deepcopy(value), kind()),
            value,
        )

    address = {"city": "Tromsø", "location": {"latitude": 69.65, "longitude": 18.96}}
    device = {"serial_number": "S-1"}
    sent = {
        "parcel_id": "P-1",
        "state": "SENT",
        "to": address,
        "scans": [{"at": "2024-02-29T13:05:09.000000001Z", "device": device}, {}],
        "items": {"tea": 0},
        "postage": {"currency_code": "NOK", "units": 89, "nanos": 0},
        "at_door": False,
        "floor": 0,
    }
    yield message("proto-parcels", parcel.Parcel, sent)
    blank = {"parcel_id": "", "state": "STATE_UNSPECIFIED", "scans": [], "items": {}}
    yield message("proto-parcels", parcel.Parcel, blank)
    yield message("proto-parcels", parcel.Parcel, blank | {"state": 9})
    yield message("proto-parcels", parcel.Parcel.Scan.Device, device)
    scalars = {
        "a_double": "-Infinity",
        "a_float": 0.1,
        "an_int32": -1,
        "an_int64": -(2**63),
        "a_uint32": 2**32 - 1,
        "a_uint64": 2**64 - 1,
        "a_sint32": -(2**31),
        "a_sint64": -(2**63),
        "a_fixed32": 2**32 - 1,
        "a_fixed64": 2**64 - 1,
        "an_sfixed32": -2,
        "an_sfixed64": -3,
        "some_bytes": "/wA=",
        "packed": [-1, 0, 300],
        "unpacked": [1.5, -2.5],
        "by_number": {"-5": address},
    }
    yield message("proto-parcels", parcel.Scalars, scalars)
    well_known = {
        "anything": [
            {"@type": "type.googleapis.com/shop.Address", **address},
            {"@type": "type.googleapis.com/google.protobuf.Duration", "value": "1s"},
        ],
        "lengths": ["-0.5s", "90s", "0s"],
        "mask": "to.city,state",
        "extra": {"list": [None, 1.5, "text", True, {}]},
        "count": 0,
        "note": "fragile",
    }
    yield message("proto-parcels", parcel.WellKnown, well_known)
    invoice = {"number": 3, "line": [{"sku": "tea"}, {}], "[shop.clerk]": "desk 2"}
    yield message("proto-invoices", legacy.Invoice, invoice)
    yield message(
        "proto-parcels",
        parcel.Parcel.Scan.Device,
        device,
        {"schema.id.serializer": header_schema_id_serializer},
    )


def json_cases() -> Iterator[Row]:
    schema = {
        "title": "Review",
        "type": "object",
        "properties": {"stars": {"type": "integer"}},
    }
    review = {"stars": 5, "text": "très bon"}
    yield case(
        "json-reviews", JSONSerializer(json.dumps(schema), REGISTRY), review, review
    )


def schema_records(as_text: bool) -> Iterator[Row]:
    """A real registry turns a descriptor into text before it stores it."""
    files = {
        "proto-parcels-value": "shop/parcel.proto",
        "proto-invoices-value": "shop/legacy.proto",
    }
    for entry in sorted(
        map(REGISTRY.get_latest_version, REGISTRY.get_subjects()),
        key=lambda e: e.schema_id,
    ):
        schema = entry.schema
        value = {
            "subject": entry.subject,
            "version": entry.version,
            "id": entry.schema_id,
        }
        if schema.schema_type != "AVRO":
            value["schemaType"] = schema.schema_type
        if schema.references:
            value["references"] = [
                reference.to_dict() for reference in schema.references
            ]
        value |= {"schema": schema.schema_str, "deleted": False}
        if schema.schema_type == "PROTOBUF" and as_text:
            value["schema"] = (
                HERE / "proto" / files.get(entry.subject, entry.subject)
            ).read_text()
        if schema.schema_type == "PROTOBUF" or as_text:
            key = {
                "keytype": "SCHEMA",
                "subject": entry.subject,
                "version": entry.version,
                "magic": 1,
            }
            yield {"key": key, "value": value}


def with_real_guid(row: Row, schemas: list[Row]) -> Row:
    """The in-memory client makes up a GUID. A registry's is the MD5 of the text and references."""
    if "header" not in row:
        return row
    schema = next(s["value"] for s in schemas if s["value"]["id"] == row["id"])
    md5 = hashlib.md5(schema["schema"].encode())
    for reference in schema.get("references", []):
        md5.update((reference["name"] + reference["subject"]).encode())
        md5.update(reference["version"].to_bytes(4, "big"))
    return row | {"header": row["header"][:2] + md5.hexdigest() + row["header"][34:]}


def write(name: str, rows: list[Row]) -> None:
    lines = (
        json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n"
        for row in rows
    )
    (OUT / name).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    cases = [*avro_cases(), *protobuf_cases(), *json_cases()]
    stored = list(schema_records(as_text=True))
    write("payloads.jsonl", [with_real_guid(row, stored) for row in cases])
    write("schemas.jsonl", stored)
    write("descriptors.jsonl", list(schema_records(as_text=False)))
