//! The forms in which an id is found, and the payloads that leave a verdict open.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;

use super::{find, of_hits, verdicts, with_values};
use crate::support::writer::{Codec, EPOCH, seeds};

fn gzip(plain: &[u8]) -> Vec<u8> {
    Codec::Gzip.compress(plain, 2)
}

fn zlib(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn zstd(plain: &[u8]) -> Vec<u8> {
    zstd::encode_all(plain, 3).unwrap()
}

fn base64(plain: &[u8]) -> Vec<u8> {
    BASE64_STANDARD.encode(plain).into()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

/// Repeats the id's parts, so that no codec leaves it in one piece.
fn document(id: &str) -> Vec<u8> {
    let (head, tail) = id.split_at(id.len() - 4);
    format!(
        "{} {head} ~ {tail} ~ {id} {}",
        "x".repeat(99),
        "y".repeat(99)
    )
    .into()
}

#[test]
fn an_id_is_found_under_every_layer() {
    const ID: &str = "Müller/😀@77123";
    let text = document(ID);
    let wrapped = Vec::from_iter(base64(&text).chunks(76).map(Vec::from)).join(&b"\r\n"[..]);
    let two_members = [gzip(&text[..130]), gzip(&text[130..])].concat();
    let cases: Vec<(&str, Vec<u8>)> = vec![
        ("text", text.clone()),
        ("text", "Mu\u{308}ller/😀@77123".into()),
        ("utf16le", utf16(ID, u16::to_le_bytes)),
        ("utf16be", utf16(ID, u16::to_be_bytes)),
        (
            "json_escapes",
            br#""M\u00FCller\/\ud83d\ude00@77123""#.into(),
        ),
        ("json_escapes+json_escapes", r"M\\u00fcller/😀@77123".into()),
        ("percent_escapes", "?id=M%C3%BCller%2F😀%4077123".into()),
        ("base64", wrapped),
        ("base64", BASE64_URL_SAFE_NO_PAD.encode(ID).into()),
        ("gzip", two_members),
        (
            "gzip",
            [b"\x07prefix", &gzip(&text)[..], b"suffix"].concat(),
        ),
        ("zlib", zlib(&text)),
        ("zstd", zstd(&text)),
        ("lz4", Codec::Lz4.compress(&text, 2)),
        ("snappy", Codec::Snappy.compress(&text, 2)),
        ("base64+gzip+zstd", base64(&gzip(&zstd(&text)))),
        ("base64+utf16le", base64(&utf16(ID, u16::to_le_bytes))),
    ];
    let (forms, values): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let report = find(&with_values(values), &[ID, "Müller/😀@77124"]).report(0);
    assert_eq!(of_hits(&report, 0, "form"), json!(forms));
    assert_eq!(verdicts(&report), ["found", "no_trace"]);
}

#[test]
fn numbers_and_uuids_are_found_as_bytes() {
    const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
    let dir = with_values([
        &[b"id", &481_516_234_200_i64.to_be_bytes()[..]].concat(),
        &4815_i32.to_be_bytes()[..],
        &[b"x", &4815_i32.to_be_bytes()[..]].concat(),
        &hex::decode(UUID.replace('-', "")).unwrap(),
        &hex::decode("5bad8f0fcbd99f46a16570867728950e").unwrap(),
        UUID.replace('-', "").to_uppercase().as_bytes(),
    ]);
    let report = find(&dir, &["481516234200", "4815", UUID]).report(0);
    let forms = [0, 1, 2].map(|term| of_hits(&report, term, "form"));
    assert_eq!(
        json!(forms),
        json!([["long"], ["int"], ["uuid", "uuid", "text"]])
    );
}

#[test]
fn base64_is_found_at_any_alignment_and_exactly() {
    for seed in seeds(3) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ids = Vec::from_iter((0..48).map(|n| format!("{n:02}-{}", rng.u32(1000..))));
        let values = ids.iter().enumerate().map(|(n, id)| {
            let plain = format!("{}{id}{}", " ".repeat(n % 3), " ".repeat(n / 3 % 4));
            [&b"abc"[..n / 12], &base64(plain.as_bytes())].concat()
        });
        // These differ from the ids in one bit of the first character.
        let near = Vec::from_iter(
            ids.iter()
                .map(|id| format!("{}{}", char::from(id.as_bytes()[0] | 0x40), &id[1..])),
        );
        let terms = Vec::from_iter(ids.iter().chain(&near).map(String::as_str));
        let report = find(&with_values(values), &terms).report(0);
        for n in 0..ids.len() {
            assert_eq!(of_hits(&report, n, "offset"), json!([n]), "seed {seed}");
        }
        assert_eq!(verdicts(&report)[48..], ["no_trace"; 48]);
    }
}

#[test]
fn case_and_words_hold_in_every_form() {
    let spell = |text: &str| {
        let bytes = text.as_bytes();
        [
            bytes.to_vec(),
            base64(bytes),
            gzip(bytes),
            utf16(text, u16::to_le_bytes),
        ]
    };
    let texts = ["to Özgür-1.", "ÖZGÜR-1", "Özgür-12", "éÖzgür-1"];
    let dir = with_values(texts.map(spell).concat());
    for (flags, wanted) in [
        ("", &[0, 2, 3][..]),
        ("-w", &[0]),
        ("-i", &[0, 1, 2, 3]),
        ("-i -w", &[0, 1]),
    ] {
        let report = find(&dir, &["Özgür-1"]).words(flags).report(0);
        let offsets = Vec::from_iter(wanted.iter().flat_map(|text| 4 * text..4 * text + 4));
        assert_eq!(of_hits(&report, 0, "offset"), json!(offsets), "{flags}");
    }
    // In Avro, a string's length and the next field can look like letters.
    let dir = with_values(["öZGüR-1", "\x02Hözgür-1x"]);
    let report = find(&dir, &["Özgür-1"]).words("-i --word").report(0);
    assert_eq!(of_hits(&report, 0, "offset"), json!([0, 1]));
}

#[test]
fn what_cannot_be_seen_into_is_counted_and_leaves_terms_unproven() {
    let large = gzip(&[b"first-id".to_vec(), vec![b' '; 70_000], b"4711".to_vec()].concat());
    let deep = (0..9).fold(document("abc-4711"), |inner, _| gzip(&inner));
    let cut = gzip(&document("abc-4711"))[..20].to_vec();
    let unproven = ["unproven"; 2];
    for (value, reason, expected) in [
        (large.clone(), "over_limit", unproven),
        (deep, "over_limit", unproven),
        (cut, "sealed", unproven),
        (b"PK\x03\x04\x14\0\xc3\x28".to_vec(), "sealed", unproven),
        (
            b"\0\0\0\0\x07\x04ab\xce\x49".to_vec(),
            "undecoded",
            ["unproven", "no_trace"],
        ),
        (
            b"\x08\xe7\x24\x12\x05hello".to_vec(),
            "binary",
            ["unproven", "no_trace"],
        ),
    ] {
        let dir = with_values([value]);
        let search = || find(&dir, &["4711", "nobody"]).words("--max-inflated-bytes 64K");
        let report = search().report(0);
        assert_eq!(verdicts(&report), expected, "{reason}");
        let opaque = &report["opaque_payloads"];
        assert_eq!([&opaque["total"], &opaque[reason]], [1, 1], "{reason}");
        assert_eq!(verdicts(&search().arg("--strict").report(0)), unproven);
    }
    let dir = with_values([large]);
    let within = find(&dir, &["first-id"]).words("--max-inflated-bytes 1K");
    assert_eq!(verdicts(&within.report(0)), ["found"]);
    let report = find(&dir, &["4711", "nobody"]).report(0);
    assert_eq!(verdicts(&report), ["found", "no_trace"]);
}

#[test]
fn a_number_that_may_be_a_varint_is_unproven() {
    // 481516 in Protobuf, in Avro, and in Avro with a framing that makes it as long as a long.
    let values: [&[u8]; 3] = [
        b"\x08\xec\xb1\x1d",
        b"\xc3\xa9\xd8\xe3\x3a\0",
        b"\0\0\0\0\x07\xd8\xe3\x3a",
    ];
    let dir = with_values(values);
    let search = || find(&dir, &["481516", "481517"]);
    let report = search().report(0);
    assert_eq!(verdicts(&report), ["unproven", "no_trace"]);
    let first = json!({"topic": "orders", "partition": 0, "offset": 0});
    assert_eq!(
        report["terms"][0]["lookalikes"],
        json!({"count": 3, "first": first})
    );
    assert_eq!(report["terms"][0]["hit_count"], 0);
    let text = search().arg("--expect-none").exits(1);
    assert!(
        text.text()
            .contains("in 3 binary payloads, first in orders-0, offset 0")
    );

    let dir = with_values([values[2]]);
    let as_long = find(&dir, &["481516"]).words("-s value=long").report(0);
    assert_eq!(verdicts(&as_long), ["no_trace"]);
    let dir = with_values([base64(b"\x08\xca\xb5\xcd\xe5\x01")]);
    assert_eq!(
        verdicts(&find(&dir, &["481516234"]).report(0)),
        ["unproven"]
    );
}

#[test]
fn a_strings_length_is_no_part_of_a_word() {
    const ID: &str = "m\u{fc}ller.anna@mail.example";
    let avro = [&[2 * ID.len() as u8], ID.as_bytes()].concat();
    assert_eq!(avro[0], b'2');
    let in_protobuf = [b"\x0a\x30", &utf16(ID, u16::to_le_bytes)[..], b"\x10\x05"].concat();
    let latin1 = b"to m\xfcller.anna@mail.example".to_vec();
    let report = find(&with_values([avro, in_protobuf, latin1]), &[ID])
        .arg("--word")
        .report(0);
    assert_eq!(
        of_hits(&report, 0, "form"),
        json!(["text", "utf16le", "latin1"])
    );
}

#[test]
fn a_flood_of_magic_numbers_ends_at_the_limit() {
    let dir = with_values([b"\x1f\x8b\x08\x08".repeat(100_000)]);
    let search = find(&dir, &["nobody"]).words("--max-inflated-bytes 64K");
    assert_eq!(search.report(0)["opaque_payloads"]["over_limit"], 1);
}

#[cfg(feature = "schemas")]
#[test]
fn avro_and_protobuf_numbers_are_found_by_their_schemas() {
    // 4711 as Avro's zigzag varint, and as Protobuf's plain one.
    let (avro, protobuf) = (b"\0\0\0\0\x01\xce\x49\0\0", b"\0\0\0\0\x02\0\x08\xe7\x24");
    let dir = with_values([avro.to_vec(), protobuf.to_vec(), gzip(avro)]);
    let schemas = dir.beside("schemas");
    std::fs::create_dir(&schemas).unwrap();
    let fields = ["id", "a", "b"].map(|name| json!({"name": name, "type": "long"}));
    let record = json!({"type": "record", "name": "R", "fields": fields});
    std::fs::write(schemas.join("1.avsc"), record.to_string()).unwrap();
    let proto = "syntax = \"proto3\"; message M { int64 id = 1; }";
    std::fs::write(schemas.join("2.proto"), proto).unwrap();
    let report = find(&dir, &["4711", "4712"])
        .arg("--schemas")
        .arg(schemas)
        .report(0);
    assert_eq!(
        of_hits(&report, 0, "form"),
        json!(["decoded", "decoded", "gzip+decoded"])
    );
    assert_eq!(verdicts(&report), ["found", "no_trace"]);
}

const ZIP: &[u8] = b"PK\x03\x04\x14\0\0\0\x08\0\xc3\x28";

/// A field between others, in a payload whose schema is missing.
fn in_field(bytes: &[u8]) -> Vec<u8> {
    [b"\0\0\0\0\x07\x90\x01", bytes, b"\x02\x04ab"].concat()
}

/// Text that takes Huffman tables, with the id at its end.
fn long_document() -> Vec<u8> {
    let lines = String::from_iter((0..400).map(|n| format!("line {} ", n * 7919)));
    (lines + "ann-77123").into()
}

#[test]
fn packed_data_inside_a_field_or_base64_is_opened_or_leaves_terms_unproven() {
    let text = document("ann-77123");
    let cut = |stream: Vec<u8>| stream[..stream.len() / 2].to_vec();
    let escaped = String::from_utf8(base64(&gzip(&long_document()))).unwrap();
    assert!(escaped.contains('/'));
    let (seen, unseen) = (["found", "no_trace"], ["unproven"; 2]);
    let mut noise = vec![0; 1 << 19];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for (case, value, expected) in [
        ("zlib", in_field(&zlib(&text)), seen),
        ("zip", in_field(ZIP), unseen),
        ("cut zlib", in_field(&cut(zlib(&long_document()))), unseen),
        ("base64 gzip", base64(&cut(gzip(&long_document()))), unseen),
        ("base64 zlib", base64(&cut(zlib(&long_document()))), unseen),
        ("base64 zstd", base64(&cut(zstd(&long_document()))), unseen),
        ("escapes", escaped.replace('/', "\\/").into(), seen),
        ("mention", "é starts with %PDF-1.7".into(), ["no_trace"; 2]),
        ("noise", noise, ["no_trace"; 2]),
    ] {
        let report = find(&with_values([value]), &["ann-77123", "nobody"]).report(0);
        assert_eq!(verdicts(&report), expected, "{case}");
    }
    for codec in [Codec::Lz4, Codec::Snappy] {
        let dir = with_values([in_field(&codec.compress(&text, 2))]);
        let report = find(&dir, &["ann-77123"]).report(0);
        assert_ne!(verdicts(&report), ["no_trace"], "{codec:?}");
    }
}

#[test]
fn a_number_of_fixed_width_is_a_lookalike_and_a_windowed_key_is_a_hit() {
    let (int, long) = (48_213_377_i32, 481_516_234_200_i64);
    let window = [&int.to_be_bytes()[..], &EPOCH.to_be_bytes()].concat();
    for (term, value, expected) in [
        (
            long,
            [b"\x11", &long.to_le_bytes()[..]].concat(),
            "unproven",
        ),
        (
            int.into(),
            [b"\x15", &int.to_le_bytes()[..]].concat(),
            "unproven",
        ),
        (
            int.into(),
            [b"\x08", &int.to_be_bytes()[..]].concat(),
            "unproven",
        ),
        (int.into(), [&window[..], &[0; 4]].concat(), "found"),
        (int.into(), window, "found"),
    ] {
        let terms = [term, term + 1].map(|it| it.to_string());
        let report = find(&with_values([&value[..]]), &[&terms[0], &terms[1]]).report(0);
        assert_eq!(verdicts(&report), [expected, "no_trace"], "{value:?}");
    }
}

/// 48213377 in field 1 of a Protobuf message.
const MESSAGE: &[u8] = b"\x08\x81\xdb\xfe\x16";

#[test]
fn a_pack_string_does_not_vouch_for_the_bytes_after_it() {
    let dir = with_values([[b"\x0a\x02ab", MESSAGE].concat()]);
    for (format, expected) in [("i", "unproven"), ("iib", "no_trace")] {
        let search = find(&dir, &["48213377"]).args(["-s", &format!("value={format}")]);
        assert_eq!(verdicts(&search.report(0)), [expected], "{format}");
    }
}

#[cfg(feature = "schemas")]
#[test]
fn a_schema_does_not_vouch_for_a_field_of_bytes() {
    let proto = r#"syntax = "proto3"; import "google/protobuf/any.proto";
        message E { string kind = 1; bytes payload = 2; google.protobuf.Any any = 3; }"#;
    for (value, expected) in [
        ([b"\x12\x05", MESSAGE].concat(), "unproven"),
        (
            [b"\x1a\x0c\x0a\x03a/U\x12\x05", MESSAGE].concat(),
            "unproven",
        ),
        ([b"\x4a\x05", MESSAGE].concat(), "unproven"),
        // A string that only happens to be that message in base64.
        ([b"\x0a\x08", &base64(MESSAGE)[..]].concat(), "no_trace"),
    ] {
        let dir = with_values([&value[..]]);
        let file = dir.beside("e.proto");
        std::fs::write(&file, proto).unwrap();
        let format = format!("value=protobuf:{}:E", file.display());
        let report = find(&dir, &["48213377", "48213378"])
            .args(["-s", &format])
            .report(0);
        assert_eq!(verdicts(&report), [expected, "no_trace"], "{value:?}");
    }
}

#[test]
fn a_word_ends_at_a_tag_a_length_or_a_script_without_case() {
    const ID: &str = "customer-00000011";
    let other = "x".repeat(36);
    let dir = with_values([
        format!("\n${} {ID}2${other}", &other[..18]),
        format!("\"{ID}H{other}"),
        format!("お客様{ID}に送信"),
        format!("{ID}에게"),
        format!("\"{ID}2\""),
        format!("\n${} {ID}22${other}", &other[..17]),
    ]);
    let report = find(&dir, &[ID]).arg("--word").report(0);
    assert_eq!(of_hits(&report, 0, "offset"), json!([0, 1, 2, 3]));
}

#[test]
fn a_stray_file_leaves_the_doubts_that_a_record_would() {
    let large = [b"header\n", &gzip(&[b' '; 70_000])[..]].concat();
    for (content, reason, other) in [
        (base64(ZIP), "sealed", "unproven"),
        (large, "over_limit", "unproven"),
        ([MESSAGE, b"\x12\x03abc"].concat(), "binary", "no_trace"),
    ] {
        let dir = with_values(["a"]);
        std::fs::write(dir.join("dump"), content).unwrap();
        let search = find(&dir, &["48213377", "nobody"]).words("--max-inflated-bytes 64K");
        let report = search.report(0);
        assert_eq!(verdicts(&report), ["unproven", other], "{reason}");
        assert_eq!(report["opaque_payloads"][reason], 1, "{reason}");
        let place = match reason {
            "binary" => &report["terms"][0]["lookalikes"]["first"],
            _ => &report["opaque_payloads"]["examples"][0],
        };
        assert_eq!(*place, json!({"path": dir.join("dump")}));
    }
}
