use super::*;
use crate::cluster::OffsetAndTimestamp;
use crate::payload::internal;

const TOPIC: u8 = 2;
const BROKER: u8 = 4;

fn compact(text: &str) -> Vec<u8> {
    [&[text.len() as u8 + 1], text.as_bytes()].concat()
}

/// The topic `orders`, and then each setting in turn.
fn image(settings: &[(u8, &str, &str, &str)]) -> Image {
    let topic = [&[1, 2, 0][..], &compact("orders"), &[1; 16], &[0]].concat();
    let partition = [&[1, 3, 0][..], &[0; 4], &[1; 16], &[1; 4], &[0; 13]].concat();
    let configs = settings.iter().map(|&(resource, owner, name, value)| {
        [
            vec![1, 4, 0, resource],
            compact(owner),
            compact(name),
            compact(value),
            vec![0],
        ]
        .concat()
    });
    let mut image = Image::default();
    for (offset, record) in (0..).zip([topic, partition].into_iter().chain(configs)) {
        let at = OffsetAndTimestamp {
            offset,
            timestamp: 0,
        };
        image
            .apply(&internal::metadata(&record).unwrap(), Some(at))
            .unwrap();
    }
    image
}

fn given(settings: &[(&str, &str)]) -> Result<StaticConfig, BadSetting> {
    StaticConfig::new(
        Default::default(),
        settings
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
    )
}

fn orders<'a>(image: &'a Image, given: &'a StaticConfig) -> Settings<'a> {
    Settings::new("orders", None, Some(1), Some(image), given)
}

#[test]
fn each_source_hides_the_weaker_ones() {
    let dynamic = [
        (TOPIC, "orders", "retention.ms", "1"),
        (BROKER, "1", "log.retention.ms", "2"),
        (BROKER, "", "log.retention.ms", "3"),
        (BROKER, "2", "log.retention.ms", "9"),
        (BROKER, "1", "retention.ms", "9"),
        (BROKER, "1", "log.retention.hours", "9"),
    ];
    let hours = given(&[("log.retention.hours", "2")]).unwrap();
    let expected = [
        (1, SettingSource::Topic),
        (2, SettingSource::Broker),
        (3, SettingSource::Cluster),
        (7_200_000, SettingSource::Given),
    ];
    for (first, (value, source)) in expected.into_iter().enumerate() {
        assert_eq!(
            orders(&image(&dynamic[first..]), &hours).retention_ms(),
            Setting { value, source }
        );
    }
    let default = orders(&image(&[]), &StaticConfig::default()).retention_ms();
    assert_eq!((default.value, default.is_assumed()), (604_800_000, true));
}

#[test]
fn finer_units_win_and_any_negative_retention_is_none() {
    let retention = |settings| {
        orders(&image(&[]), &given(settings).unwrap())
            .retention_ms()
            .value
    };
    assert_eq!(
        retention(&[("log.retention.hours", "2"), ("log.retention.minutes", "3")]),
        180_000
    );
    assert_eq!(retention(&[("log.retention.hours", "-1")]), -1);
}

#[test]
fn a_mistyped_value_is_refused() {
    let error = given(&[("log.retention.ms", "7d")]).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"log.retention.ms is "7d", but must be a whole number"#
    );
    assert!(given(&[("cleanup.policy", "compacted")]).is_err());
    assert!(given(&[("listeners", "anything")]).is_ok());
}

#[test]
fn a_policy_that_was_changed_back_is_remembered() {
    let none = StaticConfig::default();
    let ever = |settings: &[_]| orders(&image(settings), &none).ever_compacted();
    assert_eq!(ever(&[]), Some(false));
    for (resource, owner, name) in [
        (TOPIC, "orders", "cleanup.policy"),
        (BROKER, "", "log.cleanup.policy"),
    ] {
        assert_eq!(ever(&[(resource, owner, name, "delete")]), Some(false));
        assert_eq!(
            ever(&[
                (resource, owner, name, "delete, compact"),
                (resource, owner, name, "delete")
            ]),
            Some(true)
        );
    }
    let mut damaged = image(&[]);
    damaged.has_gaps = true;
    assert_eq!(orders(&damaged, &none).ever_compacted(), None);
    let namesake = Settings::new(
        "orders",
        Some("AgICAgICAgICAgICAgICAg"),
        None,
        Some(&damaged),
        &none,
    );
    assert!(!namesake.knows_overrides());
}
