//! The imports that a registry has built in and so never stores, apart from `google/protobuf/*`.

/// The text of such a file, with only what decoding needs.
pub fn source(import: &str) -> Option<String> {
    let (package, body) = match import {
        // It declares only options.
        "confluent/meta.proto" => ("confluent", String::new()),
        "confluent/types/decimal.proto" => (
            "confluent.types",
            r#"import public "confluent/type/decimal.proto";"#.into(),
        ),
        "confluent/type/decimal.proto" => (
            "confluent.type",
            message("Decimal", "bytes value, uint32 precision, int32 scale"),
        ),
        "confluent/type/variant.proto" => (
            "confluent.type",
            message("Variant", "bytes metadata, bytes value"),
        ),
        _ => {
            let file = import.strip_prefix("google/type/")?;
            ("google.type", google_type(file.strip_suffix(".proto")?)?)
        }
    };
    Some(format!(r#"syntax = "proto3"; package {package}; {body}"#))
}

fn google_type(file: &str) -> Option<String> {
    Some(match file {
        "calendar_period" => symbols(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "color" => {
            let fields = "float red, float green, float blue, google.protobuf.FloatValue alpha";
            import("wrappers") + &message("Color", fields)
        }
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            let fields = "int32 year, int32 month, int32 day, int32 hours, int32 minutes, \
                int32 seconds, int32 nanos, google.protobuf.Duration utc_offset, TimeZone time_zone";
            let zone = message("TimeZone", "string id, string version");
            import("duration") + &message("DateTime", fields) + &zone
        }
        "dayofweek" => symbols(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "decimal" => message("Decimal", "string value"),
        "expr" => message(
            "Expr",
            "string expression, string title, string description, string location",
        ),
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            let fields = "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time";
            import("timestamp") + &message("Interval", fields)
        }
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "localized_text" => message("LocalizedText", "string text, string language_code"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => symbols(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER \
             OCTOBER NOVEMBER DECEMBER",
        ),
        "phone_number" => {
            let fields = "optional string e164_number, ShortCode short_code, string extension";
            let short_code = message("ShortCode", "string region_code, string number");
            message("PhoneNumber", fields) + &short_code
        }
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, \
             string sorting_code, string administrative_area, string locality, string sublocality, \
             repeated string address_lines, repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => message(
            "TimeOfDay",
            "int32 hours, int32 minutes, int32 seconds, int32 nanos",
        ),
        _ => return None,
    })
}

fn import(well_known: &str) -> String {
    format!(r#"import "google/protobuf/{well_known}.proto";"#)
}

/// A message whose fields are numbered from 1.
fn message(name: &str, fields: &str) -> String {
    format!("message {name} {{ {} }}", numbered(fields.split(','), 1))
}

/// An enum whose values are numbered from 0.
fn symbols(name: &str, values: &str) -> String {
    format!("enum {name} {{ {} }}", numbered(values.split(' '), 0))
}

fn numbered<'a>(items: impl Iterator<Item = &'a str>, first: u32) -> String {
    let line = |(item, number)| format!("{item} = {number};");
    items.zip(first..).map(line).collect()
}
