//! The shop's topics, and how each is written. `testdata/README.md` describes the result.

use super::shop::{self, CUSTOMERS, HOUR, OPENING_TIME, Shop, customer_key};
use crate::oracle::{Broker, Message, Producer, Settings};

pub const COMPACTED: [&str; 3] = ["carts", "customers", "stock-levels"];
/// Too long for a `-delete` directory's name.
pub const LONG_NAME: &str = "warehouse-sync.inventory-service.europe-west.production.\
    stock-movements-by-warehouse-and-aisle-and-shelf.aggregated-hourly.\
    joined-with-supplier-deliveries-and-customer-returns.deduplicated.\
    windowed-state-store-0000000042-repartition";
/// Inside a batch of a later segment, inside a batch of the first one, and at the log end.
pub const SEARCH_LOG_STARTS: [i64; 3] = [125, 15, 30];

/// Erased before the cleaner ran, so that only a tombstone is left.
const ERASED_CUSTOMERS: [usize; 2] = [7, 20];
/// Erased afterwards, so that the value is still on disk.
const LATE_ERASED_CUSTOMER: usize = 11;

const MINUTE: i64 = 60_000;
/// A start and a gap for [`Shop::series`].
const EACH_MINUTE: (i64, i64) = (OPENING_TIME, MINUTE);
const SMALL_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "4096");
const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

pub struct Writer {
    shop: Shop,
}

impl Writer {
    pub fn new() -> Self {
        Self { shop: Shop::new() }
    }

    /// The first cleaning stamps these tombstones, and the second removes them.
    pub fn first_carts(&mut self, kafka: &Broker) {
        let settings = [
            ("cleanup.policy", "compact,delete"),
            ("delete.retention.ms", "1000"),
            ("min.cleanable.dirty.ratio", "0.01"),
            ("internal.segment.bytes", "2048"),
        ];
        kafka.create_topic("carts", 1, &settings);
        self.carts(kafka, 0, OPENING_TIME);
    }

    pub fn most_topics(&mut self, kafka: &Broker) {
        let producer = kafka.producer(&[]);
        self.orders(kafka, &producer);
        self.customers(kafka, &producer);
        self.carts(kafka, 20, OPENING_TIME + 2 * HOUR);
        self.page_views(kafka);
        self.payments(kafka, &producer);
        self.stock_levels(kafka);
        self.audit_log(kafka);
        self.parcel_scans(kafka, &producer);
        self.search_queries(kafka);

        kafka.create_topic("webhooks", 1, &[]);
        let times = (0..).map(|step| OPENING_TIME + step * MINUTE);
        let webhooks = shop::webhooks().into_iter().zip(times);
        let webhooks: Vec<_> = webhooks.map(|(record, time)| record.at(time)).collect();
        send(&producer, "webhooks", 0, &webhooks, 4);

        kafka.create_topic("returns", 2, &[]);
        let returns = self.shop.series(5, EACH_MINUTE, Shop::returned_item);
        send(&producer, "returns", 0, &returns, 1);

        kafka.create_topic("promotions", 2, &[("retention.bytes", "1048576")]);
        kafka.create_topic("gift-cards", 1, &[]);
        kafka.create_topic(LONG_NAME, 1, &[]);
        for partition in 0..2 {
            let offers = self.shop.series(12, EACH_MINUTE, |s| s.promotion("winter"));
            send(&producer, "promotions", partition, &offers, 4);
        }
        let cards = self.shop.series(20, EACH_MINUTE, Shop::payment);
        send(&producer, "gift-cards", 0, &cards, 5);
        let levels = self.shop.series(6, EACH_MINUTE, Shop::stock_level);
        send(&producer, LONG_NAME, 0, &levels, 3);
    }

    /// Too few to reach the default dirty ratio, so a broker started on a copy leaves them alone.
    pub fn customer_updates(&mut self, kafka: &Broker) {
        let producer = kafka.producer(&[]);
        let later = (OPENING_TIME + 24 * HOUR, MINUTE);
        let updates = self.shop.series(3, later, |shop| shop.customer(2));
        send(&producer, "customers", 0, &updates, 1);
        let erasure = Message::tombstone(customer_key(LATE_ERASED_CUSTOMER)).at(later.0);
        producer.send("customers", 1, &[erasure]);
    }

    pub fn new_promotions(&mut self, kafka: &Broker) {
        kafka.create_topic("promotions", 1, &[]);
        let later = (OPENING_TIME + 48 * HOUR, MINUTE);
        let offers = self.shop.series(4, later, |shop| shop.promotion("spring"));
        send(&kafka.producer(&[]), "promotions", 0, &offers, 2);
    }

