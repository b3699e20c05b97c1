//! The formats that the API server checks. Each test errs towards accepting; other formats
//! pass unchecked.

use std::net::IpAddr;

use k8s_openapi::jiff::civil::Date;

/// Whether `text` may be a valid `format`.
pub fn accepts(format: &str, text: &str) -> bool {
    match format.replace('-', "").as_str() {
        "byte" => is_base64_shaped(text),
        "date" => is_date(text),
        "datetime" => is_date_time(text),
        "duration" => {
            text.contains(|c: char| c.is_ascii_digit())
                && (text.contains(char::is_alphabetic) || text.ends_with('0') && text.len() <= 2)
        }
        "ipv4" => text.contains('.') && is_ip(text),
        "ipv6" => text.contains(':') && is_ip(text),
        "cidr" => is_cidr(text),
        "mac" => matches!(hex_digits(text, ":-."), Some(12 | 16 | 40)),
        "uuid" | "uuid3" | "uuid4" | "uuid5" => hex_digits(text, "-") == Some(32),
        "bsonobjectid" => hex_digits(text, "") == Some(24),
        "hexcolor" => matches!(hex_digits(text, "#"), Some(3 | 6)),
        "email" => text.contains('@'),
        "uri" => text.starts_with('/') || text == "*" || text.contains(':'),
        "hostname" => !text.is_empty() && text.len() <= 255 && !text.contains([' ', '/', ':', '_']),
        _ => true,
    }
}

/// Whether the number is in the range of this format. All that JSON can hold here fits the wider ones.
pub fn has_room_for(format: &str, number: &serde_json::Value) -> bool {
    let value = number.as_f64().unwrap_or_default();
    match format {
        "int32" => (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&value),
        "float" => value.abs() <= f64::from(f32::MAX),
        _ => true,
    }
}

/// Whether the name is a DNS subdomain, as the name of a custom resource must be.
pub fn is_subdomain(name: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// Whether this is a valid kind for an embedded resource: a DNS label that starts with a letter, in
/// any case.
pub fn is_kind(kind: &str) -> bool {
    kind.len() <= 63
        && kind.starts_with(char::is_alphabetic)
        && !kind.contains('.')
        && is_subdomain(&kind.to_lowercase())
}

/// Whether the text has the length and the alphabet of base64. Decoding it would be too strict: the
/// server does not mind stray bits in the last character.
fn is_base64_shaped(text: &str) -> bool {
    let body = text.trim_end_matches('=');
    text.len().is_multiple_of(4)
        && body
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<Date>().is_ok()
}

fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    let (Some(date), Some(time)) = (parts.next(), parts.next()) else {
        return false;
    };
    let Some((clock, rest)) = time.split_at_checked(8) else {
        return false;
    };
    is_date(date) && is_clock(clock) && is_fraction_and_zone(rest)
}

/// Replaces every digit with 0, so that the text can be compared with a template.
fn zero_digits(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "0")
}

fn is_clock(text: &str) -> bool {
    zero_digits(text) == "00:00:00"
        && text
            .split(':')
            .zip(["23", "59", "59"])
            .all(|(part, max)| part <= max)
}

/// Whether this is what may follow the seconds: an optional fraction, and then a time zone.
fn is_fraction_and_zone(text: &str) -> bool {
    let shape = zero_digits(text);
    let zones = ["Z", "z", "+00:00", "-00:00"];
    let Some(fraction) = zones.iter().find_map(|zone| shape.strip_suffix(zone)) else {
        return false;
    };
    // The server takes any character for the decimal point.
    fraction.len() != 1 && fraction.chars().skip(1).all(|c| c == '0')
}

fn is_cidr(text: &str) -> bool {
    let Some((ip, bits)) = text.split_once('/') else {
        return false;
    };
    let max_bits = if ip.contains(':') { 128 } else { 32 };
    is_ip(ip) && bits.parse::<u8>().is_ok_and(|bits| bits <= max_bits)
}

/// Whether the text is an IP address. Unlike Rust, the server takes leading zeros.
fn is_ip(text: &str) -> bool {
    let octets = || text.split('.').map(|octet| octet.parse::<u8>());
    text.parse::<IpAddr>().is_ok() || octets().count() == 4 && octets().all(|octet| octet.is_ok())
}

/// Counts the hex digits. Returns none if any character is neither such a digit nor a separator.
fn hex_digits(text: &str, separators: &str) -> Option<usize> {
    let mut count = 0;
    for c in text.chars().filter(|c| !separators.contains(*c)) {
        if !c.is_ascii_hexdigit() {
            return None;
        }
        count += 1;
    }
    Some(count)
}
