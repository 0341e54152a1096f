//! X.509 certificates.

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, RsaKeySize, SanType,
};

use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::keys::{self, failure};
use super::{Library, Outcome, encoding, random};
use crate::Param::{Int, List, Named, Str};
use crate::go::time::Time;
use crate::{Draw, Error, Object, Param, Value};

const TYPE_NAME: &str = "sprig.certificate";
const SIGNER: Param = Named(TYPE_NAME);

pub(super) fn register(library: &mut Library) {
    library.add("genCA", &[Str, Int], authority);
    library.add("genCAWithKey", &[Str, Int, Str], authority);
    library.add("genSelfSignedCert", &[Str, List, List, Int], self_signed);
    library.add("genSelfSignedCertWithKey", &[Str, List, List, Int, Str], self_signed);
    library.add("genSignedCert", &[Str, List, List, Int, SIGNER], signed);
    library.add("genSignedCertWithKey", &[Str, List, List, Int, SIGNER, Str], signed);
    library.add("buildCustomCert", &[Str, Str], |a| {
        let decode = |text: &Value, what| {
            encoding::decode_base64(text.bytes())
                .map(Value::from)
                .map_err(|_| Error::new(format!("the {what} is not base64")))
        };
        let pair = Pair { certificate: decode(&a[0], "certificate")?, key: decode(&a[1], "private key")? };
        pair.issuer()?;
        Ok(Value::object(pair))
    });
}

/// A certificate and its key, both in PEM form.
struct Pair {
    certificate: Value,
    key: Value,
}

impl Pair {
    fn value(certificate: Result<rcgen::Certificate, rcgen::Error>, key: &KeyPair) -> Outcome {
        let certificate = keys::pem_block("CERTIFICATE", certificate.map_err(failure)?.der()).into();
        Ok(Value::object(Self { certificate, key: keys::to_pem(key)?.into() }))
    }

    fn issuer(&self) -> Result<Issuer<'static, KeyPair>, Error> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate.text(), keys::from_pem(self.key.bytes())?);
        issuer.map_err(|_| Error::new("expected a certificate in PEM form"))
    }
}

impl Object for Pair {
    fn type_name(&self) -> &'static str {
        TYPE_NAME
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", self.certificate.clone()), ("Key", self.key.clone())]
    }
}

fn given_or_new_key(given: Option<&Value>) -> Result<KeyPair, Error> {
    given.map_or_else(|| keys::generate_rsa(RsaKeySize::_2048), |text| keys::from_pem(text.bytes()))
}

fn authority(arguments: &[Value]) -> Outcome {
    let mut params = base_params(&arguments[0], arguments[1].int())?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let key = given_or_new_key(arguments.get(2))?;
    Pair::value(params.self_signed(&key), &key)
}

fn self_signed(arguments: &[Value]) -> Outcome {
    let (params, key) = (leaf_params(arguments)?, given_or_new_key(arguments.get(4))?);
    Pair::value(params.self_signed(&key), &key)
}

fn signed(arguments: &[Value]) -> Outcome {
    let issuer = arguments[4].downcast::<Pair>().ok_or_else(|| Error::new("expected a certificate"))?.issuer()?;
    let (mut params, key) = (leaf_params(arguments)?, given_or_new_key(arguments.get(5))?);
    params.use_authority_key_identifier_extension = true;
    Pair::value(params.signed_by(&key, &issuer), &key)
}

fn base_params(name: &Value, days: i64) -> Result<CertificateParams, Error> {
    use std::time::Duration;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if name.is_true() {
        params.distinguished_name.push(DnType::CommonName, name.text());
    }
    params.serial_number = Some(random::bytes(16)?.into());
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(Time::now().unix().unsigned_abs());
    // Go counts the lifetime in nanoseconds, which wrap around after 292 years.
    let nanoseconds = days.wrapping_mul(24 * crate::go::duration::HOUR);
    let lifetime = Duration::from_nanos(nanoseconds.unsigned_abs());
    params.not_after = if nanoseconds < 0 { params.not_before - lifetime } else { params.not_before + lifetime };
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok(params)
}

