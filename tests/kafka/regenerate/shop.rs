//! The records of a made-up web shop. The same seed gives the same payloads and timestamps.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::oracle::Message;

/// 2026-03-02T08:00:00Z.
pub const OPENING_TIME: i64 = 1_772_438_400_000;
pub const HOUR: i64 = 3_600_000;
pub const CUSTOMERS: usize = 60;

const PRODUCTS: [(&str, u32); 8] = [
    ("kettle", 3490),
    ("teapot", 2250),
    ("mug", 890),
    ("grinder", 5900),
    ("filter-papers", 420),
    ("scales", 2790),
    ("flask", 1950),
    ("tray", 1400),
];
const CITIES: [&str; 6] = ["Lisbon", "Malmö", "Gdańsk", "Leeds", "Lyon", "Porto"];

pub struct Shop {
    rng: Rng,
    serial: u32,
}

pub fn customer_key(number: usize) -> String {
    format!("customer-{number:04}")
}

impl Shop {
    pub fn new() -> Self {
        Self {
            rng: Rng::with_seed(1),
            serial: 10_000,
        }
    }

    /// A number from 0 to `bound - 1`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.usize(..bound)
    }

    /// `count` records, from `start` on and `gap` milliseconds apart on average.
    pub fn series(
        &mut self,
        count: usize,
        (start, gap): (i64, i64),
        mut make: impl FnMut(&mut Self) -> Message,
    ) -> Vec<Message> {
        (0..count as i64)
            .map(|step| make(self).at(start + step * gap + self.rng.i64(0..gap)))
            .collect()
    }

    pub fn order(&mut self) -> Message {
        let id = self.next_id("order");
        let (item, price) = self.pick(PRODUCTS);
        let quantity = self.rng.u32(1..=4);
        let value = json!({
            "id": id,
            "customer": customer_key(self.below(CUSTOMERS)),
            "item": item,
            "quantity": quantity,
            "total_cents": price * quantity,
            "status": self.pick(["placed", "paid", "paid", "shipped", "cancelled"]),
        });
        let trace = format!("{:016x}", self.rng.u64(..));
        message(id, value)
            .header("trace-id", Some(trace.as_bytes()))
            .header("source", Some(self.pick(["web", "web", "app"]).as_bytes()))
    }

    pub fn page_view(&mut self) -> Message {
        let value = json!({
            "path": format!("/products/{}", self.pick(PRODUCTS).0),
            "referrer": self.pick(["search", "newsletter", "direct"]),
            "load_ms": self.rng.u32(40..900),
        });
        message(format!("visit-{:03}", self.below(200)), value)
    }

    pub fn customer(&mut self, number: usize) -> Message {
        let key = customer_key(number);
        let value = json!({
            "email": format!("{key}@example.com"),
            "city": self.pick(CITIES),
            "tier": self.pick(["basic", "silver", "gold"]),
            "points": self.below(5000),
        });
        message(key, value)
    }

    pub fn cart(&mut self, key: String) -> Message {
        let items = [self.pick(PRODUCTS).0, self.pick(PRODUCTS).0];
        message(key, json!({"items": items}))
    }

    pub fn payment(&mut self) -> Message {
        let value = json!({
            "order": format!("order-{}", 10_001 + self.below(500)),
            "amount_cents": self.pick(PRODUCTS).1,
            "method": self.pick(["card", "transfer", "voucher"]),
        });
        message(self.next_id("payment"), value)
    }

    pub fn stock_level(&mut self) -> Message {
        let key = format!(
            "{}/{}",
            self.pick(["north", "south"]),
            self.pick(PRODUCTS).0
        );
        message(key, json!({"on_hand": self.below(300)}))
    }

    pub fn audit_entry(&mut self) -> Message {
        let action = self.pick(["changed the price of", "restocked", "withdrew"]);
        Message::keyless(format!("back office {action} {}", self.pick(PRODUCTS).0))
    }

    pub fn parcel_scan(&mut self) -> Message {
        let value = json!({"depot": self.pick(CITIES), "event": self.pick(["in", "out"])});
        message(format!("parcel-{:03}", self.below(80)), value)
    }

    pub fn search_query(&mut self) -> Message {
        let words = [self.pick(["red", "steel", "small"]), self.pick(PRODUCTS).0];
        Message::keyless(json!({"query": words.join(" "), "hits": self.below(40)}).to_string())
    }

    pub fn promotion(&mut self, season: &str) -> Message {
        let value = json!({"item": self.pick(PRODUCTS).0, "percent_off": 5 + 5 * self.below(6)});
        message(self.next_id(season), value)
    }

    pub fn returned_item(&mut self) -> Message {
        let reason = self.pick(["damaged", "late", "unwanted"]);
        let value = json!({"item": self.pick(PRODUCTS).0, "reason": reason});
        message(self.next_id("return"), value)
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.below(N)]
    }

    fn next_id(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-{}", self.serial)
    }
}

/// What a careless partner might post: every kind of key, value and header that needs care.
pub fn webhooks() -> Vec<Message> {
    let every_byte: Vec<u8> = (0..=u8::MAX).collect();
    vec![
        Message::new("plain", r#"{"event":"ping"}"#),
        Message::keyless("null key"),
        Message::new("", "empty key"),
        Message::tombstone("null-value"),
        Message::new("empty-value", ""),
        Message::default(),
        Message::new([0xff, 0x00, 0xfe], "binary key"),
        Message::new("binary-value", every_byte),
        Message::new("größe-☕", "Grüße aus 東京 🎁"),
        Message::new("two\nlines", "tab\there\r\n\"quoted\" \\ \0 end\n"),
        Message::new("\x1b[31mred", "\x1b[2J\x1b]0;title\x07"),
        Message::new(".", "dot key"),
        Message::new("..", "dot-dot key"),
        Message::new("a/b c%2F", "key with a slash, a space and a percent sign"),
        Message::new("k".repeat(300), "key too long for a file name"),
        Message::new("headers", "repeated, null, empty and binary headers")
            .header("retry", Some(b"1"))
            .header("retry", Some(b"2"))
            .header("null", None)
            .header("empty", Some(b""))
            .header("", Some(b"empty name"))
            .header("signature", Some(&[0x80, 0x00, 0xff]))
            .header("région", Some("été".as_bytes())),
        Message::new("large", "0123456789".repeat(2000)),
    ]
}

fn message(key: String, value: Value) -> Message {
    Message::new(key, value.to_string())
}
