//! Private keys, in the PEM forms that Go writes: PKCS #1 for RSA, SEC 1 for ECDSA, PKCS #8 for Ed25519.

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair};
use num_bigint::BigUint;
use rcgen::{KeyPair, RsaKeySize};

use super::random;
use crate::Error;

pub(super) fn failure(error: impl std::fmt::Display) -> Error {
    Error::new(error.to_string())
}

/// What `genPrivateKey` gives.
pub(super) fn generate(kind: &str) -> Result<String, Error> {
    match kind {
        "" | "rsa" => to_pem(&generate_rsa(RsaKeySize::_4096)?),
        "ecdsa" => to_pem(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failure)?),
        "ed25519" => to_pem(&KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(failure)?),
        "dsa" => generate_dsa(),
        _ => Ok(format!("Unknown type {kind}")),
    }
}

pub(super) fn generate_rsa(size: RsaKeySize) -> Result<KeyPair, Error> {
    KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size).map_err(failure)
}

pub(super) fn from_pem(text: &[u8]) -> Result<KeyPair, Error> {
    let key = pem::parse(text).ok().and_then(|block| KeyPair::try_from(block.contents()).ok());
    key.ok_or_else(|| Error::new("expected an RSA, ECDSA or Ed25519 private key in PEM form"))
}

pub(super) fn pem_block(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

pub(super) fn to_pem(key: &KeyPair) -> Result<String, Error> {
    let der = key.serialized_der();
    if let Ok(key) = Ed25519KeyPair::from_pkcs8(der) {
        return Ok(pem_block("PRIVATE KEY", key.to_pkcs8v1().map_err(failure)?.as_ref()));
    }
    let curves = [
        &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
        &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
    ];
    if let Some(key) = curves.into_iter().find_map(|curve| EcdsaKeyPair::from_private_key_der(curve, der).ok()) {
        let sec1: EcPrivateKeyRfc5915Der<'_> = key.private_key().as_der().map_err(failure)?;
        return Ok(pem_block("EC PRIVATE KEY", sec1.as_ref()));
    }
    Ok(pem_block("RSA PRIVATE KEY", &unwrap_pkcs8(der).unwrap_or_else(|| der.to_vec())))
}

/// The key inside, if `der` is PKCS #8.
fn unwrap_pkcs8(der: &[u8]) -> Option<Vec<u8>> {
    let fields = yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_tagged_der())).ok()?;
    let key = fields.get(2).filter(|field| field.tag() == yasna::tags::TAG_OCTETSTRING)?;
    Some(key.value().to_vec())
}

/// A key with a 2048-bit modulus and a 256-bit subgroup. aws-lc-rs has no DSA.
fn generate_dsa() -> Result<String, Error> {
    let order = random_prime(256, &2u8.into())?;
    let modulus = random_prime(2048, &(&order * 2u8))?;
    let generator = BigUint::from(2u8).modpow(&((&modulus - 1u8) / &order), &modulus);
    let secret = random_number(512)? % (&order - 1u8) + 1u8;
    let public = generator.modpow(&secret, &modulus);
    let der = yasna::construct_der(|writer| {
        writer.write_sequence(|fields| {
            for number in [BigUint::ZERO, modulus, order, generator, public, secret] {
                fields.next().write_bigint_bytes(&number.to_bytes_be(), true);
            }
        });
    });
    Ok(pem_block("DSA PRIVATE KEY", &der))
}

fn random_number(bits: u64) -> Result<BigUint, Error> {
    Ok(BigUint::from_bytes_be(&random::bytes(bits as usize / 8)?))
}

/// A prime of `bits` bits that is one more than a multiple of `step`.
fn random_prime(bits: u64, step: &BigUint) -> Result<BigUint, Error> {
    loop {
        let candidate = random_number(bits)? / step * step + 1u8;
        if candidate.bits() == bits && is_probably_prime(&candidate) {
            return Ok(candidate);
        }
    }
}

/// Trial division, then Miller-Rabin. Few rounds suffice for a large number that was picked at random.
fn is_probably_prime(number: &BigUint) -> bool {
    let (one, last) = (BigUint::from(1u8), number - 1u8);
    let twos = last.trailing_zeros().unwrap_or(0);
    let passes = |base: u32| {
        let first = BigUint::from(base).modpow(&(&last >> twos), number);
        let squares = std::iter::successors(Some(first.clone()), |power| Some(power * power % number));
        first == one || squares.take(twos as usize).any(|power| power == last)
    };
    (3..2000u32).step_by(2).all(|divisor| number % divisor != BigUint::ZERO) && (2..22).all(passes)
}