/// From the arguments name, IP addresses, DNS names and days.
fn leaf_params(arguments: &[Value]) -> Result<CertificateParams, Error> {
    let mut params = base_params(&arguments[0], arguments[3].int())?;
    let mut add = |list: &Value, what: &str, read: fn(&str) -> Option<SanType>| {
        list.as_list().into_iter().flat_map(|list| list.iter()).enumerate().try_for_each(|(index, item)| {
            let name = read(&item.text()).filter(|_| matches!(item, Value::Str(_)));
            name.map(|name| params.subject_alt_names.push(name))
                .ok_or_else(|| Error::new(format!("item {index} is not {what}")))
        })
    };
    add(&arguments[2], "a DNS name", |text| text.try_into().ok().map(SanType::DnsName))?;
    add(&arguments[1], "an IP address", |text| text.parse().ok().map(SanType::IpAddress))?;
    Ok(params)
}

/// A certificate and its key; nothing for any other value.
pub(crate) fn parts(value: &Value) -> Vec<String> {
    let pair = value.downcast::<Pair>();
    pair.iter().flat_map(|pair| [&pair.certificate, &pair.key]).map(|part| part.text().into_owned()).collect()
}

/// An earlier certificate, if it can stand for the one that this call would make.
pub(crate) fn replay(function: &str, arguments: &[Value], offer: &Draw) -> Option<Value> {
    let [text, key] = &offer.parts[..] else { return None };
    let block = pem::parse(text).ok()?;
    let (_, certificate) = X509Certificate::from_der(block.contents()).ok()?;
    let is_signed_by = |signer: &Pair| {
        let block = pem::parse(signer.certificate.bytes()).ok()?;
        certificate.verify_signature(Some(X509Certificate::from_der(block.contents()).ok()?.1.public_key())).ok()
    };
    if let Some(signer) = arguments.iter().find_map(Value::downcast::<Pair>).filter(|_| offer.signer.is_some()) {
        is_signed_by(signer)?;
    }
    let key = match arguments.last().filter(|_| function.ends_with("WithKey")) {
        Some(given) => {
            let given = keys::from_pem(given.bytes()).ok()?;
            (given.public_key_raw() == &*certificate.public_key().subject_public_key.data)
                .then(|| keys::to_pem(&given))?
                .ok()?
        }
        None => key.clone(),
    };
    let covers = function.starts_with("genCA") || covers(&certificate, arguments);
    (covers && has_time_left(&certificate))
        .then(|| Value::object(Pair { certificate: text.as_str().into(), key: key.into() }))
}

/// One that is kept to its last day would expire between two upgrades.
fn has_time_left(certificate: &X509Certificate) -> bool {
    let (from, until) = (certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp());
    until - Time::now().unix() > ((until - from) / 3).clamp(0, 30 * 24 * 3600)
}

/// Whether it is for the name, the IP addresses and the DNS names that are the first three arguments.
fn covers(certificate: &X509Certificate, arguments: &[Value]) -> bool {
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let names = alternatives.as_ref().map_or(&[][..], |extension| &extension.value.general_names);
    let has = |wanted: &SanType| match wanted {
        SanType::DnsName(name) => names.contains(&GeneralName::DNSName(name.as_str())),
        SanType::IpAddress(std::net::IpAddr::V4(address)) => names.contains(&GeneralName::IPAddress(&address.octets())),
        SanType::IpAddress(std::net::IpAddr::V6(address)) => names.contains(&GeneralName::IPAddress(&address.octets())),
        _ => false,
    };
    let common_name = certificate.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
    common_name.unwrap_or_default() == arguments[0].text()
        && leaf_params(arguments).is_ok_and(|params| params.subject_alt_names.iter().all(has))
}
