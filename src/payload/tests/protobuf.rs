use super::*;

fn stored(id: u32, subject: &str, text: &str) -> Value {
    let text = format!(r#"syntax = "proto3"; {text}"#);
    json!({"id": id, "subject": subject, "version": 1, "schemaType": "PROTOBUF", "schema": text})
}

/// A schema whose only import is the one stored under the subject `import`.
fn importing(id: u32, subject: &str, import: &str) -> Value {
    let text = format!(r#"import "{import}"; message M{id} {{}}"#);
    let mut schema = stored(id, subject, &text);
    schema["references"] = json!([{"name": import, "subject": import, "version": 1}]);
    schema
}

/// Decodes a body that starts with its message indexes.
fn protobuf(text: &str, body: &[u8]) -> Result<String, String> {
    decode(&decoder_of([stored(1, "s", text)]), 1, body)
}

fn delimited(tag: u8, body: &[u8]) -> Vec<u8> {
    let mut bytes = vec![tag];
    prost_reflect::prost::encode_length_delimiter(body.len(), &mut bytes).unwrap();
    [&bytes, body].concat()
}

#[test]
fn unknown_fields_go_under_their_number() {
    let body = b"\0\x10\x05\x1a\x02\xff\0\x10\x06";
    let json = protobuf("message M { int32 a = 1; }", body);
    assert_eq!(json.unwrap(), r#"{"a":0,"2":[5,6],"3":["/wA="]}"#);
}

#[test]
fn repeats_merge_as_in_any_runtime() {
    let text = "message M { int32 a = 1; N n = 2; oneof o { int32 x = 3; int32 y = 4; } map<string, int32> m = 5; }
                message N { int32 b = 1; int32 c = 2; }";
    let body = b"\0\x08\x01\x12\x02\x08\x03\x20\x01\x18\x02\x08\x02\x12\x02\x10\x04\
                 \x2a\x05\x0a\x01k\x10\x01\x2a\x00\x2a\x05\x0a\x01k\x10\x02";
    let expected = r#"{"a":2,"n":{"b":3,"c":4},"x":2,"m":{"":0,"k":2}}"#;
    assert_eq!(protobuf(text, body).unwrap(), expected);
}

#[test]
fn indexes_count_the_messages_in_the_text() {
    let text = "message M { map<string, int32> m = 1; message N { int32 n = 1; } }";
    let implied = |body: &[u8]| protobuf(text, body);
    assert_eq!(implied(b"\x04\0\0").unwrap(), r#"{"n":0}"#);
    assert_eq!(implied(b"\x04\0\x02").unwrap(), r#"{"n":0}"#);
    assert_fails(implied(b"\x04\0\x04"), "no message at the indexes [0, 2]");
    assert_fails(implied(b"\xfe\xff\xff\xff\x0f"), "indexes are malformed");
    let spelt_out = "message M { repeated MEntry m = 1;
        message MEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message N { int32 n = 1; } message O {} }";
    assert_eq!(protobuf(spelt_out, b"\x04\0\x02").unwrap(), r#"{"n":0}"#);
    let json = protobuf(spelt_out, b"\0\x0a\x03\x0a\x01k");
    assert_eq!(json.unwrap(), r#"{"m":{"k":0}}"#);
}

#[test]
fn options_need_no_definition() {
    let text = r#"import "confluent/meta.proto"; import "validate/validate.proto";
        import "confluent/type/decimal.proto";
        message M { confluent.type.Decimal price = 1 [(confluent.field_meta) = { doc: "net" }, (validate.rules).x = 1]; }"#;
    let json = protobuf(text, b"\0\x0a\x06\x0a\x02\xfb\x2e\x18\x02");
    assert_eq!(json.unwrap(), r#"{"price":"-12.34"}"#);
}

#[test]
fn a_descriptor_of_an_edition_links() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    // One message, `M`, with `optional int32 a = 1`.
    let descriptor = b"\x22\x0e\x0a\x01M\x12\x09\x0a\x01a\x18\x01\x20\x01\x28\x05\x62\x08editions";
    let schema =
        json!({"id": 1, "schemaType": "PROTOBUF", "schema": BASE64_STANDARD.encode(descriptor)});
    let json = decode(&decoder_of([schema]), 1, b"\0\x08\x07");
    assert_eq!(json.unwrap(), r#"{"a":7}"#);
}

#[test]
fn every_built_in_import_links() {
    let types = "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime dayofweek:DayOfWeek \
        decimal:Decimal expr:Expr fraction:Fraction interval:Interval latlng:LatLng localized_text:LocalizedText \
        money:Money month:Month phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion \
        timeofday:TimeOfDay";
    let google = (types.split(' ').filter_map(|pair| pair.split_once(':')))
        .map(|(file, name)| (format!("google/type/{file}"), format!("google.type.{name}")));
    let others = [
        ("confluent/types/decimal", "confluent.type.Decimal"),
        ("confluent/type/variant", "confluent.type.Variant"),
        ("google/protobuf/descriptor", "google.protobuf.FileOptions"),
        ("google/protobuf/api", "google.protobuf.Api"),
    ];
    for (file, name) in google.chain(others.map(|(file, name)| (file.into(), name.into()))) {
        let text = format!(r#"import "{file}.proto"; message M {{ repeated {name} f = 1; }}"#);
        assert_eq!(protobuf(&text, b"\0").unwrap(), r#"{"f":[]}"#);
    }
}

#[test]
fn well_known_types_out_of_their_range_are_shown_field_by_field() {
    let text = r#"import "google/protobuf/any.proto"; import "google/protobuf/timestamp.proto";
        message M { google.protobuf.Any any = 1; google.protobuf.Timestamp at = 2; }"#;
    let body = b"\0\x0a\x08\x0a\x03x/Y\x12\x01\xff\x12\x07\x08\x80\x80\x80\x80\x80\x20";
    let json = protobuf(text, body);
    let expected =
        r#"{"any":{"type_url":"x/Y","value":"/w=="},"at":{"seconds":1099511627776,"nanos":0}}"#;
    assert_eq!(json.unwrap(), expected);
}

#[test]
fn a_misfit_names_its_field() {
    let read = |body: &[u8]| protobuf("message M { string s = 1; }", body);
    let wrong_type = r#"wire type is not that of the schema, in field "s""#;
    assert_fails(read(b"\0\x08\x01"), wrong_type);
    assert_fails(read(b"\0\x0a\x01\xff"), "not UTF-8");
    let huge_length = b"\0\x0a\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
    assert_fails(read(huge_length), "ends too early");
    assert_fails(read(b"\0\0"), "not a field's tag");
}

#[test]
fn recursion_is_cut_off() {
    let nest = |wrap: fn(&[u8]) -> Vec<u8>| {
        let body = (0..3000).fold(Vec::new(), |inner, _| wrap(&inner));
        [vec![0], delimited(0x0a, &body)].concat()
    };
    let messages = nest(|inner| delimited(0x0a, inner));
    assert_fails(protobuf("message M { M m = 1; }", &messages), "levels deep");
    let false_wrapper = "package google.protobuf; message BoolValue { BoolValue value = 1; }";
    assert_fails(protobuf(false_wrapper, &messages), "levels deep");
    let anys = nest(|inner| {
        let url = delimited(0x0a, b"/google.protobuf.Any");
        [url, delimited(0x12, inner)].concat()
    });
    let text = r#"import "google/protobuf/any.proto"; message M { google.protobuf.Any a = 1; }"#;
    assert_fails(protobuf(text, &anys), "levels deep");
    let groups = [vec![0], vec![0x0b; 100_000]].concat();
    assert_fails(protobuf("message M {}", &groups), "ends too early");
    let package = format!("package {}n; message M {{}}", "n.".repeat(5000));
    assert_fails(protobuf(&package, b"\0"), "longer than 2048");
    let nested = "message M {".repeat(100_000);
    assert_fails(protobuf(&nested, b"\0"), "cannot be used");
}

#[test]
fn zero_values_cannot_multiply_without_end() {
    let name = "x".repeat(10_000);
    let text = format!("message M {{ repeated M m = 1; int32 {name} = 2; }}");
    let body = [vec![0], b"\x0a\0".repeat(1000)].concat();
    assert_fails(protobuf(&text, &body), "would be longer");
}

#[test]
fn broken_imports_are_errors() {
    let text = r#"import "a.proto"; message M { A a = 1; }"#;
    assert_fails(protobuf(text, b"\0"), r#""a.proto" is missing"#);
    let cycle = decoder_of([importing(1, "a", "b"), importing(2, "b", "a")]);
    assert_fails(decode(&cycle, 1, b"\0"), "imports itself");
    let link = |id: u32| importing(id, &id.to_string(), &(id + 1).to_string());
    let chain = decoder_of((1..100).map(link));
    assert_fails(decode(&chain, 1, b"\0"), "too many imports");
}

#[test]
fn schemas_that_java_accepts_and_protoc_does_not() {
    for (text, expected) in [
        (
            "message M { int32 _id = 1; int32 id = 2; }",
            r#"{"_id":1,"id":0}"#,
        ),
        (
            "message M { A a = 1; } enum A { NONE = 0; X = 1; } enum B { NONE = 0; }",
            r#"{"a":"X"}"#,
        ),
        (
            "message M { A a = 1; } enum A { X = 1; Y = 1; }",
            r#"{"a":"X"}"#,
        ),
        (
            "message M { int32 a = 1; reserved 1; reserved \"a\"; oneof o {} }",
            r#"{"a":1}"#,
        ),
        (
            "message M { int32 a = 1 [default = 5]; int32 b = 19000; }",
            r#"{"a":1,"b":0}"#,
        ),
        (
            "package db-1.2024; message M { .db-1.2024.E a = 1; } enum E { a-b = 0x1; }",
            r#"{"a":"a-b"}"#,
        ),
        (
            "option (x) = [1, {a: \"};\"}]; message M { int32 a = 1 [(y) = [\"]\"]]; }",
            r#"{"a":1}"#,
        ),
        (
            "service S { rpc F (In) returns (Out) {} } message M { /* } */ int32 a = 1; }",
            r#"{"a":1}"#,
        ),
    ] {
        assert_eq!(
            protobuf(text, b"\0\x08\x01").as_deref(),
            Ok(expected),
            "{text}"
        );
    }
    assert_fails(protobuf("\nmessage M { int32 a = x; }", b"\0"), "line 2");
    assert_fails(
        protobuf("message M { int32 a = 1; int32 b = 1; }", b"\0"),
        "two fields",
    );
}

#[test]
fn an_edition_and_a_group_that_is_used_by_name() {
    let decoded = |text: &str, body: &[u8]| {
        let schema = json!({"id": 1, "schemaType": "PROTOBUF", "schema": text});
        decode(&decoder_of([schema]), 1, body).unwrap()
    };
    let edition = r#"edition = "2023"; message M { int32 a = 1; int32 b = 2; }"#;
    assert_eq!(decoded(edition, b"\0\x08\x07"), r#"{"a":7}"#);
    let group =
        "message M { optional group G = 1 { optional int32 a = 1; } optional G again = 2; }";
    let json = decoded(group, b"\0\x0b\x08\x01\x0c\x12\x02\x08\x02");
    assert_eq!(json, r#"{"g":{"a":1},"again":{"a":2}}"#);
}

/// `text`, with a reference to the subject of each import's name.
fn with_imports(id: u32, subject: &str, text: &str, imports: &[&str]) -> Value {
    let mut schema = stored(id, subject, text);
    let reference = |name| json!({"name": name, "subject": name, "version": 1});
    schema["references"] = imports.iter().map(reference).collect();
    schema
}

#[test]
fn files_may_declare_the_same_name() {
    let root = r#"import "a"; import "b"; message M { A a = 1; B b = 2; Id id = 3; } message Id { int32 m = 1; }"#;
    let decoder = decoder_of([
        stored(
            1,
            "a",
            "message A { Id id = 1; } message Id { int32 a = 1; }",
        ),
        stored(
            2,
            "b",
            "message B { Id id = 1; } message Id { int32 b = 1; }",
        ),
        with_imports(3, "root", root, &["a", "b"]),
    ]);
    let json = decode(&decoder, 3, b"\0\x0a\x02\x0a\0\x12\x02\x0a\0\x1a\0");
    let expected = r#"{"a":{"id":{"a":0}},"b":{"id":{"b":0}},"id":{"m":0}}"#;
    assert_eq!(json.unwrap(), expected);
}

#[test]
fn a_public_import_passes_its_types_on() {
    let decoder = decoder_of([
        stored(1, "a", "message A { int32 a = 1; }"),
        with_imports(2, "b", r#"import public "a";"#, &["a"]),
        with_imports(3, "c", r#"import "b"; message C { A c = 1; }"#, &["b"]),
    ]);
    assert_eq!(decode(&decoder, 2, b"\0").unwrap(), r#"{"a":0}"#);
    assert_eq!(
        decode(&decoder, 3, b"\0\x0a\0").unwrap(),
        r#"{"c":{"a":0}}"#
    );
}

#[test]
fn a_header_without_indexes_takes_none_from_the_payload() {
    let decoder = decoder_of([stored(1, "s", "message M { int32 a = 1; }")]);
    let hints = SchemaHints {
        header: Some(&framed(1, b"")),
        ..SchemaHints::default()
    };
    let payload = decoder.decode(hints, b"\x08\x07").unwrap();
    assert_eq!(payload.json.unwrap(), r#"{"a":7}"#);
}
