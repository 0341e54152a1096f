//! Hashes, passwords and AES.

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{digest, hmac};
use data_encoding::{BASE64, HEXLOWER};

use super::{Library, Outcome, encoding, keys, ok};
use crate::Param::{Str, Uint32};
use crate::{Error, Value};

pub(super) fn register(library: &mut Library) {
    library.add("sha1sum", &[Str], |a| hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, &a[0]));
    library.add("sha256sum", &[Str], |a| hash(&digest::SHA256, &a[0]));
    library.add("sha512sum", &[Str], |a| hash(&digest::SHA512, &a[0]));
    library.add("adler32sum", &[Str], |a| ok(adler32(a[0].bytes()).to_string()));
    library.add("bcrypt", &[Str], |a| ok(bcrypt(a[0].bytes())?));
    library.add("htpasswd", &[Str, Str], |a| match a[0].text() {
        user if user.contains(':') => ok(format!("invalid username: {user}")),
        user => ok(format!("{user}:{}", bcrypt(a[1].bytes())?)),
    });
    library.add("derivePassword", &[Uint32, Str, Str, Str, Str], derive_password);
    library.add("genPrivateKey", &[Str], |a| ok(keys::generate(&a[0].text())?));
    library.add("encryptAES", &[Str, Str], |a| {
        encrypt(a[0].bytes(), a[1].bytes()).map(Value::from).map_err(|_| Error::new("cannot encrypt"))
    });
    library.add("decryptAES", &[Str, Str], |a| {
        let sealed = encoding::decode_base64(a[1].bytes()).map_err(|_| Error::new("the text is not base64"))?;
        decrypt(a[0].bytes(), sealed).map(Value::from).map_err(|_| Error::new("wrong password, or not from encryptAES"))
    });
}

fn hash(algorithm: &'static digest::Algorithm, input: &Value) -> Outcome {
    ok(HEXLOWER.encode(digest::digest(algorithm, input.bytes()).as_ref()))
}

fn adler32(bytes: &[u8]) -> u32 {
    const MODULUS: u32 = 65_521;
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}

fn bcrypt(password: &[u8]) -> Result<String, Error> {
    if password.len() > 72 {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".into());
    }
    let hash = bcrypt::hash_with_result(password, 10).map_err(|error| Error::new(error.to_string()))?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

/// The password is the key, cut or padded with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(&AES_256, &password.iter().copied().chain([0; 32]).take(32).collect::<Vec<_>>())
}

fn encrypt(password: &[u8], plain: &[u8]) -> Result<String, Unspecified> {
    if plain.is_empty() {
        return Ok(String::new());
    }
    let mut sealed = plain.to_vec();
    let context = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(password)?)?.encrypt(&mut sealed)?;
    Ok(BASE64.encode(&[<&[u8]>::try_from(&context)?, &sealed].concat()))
}

fn decrypt(password: &[u8], mut sealed: Vec<u8>) -> Result<Vec<u8>, Unspecified> {
    if sealed.is_empty() {
        return Ok(sealed);
    }
    let (vector, blocks) = sealed.split_first_chunk_mut::<16>().ok_or(Unspecified)?;
    let plain = DecryptingKey::cbc(aes_key(password)?)?.decrypt(blocks, DecryptionContext::Iv128((*vector).into()))?;
    // Sprig trusts the last byte, and checks no other part of the padding.
    let length = plain.last().and_then(|&padding| plain.len().checked_sub(padding.into())).ok_or(Unspecified)?;
    Ok(plain[..length].to_vec())
}

/// The Master Password algorithm.
fn derive_password(arguments: &[Value]) -> Outcome {
    let [counter, kind, password, user, site] = [0, 1, 2, 3, 4].map(|index| &arguments[index]);
    let Some(patterns) = password_patterns(&kind.text()) else {
        return ok(format!("cannot find password template {}", kind.text()));
    };
    let scoped = |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u32).to_be_bytes()[..], name].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| Error::new(error.to_string()))?;
    scrypt::scrypt(password.bytes(), &scoped(user.bytes()), &cost, &mut key)
        .map_err(|error| Error::new(error.to_string()))?;
    let message = [scoped(site.bytes()), (counter.as_integer().unwrap_or(0) as u32).to_be_bytes().to_vec()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
    let seed = seed.as_ref();
    let pattern = &patterns[usize::from(seed[0]) % patterns.len()];
    let pick = |(class, &byte): (char, &u8)| {
        let choices = password_characters(class);
        choices.as_bytes()[usize::from(byte) % choices.len()]
    };
    ok(pattern.chars().zip(&seed[1..]).map(pick).collect::<Vec<_>>())
}

fn password_patterns(kind: &str) -> Option<Vec<String>> {
    let listed = match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        // Three syllables, named by their last letters, with `no` after each in turn.
        "long" => {
            let patterns = ["vvv", "cvv", "vcv", "vvc", "ccv", "vcc", "cvc"].into_iter().flat_map(|endings| {
                let syllables: String = endings.chars().map(|ending| format!("Cvc{ending}")).collect();
                [4, 8, 12].map(|at| format!("{}no{}", &syllables[..at], &syllables[at..]))
            });
            return Some(patterns.collect());
        }
        _ => return None,
    };
    Some(listed.split(' ').map(str::to_owned).collect())
}

fn password_characters(class: char) -> String {
    const CONSONANTS: &str = "bcdfghjklmnpqrstvwxyz";
    match class {
        'v' => "aeiou".into(),
        'c' => CONSONANTS.into(),
        'C' => CONSONANTS.to_uppercase(),
        'n' => "0123456789".into(),
        'o' => "@&%?,=[]_:-+*$#!'^~;()/.".into(),
        'a' => format!("AEIOUaeiou{}{CONSONANTS}", CONSONANTS.to_uppercase()),
        _ => password_characters('a') + "0123456789!@#$%^&*()",
    }
}

/// Whether a function that salts its result could have given `text` for these arguments.
pub(crate) fn is_result_of(function: &str, arguments: &[Value], text: &str) -> bool {
    let is_hash = |password: &Value, hash| bcrypt::verify(password.bytes(), hash).unwrap_or(false);
    match (function, arguments) {
        ("bcrypt", [password]) => is_hash(password, text),
        ("htpasswd", [user, password]) => {
            text.split_once(':').is_some_and(|(name, hash)| name == user.text() && is_hash(password, hash))
        }
        (_, [password, plain]) => {
            let opened = encoding::decode_base64(text.as_bytes()).map(|sealed| decrypt(password.bytes(), sealed));
            matches!(opened, Ok(Ok(opened)) if opened == plain.bytes())
        }
        _ => false,
    }
}