    /// It holds back a committed transaction and a plain record, and has an offset commit pending.
    pub fn open_transaction(&mut self, kafka: &Broker) {
        let stuck = transactional(kafka, "refunds-1", "none");
        stuck.begin();
        stuck.send("payments", 0, &self.payments_now(3));
        stuck.send_offset("settlement", "orders", 0, 99);

        let checkout = transactional(kafka, "checkout-1", "none");
        checkout.begin();
        checkout.send("payments", 0, &self.payments_now(4));
        checkout.commit();
        kafka.await_markers();
        let plain = kafka.producer(&[]);
        plain.send("payments", 0, &self.payments_now(1));
    }

    fn orders(&mut self, kafka: &Broker, producer: &Producer) {
        let settings = [
            ("segment.ms", "21600000"),
            ("retention.bytes", "1073741824"),
            ("max.message.bytes", "262144"),
        ];
        kafka.create_topic("orders", 3, &settings);
        for (partition, count) in [(0, 240), (1, 200), (2, 160)] {
            let over_a_day = (OPENING_TIME, 24 * HOUR / count as i64);
            let orders = self.shop.series(count, over_a_day, Shop::order);
            let mut rest = &orders[..];
            while !rest.is_empty() {
                let batch;
                (batch, rest) = rest.split_at(rest.len().min(1 + self.shop.below(6)));
                producer.send("orders", partition, batch);
            }
        }
    }

    fn page_views(&mut self, kafka: &Broker) {
        kafka.create_topic("page-views", 5, &[("internal.segment.bytes", "8192")]);
        for (partition, codec) in (0..).zip(["none", "gzip", "snappy", "lz4", "zstd"]) {
            let producer = kafka.producer(&[("compression.type", codec)]);
            let views = self.shop.series(150, EACH_MINUTE, Shop::page_view);
            send(&producer, "page-views", partition, &views, 15);
        }
    }

    fn customers(&mut self, kafka: &Broker, producer: &Producer) {
        kafka.create_topic("customers", 2, &[COMPACT, SMALL_SEGMENTS]);
        for partition in 0..2 {
            let mut numbers: Vec<_> = (partition..CUSTOMERS).step_by(2).collect();
            let mut sign_ups = numbers.iter().copied();
            let mut records = self.shop.series(numbers.len(), EACH_MINUTE, |shop| {
                shop.customer(sign_ups.next().unwrap())
            });
            records.extend(self.updates(&numbers, 60, OPENING_TIME + HOUR));

            let erased = ERASED_CUSTOMERS.iter().filter(|n| numbers.contains(n));
            let erasure = |&n| Message::tombstone(customer_key(n)).at(OPENING_TIME + 2 * HOUR);
            records.extend(erased.map(erasure));
            numbers.retain(|n| !ERASED_CUSTOMERS.contains(n) && *n != LATE_ERASED_CUSTOMER);
            records.extend(self.updates(&numbers, 60, OPENING_TIME + 3 * HOUR));
            send(producer, "customers", partition as i32, &records, 4);
        }
    }

    fn updates(&mut self, customers: &[usize], count: usize, start: i64) -> Vec<Message> {
        self.shop.series(count, (start, MINUTE), |shop| {
            let number = customers[shop.below(customers.len())];
            shop.customer(number)
        })
    }

    /// Twenty carts are filled, five of them checked out, and the others changed some more.
    fn carts(&mut self, kafka: &Broker, first: usize, start: i64) {
        let key = |number| format!("cart-{:03}", first + number);
        let mut step = 0;
        let records = self.shop.series(100, (start, MINUTE), |shop| {
            step += 1;
            match step - 1 {
                number @ 0..20 => shop.cart(key(number)),
                number @ 20..25 => Message::tombstone(key(number - 20)),
                number => shop.cart(key(5 + number % 15)),
            }
        });
        send(&kafka.producer(&[]), "carts", 0, &records, 5);
    }

