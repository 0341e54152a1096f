//! What the random functions have given, so that a later render can be given the same, or what a cluster has.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::function::Pure;
use crate::functions::{certificates, crypto};
use crate::go::time::Time;
use crate::{Error, Value};

/// One call of a function whose result differs from render to render.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draw {
    /// The place of the call. A helper or a loop draws there more than once.
    pub site: String,
    /// What kind of function it was.
    pub kind: DrawKind,
    /// The result as text. A certificate has two parts: itself and its key.
    pub parts: Vec<String>,
    /// The certificate that has signed this one. Without it, a replay takes a certificate of any signer.
    pub signer: Option<String>,
}

/// What a replayed [`Draw`] must meet. One that does not is drawn again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrawKind {
    /// A string, a number or a private key. Any will do.
    Random,
    /// A salted hash or a cipher text, which must be of the same input.
    Salted,
    /// It must have time left, cover the names that are asked for, and be of the same signer.
    Certificate,
    /// The time of the render.
    Now,
}

impl DrawKind {
    pub(crate) fn of(function: &str) -> Option<Self> {
        Some(match function {
            "randAlphaNum" | "randAlpha" | "randNumeric" | "randAscii" | "randBytes" | "randInt" | "shuffle"
            | "uuidv4" | "genPrivateKey" => Self::Random,
            "bcrypt" | "htpasswd" | "encryptAES" => Self::Salted,
            "genCA"
            | "genCAWithKey"
            | "genSelfSignedCert"
            | "genSelfSignedCertWithKey"
            | "genSignedCert"
            | "genSignedCertWithKey" => Self::Certificate,
            "now" => Self::Now,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub(crate) struct Tape {
    /// By site, in the order of the calls there.
    offered: HashMap<String, VecDeque<Draw>>,
    pub drawn: Vec<Draw>,
}

impl Tape {
    pub fn offer(&mut self, draws: &[Draw]) {
        draws.iter().for_each(|draw| self.offered.entry(draw.site.clone()).or_default().push_back(draw.clone()));
    }

    pub fn draw(
        &mut self,
        site: String,
        (name, kind, body): (&str, DrawKind, Pure),
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let offer = self.offered.get_mut(&site).and_then(VecDeque::pop_front).filter(|offer| offer.kind == kind);
        let value = match offer.and_then(|offer| replay(name, &offer, arguments)) {
            Some(value) => value,
            None => body(arguments)?,
        };
        let parts = match (kind, &value) {
            (DrawKind::Certificate, _) => certificates::parts(&value),
            (DrawKind::Now, _) => Vec::from_iter(value.downcast::<Time>().map(|time| time.instant.to_string())),
            (_, Value::Int(number)) => vec![number.to_string()],
            _ => vec![value.text().into_owned()],
        };
        let signer = arguments.iter().find_map(|argument| certificates::parts(argument).into_iter().next());
        if self.drawn.len() < MOST_DRAWS && parts.iter().all(|part| part.len() <= LONGEST_DRAW) {
            self.drawn.push(Draw { site, kind, parts, signer });
        }
        Ok(value)
    }
}

/// These bound the tape, which a loop could otherwise fill without end.
const MOST_DRAWS: usize = 10_000;
const LONGEST_DRAW: usize = 16 << 10;

fn replay(function: &str, offer: &Draw, arguments: &[Value]) -> Option<Value> {
    let text = offer.parts.first()?;
    match offer.kind {
        DrawKind::Random if function == "randInt" => text.parse().ok().map(Value::Int),
        DrawKind::Random => Some(text.as_str().into()),
        DrawKind::Salted => crypto::is_result_of(function, arguments, text).then(|| text.as_str().into()),
        DrawKind::Certificate => certificates::replay(function, arguments, offer),
        DrawKind::Now => Some(Value::object(Time { instant: text.parse().ok()?, ..Time::now() })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Engine;

    fn render(text: &str, offers: &[Draw]) -> (Vec<u8>, Vec<Draw>) {
        let mut engine = Engine::new();
        engine.parse("t", text.as_bytes()).unwrap();
        engine.replay(offers);
        (engine.render("t", &Value::Nil).unwrap(), engine.draws())
    }

    #[test]
    fn a_replay_gives_the_same_output() {
        let text =
            r#"{{ range until 2 }}{{ randAlpha 9 }}{{ end }} {{ add1 (randInt 0 99999) }} {{ uuidv4 }} {{ now }}"#;
        let (output, draws) = render(text, &[]);
        assert_eq!(render(text, &draws), (output.clone(), draws));
        assert_ne!(render(text, &[]).0, output);
    }

    #[test]
    fn what_no_longer_fits_its_call_is_drawn_again() {
        let leaf = |names: &str| {
            format!(r#"{{{{ $ca := genCA "ca" 90 }}}}{{{{ genSignedCert "a" nil (list {names}) 90 $ca }}}}"#)
        };
        let own = |name: &str, days: i32| format!(r#"{{{{ genSelfSignedCert "{name}" nil nil {days} }}}}"#);
        let salted = |call: &str, password: &str| format!(r#"{{{{ {call} "{password}" }}}}"#);
        for (before, after, stays) in [
            (leaf(r#""a" "b""#), leaf(r#""a""#), true),
            (leaf(r#""a""#), leaf(r#""a" "b""#), false),
            (own("a", 1), own("a", 1), true),
            (own("a", 1), own("b", 1), false),
            (own("a", -1), own("a", 1), false),
            (salted(r#"htpasswd "me""#, "a"), salted(r#"htpasswd "me""#, "a"), true),
            (salted("bcrypt", "a"), salted("bcrypt", "b"), false),
            (salted(r#"encryptAES "key""#, "a"), salted(r#"encryptAES "key""#, "a"), true),
        ] {
            let (output, draws) = render(&before, &[]);
            assert_eq!(render(&after, &draws).0 == output, stays, "{before} to {after}");
        }
        let (output, draws) = render(&leaf(""), &[]);
        assert_ne!(render(&leaf(""), &draws[1..]).0, output, "under another CA");
        assert_eq!(render(&leaf(""), &[Draw { signer: None, ..draws[1].clone() }]).0, output);
    }
}
