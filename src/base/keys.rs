//! Declares a stored format apart from the structs that the code works with.
//!
//! [`keys!`] spells out each key and word of a file. A field or variant that is renamed, added or removed does not compile
//! until its table says what that means for the file.

use std::collections::HashMap;

use serde::de::{DeserializeOwned, Error};
use serde::ser::SerializeMap;
use serde_json::value::RawValue;

/// A JSON object whose values are not parsed yet.
pub type Stored = HashMap<String, Box<RawValue>>;

/// A type that is stored as keys of a JSON object.
pub trait Keys: Sized {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
    /// `None` if the object's tag is not one of this type's.
    fn read(stored: &Stored) -> serde_json::Result<Option<Self>>;
}

/// A key that is missing reads as null.
pub fn value<T: DeserializeOwned>(stored: &Stored, key: &str) -> serde_json::Result<T> {
    let text = stored.get(key).map_or("null", |raw| raw.get());
    // The parser's own words could quote a secret.
    super::json::parse(text.as_bytes()).map_err(|_| Error::custom(format!("`{key}` is missing or wrong")))
}

/// - `struct Type { field: "key", other: "key" or default }`. After a `;` come fields whose keys stand beside these, and
///   after a second those that are not stored.
/// - `enum Type by "tag" { Variant "word" { field: "key" } }`. After a `;` come variants that wrap one value: `Variant
///   "word"`, or without a word where the value has the tag itself.
/// - `large struct Type { … }` reads each value as it comes, and holds no text of it. It has no fields beside its own.
/// - `words Type { Variant: "word" }`, for an enum that is stored as a string.
macro_rules! keys {
    (struct $type:ident { $($field:ident: $key:literal $(or $default:ident)?),* $(; $($flat:ident)* $(; $($unsaved:ident)*)?)? }) => {
        impl $crate::base::keys::Keys for $type {
            fn write<M: serde::ser::SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
                $($($crate::base::keys::Keys::write(&self.$flat, map)?;)*)?
                $(map.serialize_entry($key, &self.$field)?;)*
                Ok(())
            }

            fn read(stored: &$crate::base::keys::Stored) -> serde_json::Result<Option<Self>> {
                $($(let Some($flat) = $crate::base::keys::Keys::read(stored)? else { return Ok(None) };)*)?
                $(let $field = keys!(@value stored $key $($default)?);)*
                Ok(Some(Self { $($field,)* $($($flat,)* $($($unsaved: Default::default(),)*)?)? }))
            }
        }
        keys!(@serde $type);
    };
    (large struct $type:ident { $($field:ident: $key:literal $(or $default:ident)?),* $(;; $($unsaved:ident)*)? }) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut map = serializer.serialize_map(None)?;
                $(serde::ser::SerializeMap::serialize_entry(&mut map, $key, &self.$field)?;)*
                serde::ser::SerializeMap::end(map)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;
                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $type;

                    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                        f.write_str(stringify!($type))
                    }

                    fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<$type, M::Error> {
                        $(let mut $field = None;)*
                        while let Some(key) = map.next_key::<String>()? {
                            match &*key {
                                $($key => $field = map.next_value()?,)*
                                _ => _ = map.next_value::<serde::de::IgnoredAny>()?,
                            }
                        }
                        let none = &$crate::base::keys::Stored::new();
                        let whole = || -> serde_json::Result<$type> {
                            $(let $field = match $field {
                                Some(value) => value,
                                None => keys!(@value none $key $($default)?),
                            };)*
                            Ok($type { $($field,)* $($($unsaved: Default::default(),)*)? })
                        };
                        whole().map_err(serde::de::Error::custom)
                    }
                }
                deserializer.deserialize_map(Fields)
            }
        }
    };
    (enum $type:ident by $tag:literal {
        $($variant:ident $word:literal { $($field:ident: $key:literal),* })*
        $(; $($wrapper:ident $($wrapper_word:literal)?),*)?
    }) => {
        impl $crate::base::keys::Keys for $type {
            fn write<M: serde::ser::SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
                match self {
                    $(Self::$variant { $($field),* } => {
                        map.serialize_entry($tag, $word)?;
                        $(map.serialize_entry($key, $field)?;)*
                    })*
                    $($(Self::$wrapper(inner) => {
                        $(map.serialize_entry($tag, $wrapper_word)?;)?
                        $crate::base::keys::Keys::write(inner, map)?;
                    })*)?
                }
                Ok(())
            }

            fn read(stored: &$crate::base::keys::Stored) -> serde_json::Result<Option<Self>> {
                let word: String = keys!(@value stored $tag);
                $(if word == $word {
                    return Ok(Some(Self::$variant { $($field: keys!(@value stored $key)),* }));
                })*
                $($(if $(word == $wrapper_word &&)? let Some(inner) = $crate::base::keys::Keys::read(stored)? {
                    return Ok(Some(Self::$wrapper(inner)));
                })*)?
                Ok(None)
            }
        }
        keys!(@serde $type);
    };
    (words $type:ident { $($variant:ident: $word:literal),* }) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(match self { $(Self::$variant => $word),* })
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match &*<String as serde::Deserialize>::deserialize(deserializer)? {
                    $($word => Ok(Self::$variant),)*
                    other => Err(serde::de::Error::unknown_variant(other, &[$($word),*])),
                }
            }
        }
    };
    (@value $stored:ident $key:literal) => { $crate::base::keys::value($stored, $key)? };
    (@value $stored:ident $key:literal default) => {
        $crate::base::keys::value::<Option<_>>($stored, $key)?.unwrap_or_default()
    };
    (@serde $type:ident) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut map = serializer.serialize_map(None)?;
                $crate::base::keys::Keys::write(self, &mut map)?;
                serde::ser::SerializeMap::end(map)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let stored = <$crate::base::keys::Stored as serde::Deserialize>::deserialize(deserializer)?;
                let read = $crate::base::keys::Keys::read(&stored).map_err(serde::de::Error::custom)?;
                read.ok_or_else(|| serde::de::Error::custom(concat!("an unknown kind of ", stringify!($type))))
            }
        }
    };
}
pub(crate) use keys;

impl<T: Keys> Keys for Box<T> {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        T::write(self, map)
    }

    fn read(stored: &Stored) -> serde_json::Result<Option<Self>> {
        Ok(T::read(stored)?.map(Box::new))
    }
}
