//! The `format` library.

use super::mismatch;
use crate::formats::{self, Format, names};
use crate::rules::Outcome;
use crate::rules::value::Val::{self, Text};

pub const NAMES: &str = "validate format.named format.dns1123Label format.dns1123Subdomain format.dns1035Label \
    format.qualifiedName format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix \
    format.labelValue format.uri format.uuid format.byte format.date format.datetime";

pub fn call<'a>(name: &str, args: &[Val<'a>]) -> Outcome<Val<'a>> {
    match (name, args) {
        ("validate", [Val::Format(_, fits), Text(text)]) => Ok(Val::optional((!fits(text)).then_some(Val::Complaints))),
        ("format.named", [Text(name)]) => Ok(Val::optional(named(name))),
        (_, []) => name.strip_prefix("format.").and_then(named).ok_or(mismatch(args)),
        _ => Err(mismatch(args)),
    }
}

fn named<'a>(wanted: &str) -> Option<Val<'a>> {
    let name = NAMES.split_whitespace().filter_map(|name| name.strip_prefix("format.")).find(|name| *name == wanted)?;
    let fits: Format = match name {
        "dns1123Label" => names::is_dns_label,
        "dns1123Subdomain" => names::is_dns_subdomain,
        "dns1035Label" => names::is_dns_1035_label,
        "qualifiedName" => names::is_qualified_name,
        "dns1123LabelPrefix" => |text| names::is_dns_label(&names::completed(text)),
        "dns1123SubdomainPrefix" => |text| names::is_dns_subdomain(&names::completed(text)),
        "dns1035LabelPrefix" => |text| names::is_dns_1035_label(&names::completed(text)),
        "labelValue" => names::is_label_value,
        _ => formats::named(name)?,
    };
    Some(Val::Format(name, fits))
}
