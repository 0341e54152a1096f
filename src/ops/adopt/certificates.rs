//! Certificates that are for the names which a release leaves.

use base64::prelude::*;
use serde_json::Value;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use super::relocation::Relocation;
use crate::base::text::some_of;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, Severity};

/// The host names of a Secret's certificates that the move changes, unless they are for the new ones too.
pub fn stale_names(secret: &Value, relocation: &Relocation) -> Option<Vec<String>> {
    let values = secret.entries("/data").filter(|_| secret.kind() == "Secret");
    let mut names = Vec::new();
    for bytes in values.filter_map(|(_, value)| BASE64_STANDARD.decode(value.text("")).ok()) {
        for pem in Pem::iter_from_buffer(&bytes).map_while(Result::ok) {
            let Ok(certificate) = pem.parse_x509() else { continue };
            let all = certificate.subject_alternative_name().ok().flatten().map(|it| &it.value.general_names);
            let host = |name: &GeneralName| {
                if let GeneralName::DNSName(host) = name { Some((*host).to_owned()) } else { None }
            };
            names.extend(all.into_iter().flatten().filter_map(host));
        }
    }
    let is_stale = |name: &&String| relocation.host(name).is_some_and(|moved| !names.contains(&moved));
    Some(Vec::from_iter(names.iter().filter(is_stale).cloned())).filter(|stale| !stale.is_empty())
}

pub fn finding(secret: &ObjectId, names: &[String], is_copied: bool) -> Finding {
    let (fate, hint) = match is_copied {
        true => ("and moves as it is", "have it issued again, unless its issuer notices that by itself"),
        false => ("so it is left to the chart's hooks to make another", "--include takes it along anyway"),
    };
    let message = format!("the certificate in {secret} is for {}, {fate}", some_of(names, 2));
    Finding::new(Code::RequirementUnmet, message, hint).at(Severity::Warning).about([secret])
}
