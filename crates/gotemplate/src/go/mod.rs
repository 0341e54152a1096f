//! The behaviour of Go's standard library, where templates can see it.

pub mod duration;
pub mod fmt;
pub mod json;
pub mod layout;
pub mod number;
pub mod printf;
pub mod regexp;
pub mod text;
pub mod time;
pub mod url;
