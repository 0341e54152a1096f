//! Reads a command line as Helm's parser does, and spells it as ours needs it.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Scripts pass these with an unset variable for a value, which Helm takes as no flag.
const MAY_BE_EMPTY: [&str; 15] = [
    "dry-run",
    "post-renderer-args",
    "ca-file",
    "cert-file",
    "content-cache",
    "description",
    "key-file",
    "keyring",
    "kubeconfig",
    "post-renderer",
    "registry-config",
    "repo",
    "repository-cache",
    "repository-config",
    "version",
];

/// Go's words for true and false.
pub fn boolean(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("it is true or false".into()),
    }
}

/// A flag as it is written.
struct Flag<'a> {
    arg: &'a Arg,
    /// What follows its `=`.
    value: Option<&'a str>,
    /// The word without that.
    name: &'a str,
}

impl<'a> Flag<'a> {
    /// Of several short flags in one word, it is the last.
    fn find(commands: &[&'a Command], word: &'a str) -> Option<Self> {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let args = || commands.iter().rev().flat_map(|command| command.get_arguments());
        let short = |letter| args().find(|arg| arg.get_short() == Some(letter));
        let arg = match name.strip_prefix("--") {
            Some(long) => args().find(|arg| {
                arg.get_long() == Some(long) || arg.get_all_aliases().is_some_and(|all| all.contains(&long))
            })?,
            None => {
                let mut letters = name.strip_prefix('-')?.chars();
                let last = short(letters.next_back()?)?;
                letters
                    .all(|letter| short(letter).is_some_and(|arg| !arg.get_action().takes_values()))
                    .then_some(last)?
            }
        };
        Some(Self { arg, value, name })
    }

    fn takes_next_word(&self) -> bool {
        self.value.is_none() && self.arg.get_action().takes_values() && !self.arg.is_require_equals_set()
    }
}

/// The places of the words that are neither flags of `command` nor their values.
pub fn positions(command: &Command, words: &[OsString]) -> Vec<usize> {
    let (mut found, mut words) = (Vec::new(), words.iter().map(|word| word.to_string_lossy()).enumerate());
    while let Some((at, word)) = words.next() {
        // As Helm does, take one that is unknown for a subcommand's, with a value.
        let may_take = !word.contains('=') && (word.starts_with("--") || (word.starts_with('-') && word.len() == 2));
        if Flag::find(&[command], &word).map_or(may_take, |flag| flag.takes_next_word()) {
            words.next();
        }
        found.extend((!word.starts_with('-')).then_some(at));
    }
    found
}

/// A switch may have a value, a value may start with a dash, and the last of a repeated flag wins.
pub fn respell(root: &Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut words, mut commands) = (words.into_iter().peekable(), vec![root]);
    let mut spelt: Vec<(Option<clap::Id>, OsString)> = Vec::new();
    while let Some(word) = words.next_if(|word| word != "--") {
        let Some(flag) = word.to_str().and_then(|word| Flag::find(&commands, word)) else {
            commands.extend(commands[commands.len() - 1].find_subcommand(&word));
            spelt.push((None, word));
            continue;
        };
        // After a variable that was not set, a flag such as --dry-run must not vanish into a value.
        let is_value = |next: &OsString| {
            flag.arg.is_allow_hyphen_values_set()
                || next.to_str().is_none_or(|next| !next.starts_with("--") || Flag::find(&commands, next).is_none())
        };
        let value =
            flag.value.map(OsString::from).or_else(|| words.next_if(|next| flag.takes_next_word() && is_value(next)));
        let switch = flag.value.filter(|_| !flag.arg.get_action().takes_values()).and_then(|it| boolean(it).ok());
        let is_empty = value.as_ref().is_some_and(|it| it.is_empty())
            && MAY_BE_EMPTY.contains(&flag.arg.get_long().unwrap_or_default());
        let (id, mut word) = (Some(flag.arg.get_id().clone()), OsString::from(flag.name));
        if switch == Some(false) || is_empty {
            spelt.retain(|(other, _)| *other != id);
            continue;
        }
        if let Some(value) = value.filter(|_| switch.is_none()) {
            word.push("=");
            word.push(value);
        }
        spelt.push((id, word));
    }
    spelt.into_iter().map(|(_, word)| word).chain(words).collect()
}

/// `words` come after the program's name.
pub fn parse(command: Command, words: impl IntoIterator<Item = OsString>) -> Result<clap::ArgMatches, clap::Error> {
    let words = respell(&command, words);
    command.args_override_self(true).no_binary_name(true).try_get_matches_from(words)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn a_line_for_helm_is_spelt_for_our_parser() {
        let root = super::super::Cli::command();
        for (line, expected) in [
            ("-n plan upgrade a b --install=true -i=T", "-n=plan upgrade a b --install -i"),
            ("upgrade -i --install=0 --debug=false a", "upgrade a"),
            ("upgrade --install=yes", "upgrade --install=yes"),
            ("upgrade --description -x --set -a=1 -if -", "upgrade --description=-x --set=-a=1 -if=-"),
            ("upgrade --description --dry-run", "upgrade --description --dry-run"),
            ("upgrade --post-renderer-args --dry-run", "upgrade --post-renderer-args=--dry-run"),
            ("upgrade --wait a -nshop", "upgrade --wait a -nshop"),
            ("upgrade --version 1 --version= --plan= a", "upgrade --plan= a"),
            ("upgrade -- --install=0", "upgrade -- --install=0"),
        ] {
            let words = respell(&root, line.split(' ').map(OsString::from));
            assert_eq!(words.join(" ".as_ref()), expected);
        }
    }
}
