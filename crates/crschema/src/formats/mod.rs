//! The string formats that the server knows. It ignores every other.

pub mod names;
pub mod network;
pub mod time;

use crate::pattern::is_match;

pub type Format = fn(&str) -> bool;

pub fn named(name: &str) -> Option<Format> {
    Some(match name.replace('-', "").as_str() {
        "bsonobjectid" => |text| is_match!("^[0-9a-fA-F]{24}$", text),
        "uri" => |text| network::Url::parse_request(text).is_some(),
        "email" => is_email,
        "hostname" => network::is_hostname,
        "ipv4" => |text| network::lenient_ip(text).is_some() && text.contains('.'),
        "ipv6" => |text| text.parse::<std::net::Ipv6Addr>().is_ok(),
        "cidr" => network::is_lenient_cidr,
        "mac" => network::is_mac,
        "uuid" => is_uuid,
        "uuid3" => |text| uuid_digit(text, 12) == Some('3'),
        "uuid4" => |text| is_random_uuid(text, '4'),
        "uuid5" => |text| is_random_uuid(text, '5'),
        "isbn" => |text| is_isbn10(text) || is_isbn13(text),
        "isbn10" => is_isbn10,
        "isbn13" => is_isbn13,
        "creditcard" => is_card_number,
        "ssn" => |text| is_match!(r"^\d{3}[- ]\d{2}[- ]\d{4}$", text),
        "hexcolor" => |text| is_match!("^#?([0-9a-fA-F]{3}){1,2}$", text),
        "rgbcolor" => is_rgb_color,
        "byte" => is_base64,
        "password" => |_| true,
        "date" => |text| time::date(text).is_some(),
        "duration" => |text| time::lenient_duration(text).is_some(),
        "datetime" => time::is_date_time,

        _ => return None,
    })
}

/// The formats that Kubernetes 1.34 has in its source, but does not enforce yet.
pub fn of_later_servers(name: &str) -> Option<Format> {
    match name {
        "k8s-short-name" => Some(names::is_dns_label),
        "k8s-long-name" => Some(names::is_dns_subdomain),
        _ => None,
    }
}

fn is_base64(text: &str) -> bool {
    text.len().is_multiple_of(4) && is_match!("^[A-Za-z0-9+/]+={0,2}$", text)
}

fn is_uuid(text: &str) -> bool {
    is_match!("^[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}$", text)
}

fn uuid_digit(text: &str, place: usize) -> Option<char> {
    text.chars().filter(|c| *c != '-').nth(place).filter(|_| is_uuid(text))
}

fn is_random_uuid(text: &str, version: char) -> bool {
    uuid_digit(text, 12) == Some(version) && uuid_digit(text, 16).is_some_and(|variant| "89abAB".contains(variant))
}

fn is_email(text: &str) -> bool {
    const ATOM: &str = r"[\w!#$%&'*+/=?^`{|}~\x{80}-\x{10ffff}-]+";
    const QUOTED: &str = r#""([^"\\\r\n]|\\.)+""#;
    fn pattern() -> String {
        let dotted = format!(r"{ATOM}(\.{ATOM})*");
        let address = format!(r"({dotted}|{QUOTED})@[ \t]*({dotted}|\[[0-9a-fA-F:.]+\])");
        let mailbox = format!(r"({address}|({ATOM}|{QUOTED}|[. \t])*<{address}>)[ \t]*(\([^()]*\)[ \t]*)*");
        format!(r"^[ \t]*{mailbox}$")
    }
    is_match!(&pattern(), text)
}

fn isbn_digits(text: &str) -> String {
    text.chars().filter(|c| !c.is_ascii_whitespace() && *c != '-').collect()
}

fn is_isbn10(text: &str) -> bool {
    let digits = isbn_digits(text);
    let weighted = digits.chars().zip(1..).map(|(digit, weight)| digit.to_digit(10).unwrap_or(10) * weight);
    is_match!(r"^\d{9}[\dX]$", &digits) && weighted.sum::<u32>().is_multiple_of(11)
}

fn is_isbn13(text: &str) -> bool {
    let digits = isbn_digits(text);
    let weighted = digits.bytes().zip([1, 3].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight);
    is_match!(r"^\d{13}$", &digits) && weighted.sum::<u32>().is_multiple_of(10)
}

fn is_card_number(text: &str) -> bool {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let has_issuer = match digits.len() {
        13 => digits.starts_with('4'),
        14 => is_match!("^3(0[0-5]|[68])", &digits),
        15 => is_match!("^(3[47]|2131|1800)", &digits),
        16 => is_match!("^(4|5[1-5]|6011|65|35)", &digits),
        _ => false,
    };
    let luhn = digits.bytes().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight);
    has_issuer && luhn.map(|product| product / 10 + product % 10).sum::<u32>().is_multiple_of(10)
}

fn is_rgb_color(text: &str) -> bool {
    let is_channel = |text: &str| text.parse::<u8>().is_ok_and(|channel| channel.to_string() == text);
    text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')')).is_some_and(|channels| {
        channels.split(',').count() == 3 && channels.split(',').map(str::trim_ascii).all(is_channel)
    })
}
