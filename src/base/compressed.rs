//! Keeps very many values that are alike in little memory.

use std::io::Read;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use flate2::{Compress, Compression, Decompress};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::json;

/// A shorter text gains nothing.
const SHORTEST: usize = 64;
/// Texts that start with so many equal bytes are taken to be of one sort.
const ALIKE: usize = 24;
const SAMPLE_BYTES: usize = 16 << 10;
/// In place of a sample's number: the text is as it was.
const PLAIN: u8 = u8::MAX;

/// The first text of each sort.
static SAMPLES: Mutex<Vec<Arc<[u8]>>> = Mutex::new(Vec::new());

/// A value as JSON, compressed against the first of its sort, so that it costs about as much as it differs from that.
/// The first byte is that sample's number.
#[derive(Debug, Clone)]
pub struct Compressed<T = Value>(Box<[u8]>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned + Default> Compressed<T> {
    pub fn new(value: &T) -> Self {
        let text = serde_json::to_vec(value).unwrap_or_default();
        let bytes = compress(&text).unwrap_or_else(|| [&[PLAIN], &*text].concat());
        Self(bytes.as_slice().into(), PhantomData)
    }

    pub fn unpack(&self) -> T {
        self.text().and_then(|text| json::parse(&text).ok()).unwrap_or_default()
    }
}

impl<T> Compressed<T> {
    fn text(&self) -> Option<Vec<u8>> {
        let (number, bytes) = self.0.split_first()?;
        if *number == PLAIN {
            return Some(bytes.into());
        }
        let sample = SAMPLES.lock().unwrap_or_else(PoisonError::into_inner).get(usize::from(*number))?.clone();
        let (mut state, mut text) = (Decompress::new(false), Vec::new());
        state.set_dictionary(&sample).ok()?;
        ZlibDecoder::new_with_decompress(bytes, state).read_to_end(&mut text).ok()?;
        Some(text)
    }
}

fn compress(text: &[u8]) -> Option<Vec<u8>> {
    if text.len() < SHORTEST {
        return None;
    }
    let (number, sample) = sample_for(text)?;
    let (mut state, mut bytes) = (Compress::new(Compression::default(), false), vec![number]);
    state.set_dictionary(&sample).ok()?;
    ZlibEncoder::new_with_compress(text, state).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// The one that starts most like the text. While there is room, a text of a new sort becomes one.
fn sample_for(text: &[u8]) -> Option<(u8, Arc<[u8]>)> {
    let mut samples = SAMPLES.lock().unwrap_or_else(PoisonError::into_inner);
    let likeness = |sample: &[u8]| sample.iter().zip(text).take_while(|(a, b)| a == b).count();
    if samples.len() < usize::from(PLAIN) && samples.iter().all(|sample| likeness(sample) < ALIKE) {
        samples.push(text[..text.len().min(SAMPLE_BYTES)].into());
    }
    (0..PLAIN).zip(samples.iter()).max_by_key(|(_, sample)| likeness(sample)).map(|(number, it)| (number, it.clone()))
}

impl<T> Serialize for Compressed<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.text().unwrap_or_default();
        serde_json::from_slice::<&RawValue>(&text).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: Serialize + DeserializeOwned + Default> Deserialize<'de> for Compressed<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self::new(&value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_comes_back_as_it_was_and_one_like_an_earlier_one_is_small() {
        let noise: String = (0..40u8).map(|it| crate::base::files::sha256(&[it])).collect();
        let alike = |number: u32| json!({"a sort that only this test has": noise, "number": number});
        let first = Compressed::new(&alike(1));
        assert!(Compressed::new(&alike(2)).0.len() < 100);

        let deep = (0..200).fold(json!(0.1), |inner, _| json!([inner]));
        let sorts = (0..300).map(|sort| json!(format!("{sort} {noise}")));
        for value in [json!(null), json!({}), json!("é".repeat(500_000)), deep].into_iter().chain(sorts) {
            let compressed = Compressed::new(&value);
            assert_eq!(serde_json::to_string(&compressed).unwrap(), value.to_string());
            assert_eq!(compressed.unpack(), value);
        }
        assert_eq!(first.unpack(), alike(1));
    }
}