    fn payments(&mut self, kafka: &Broker, plain: &Producer) {
        kafka.create_topic("payments", 2, &[SMALL_SEGMENTS]);
        let checkout = transactional(kafka, "checkout-1", "none");
        let batch_job = transactional(kafka, "settlement-1", "lz4");
        for round in 0..3 {
            // This one outlasts a segment, and is aborted in the middle round.
            batch_job.begin();
            for turn in 0..6 {
                batch_job.send("payments", 0, &self.payments_now(3));
                checkout.begin();
                checkout.send("payments", 0, &self.payments_now(4));
                checkout.send("payments", 1, &self.payments_now(2));
                end(kafka, &checkout, turn != 3);
            }
            plain.send("payments", 1, &self.payments_now(2));
            batch_job.send_offset("settlement", "orders", round.min(1), 30 + i64::from(round));
            end(kafka, &batch_job, round != 1);
        }
        // The newest finished commit for this partition is aborted, and must not count.
        batch_job.begin();
        batch_job.send_offset("settlement", "orders", 0, 60);
        end(kafka, &batch_job, false);

        // A successor fences this producer, and the marker has a higher epoch than the data.
        checkout.begin();
        checkout.send("payments", 1, &self.payments_now(2));
        transactional(kafka, "checkout-1", "none");
        kafka.await_markers();
    }

    /// With the time of sending, so that they are in order with their markers.
    fn payments_now(&mut self, count: usize) -> Vec<Message> {
        (0..count).map(|_| self.shop.payment()).collect()
    }

    fn stock_levels(&mut self, kafka: &Broker) {
        kafka.create_topic("stock-levels", 1, &[COMPACT, SMALL_SEGMENTS]);
        let producer = transactional(kafka, "warehouse-1", "none");
        for turn in 0..30 {
            let mut records: Vec<_> = (0..4).map(|_| self.shop.stock_level()).collect();
            match turn {
                0 => records.extend(
                    ["outlet/mug", "outlet/tray"].map(|key| Message::new(key, r#"{"on_hand":1}"#)),
                ),
                5 => records.push(Message::tombstone("outlet/mug")),
                // Aborted, so the value above must survive it.
                7 => records.push(Message::tombstone("outlet/tray")),
                _ => {}
            }
            producer.begin();
            producer.send("stock-levels", 0, &records);
            end(kafka, &producer, turn % 4 != 3);
        }
    }

    fn audit_log(&mut self, kafka: &Broker) {
        let settings = [("message.timestamp.type", "LogAppendTime")];
        kafka.create_topic("audit-log", 2, &settings);
        for (partition, codec) in [(0, "none"), (1, "zstd")] {
            let producer = kafka.producer(&[("compression.type", codec)]);
            let entries = self.shop.series(40, EACH_MINUTE, Shop::audit_entry);
            send(&producer, "audit-log", partition, &entries, 5);
        }
    }

    fn parcel_scans(&mut self, kafka: &Broker, producer: &Producer) {
        const YEAR_2099: i64 = 4_070_908_800_000;
        let any_future = ("message.timestamp.after.max.ms", "9223372036854775807");
        kafka.create_topic("parcel-scans", 2, &[SMALL_SEGMENTS, any_future]);

        let mut shuffled = self.shop.series(150, EACH_MINUTE, Shop::parcel_scan);
        fastrand::Rng::with_seed(2).shuffle(&mut shuffled);
        send(producer, "parcel-scans", 0, &shuffled, 6);

        let mut rising = self.shop.series(100, EACH_MINUTE, Shop::parcel_scan);
        rising[10].timestamp = Some(YEAR_2099);
        rising[80].timestamp = Some(0);
        send(producer, "parcel-scans", 1, &rising, 6);
    }

    fn search_queries(&mut self, kafka: &Broker) {
        kafka.create_topic("search-queries", 3, &[("internal.segment.bytes", "3072")]);
        for (partition, count, codec) in [(0, 200, "none"), (1, 60, "gzip"), (2, 30, "none")] {
            let settings = [("compression.type", codec), ("enable.idempotence", "false")];
            let queries = self.shop.series(count, EACH_MINUTE, Shop::search_query);
            send(
                &kafka.producer(&settings),
                "search-queries",
                partition,
                &queries,
                10,
            );
        }
    }
}

fn send(producer: &Producer, topic: &str, partition: i32, records: &[Message], per_batch: usize) {
    for batch in records.chunks(per_batch) {
        producer.send(topic, partition, batch);
    }
}

fn transactional<'a>(kafka: &'a Broker, id: &str, codec: &str) -> Producer<'a> {
    let settings: Settings = &[
        ("transactional.id", id),
        ("transaction.timeout.ms", "900000"),
        ("compression.type", codec),
    ];
    kafka.producer(settings)
}

/// Waits for the markers, so that they get the same offsets every time.
fn end(kafka: &Broker, producer: &Producer, commit: bool) {
    match commit {
        true => producer.commit(),
        false => producer.abort(),
    }
    kafka.await_markers();
}
