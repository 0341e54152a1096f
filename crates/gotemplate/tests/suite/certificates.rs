//! Keys and certificates are random, so each side has to read what the other made.

use gotemplate::Map;
use x509_parser::extensions::GeneralName;
use x509_parser::pem::parse_x509_pem;

use crate::oracle::{self, render};

fn generate(template: &str) -> Vec<String> {
    render(template, &Map::new().into()).unwrap().split('|').map(str::to_owned).collect()
}

#[test]
fn a_signed_certificate_has_its_names_and_verifies() {
    let parts = generate(
        r#"{{ $ca := genCA "root" 10 }}{{ $ca.Cert }}|
        {{- (genSignedCert "leaf" (list "10.0.0.1") (list "a.example") 3 $ca).Cert }}"#,
    );
    let [ca, leaf] = [0, 1].map(|index| parse_x509_pem(parts[index].as_bytes()).unwrap().1);
    let (ca, leaf) = (ca.parse_x509().unwrap(), leaf.parse_x509().unwrap());
    assert!(ca.is_ca() && !leaf.is_ca() && leaf.validity().is_valid());
    leaf.verify_signature(Some(ca.public_key())).unwrap();
    assert_eq!([leaf.subject().to_string(), leaf.issuer().to_string()], ["CN=leaf", "CN=root"]);
    assert_eq!((leaf.validity().not_after - leaf.validity().not_before).unwrap().whole_days(), 3);
    let names = &leaf.subject_alternative_name().unwrap().unwrap().value.general_names;
    assert_eq!(*names, [GeneralName::DNSName("a.example"), GeneralName::IPAddress(&[10, 0, 0, 1])]);
}

#[test]
fn helm_signs_with_our_keys_and_writes_them_back_unchanged() {
    let check = |kind: &str| {
        let ca = generate(&format!(
            r#"{{{{ $ca := genCAWithKey "ca" 1 (genPrivateKey "{kind}") }}}}{{{{ $ca.Cert }}}}|{{{{ $ca.Key }}}}"#
        ));
        let load = format!("{{{{ $ca := buildCustomCert (b64enc `{}`) (b64enc `{}`) }}}}", ca[0], ca[1]);
        load + r#"{{ (genSignedCertWithKey "leaf" nil nil 1 $ca $ca.Key).Key }}"#
    };
    let templates = ["rsa", "ecdsa", "ed25519"].map(check);
    assert_eq!(oracle::assert_same_as_helm(&templates, "{}").len(), 2 * templates.len());
}

#[test]
fn a_dsa_key_is_consistent() {
    let block = pem::parse(&generate(r#"{{ genPrivateKey "dsa" }}"#)[0]).unwrap();
    let read =
        yasna::parse_der(block.contents(), |reader| reader.collect_sequence_of(|field| field.read_bigint_bytes()));
    let numbers: Vec<_> = read.unwrap().iter().map(|(bytes, _)| num_bigint::BigUint::from_bytes_be(bytes)).collect();
    let [_, modulus, order, generator, public, secret] = &numbers[..] else { panic!("expected six numbers") };
    assert_eq!((block.tag(), modulus.bits(), order.bits()), ("DSA PRIVATE KEY", 2048, 256));
    assert_eq!(generator.modpow(order, modulus), 1u8.into());
    assert_eq!(generator.modpow(secret, modulus), *public);
}
