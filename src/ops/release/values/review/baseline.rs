//! Something to experiment from, where the new chart fails on the user's values.

use helmchart::values::{Key, get, leaves, put, remove};
use helmchart::{Error, Values};

use super::successor::Search;
use super::trial::{Budget, Trial};
use super::{Old, has_changed_shape};

/// Looks for values with which a chart that fails on the user's does render. Gives the keys that it rejects.
pub fn find_baseline(new: &mut Trial, old: &Old, config: &Values, budget: &Budget) -> Vec<Key> {
    let is_suspect = |key: &Key| {
        let declared = new.usage.declared(key);
        declared < old.declared(key)
            || (declared < key.len() && new.usage.spelled(key) < key.len() && old.knows(key))
            || has_changed_shape(key, &new.usage, old)
    };
    let all: Vec<_> = leaves(config).into_iter().map(|(key, _)| key).collect();
    let likely: Vec<_> = all.iter().filter(|key| is_suspect(key)).collect();
    // A chart that refuses an old key names it, whether or not that ever had a default.
    let undeclared: Vec<_> =
        all.iter().filter(|key| likely.contains(key) || new.usage.declared(key) < key.len()).collect();
    let search = Search::new(new, old, config);
    let guess = |key: &&Key| {
        Some((search.by_name(key, false).or_else(|| search.candidates(key).into_iter().next())?, get(config, key)?))
    };
    let guesses: Vec<_> = likely.iter().filter_map(guess).collect();
    for (suspects, guesses) in [(&likely, &[][..]), (&likely, &guesses), (&undeclared, &[]), (&undeclared, &guesses)] {
        let mut values = config.clone();
        suspects.iter().for_each(|key| _ = remove(&mut values, key));
        guesses
            .iter()
            .filter(|(key, _)| get(config, key).is_none())
            .for_each(|(key, value)| put(&mut values, key, (*value).clone()));
        if new.advance(values, budget) {
            let refused = take_back(new, suspects, config, budget);
            new.rebase(new.values.clone());
            return refused;
        }
    }
    Vec::new()
}

/// Gives the chart as many of the keys as it takes, and returns those that it rejects.
fn take_back(new: &mut Trial, keys: &[&Key], config: &Values, budget: &Budget) -> Vec<Key> {
    let mut values = new.values.clone();
    keys.iter().for_each(|key| put(&mut values, key, get(config, key).cloned().unwrap_or_default()));
    match keys {
        _ if new.advance(values.clone(), budget) || budget.is_spent() => Vec::new(),
        [] => Vec::new(),
        // A key that makes the chart fail on another, or that it still documents, is alive.
        [key] => {
            let is_documented = key.get(new.usage.declared(key)).is_some_and(|name| new.usage.has_example(name));
            let names_it = |error: &Error| {
                error.to_string().split("-->").next().is_some_and(|said| said.contains(&key[key.len() - 1]))
            };
            let is_turned_away = new
                .parsed
                .render(&values)
                .is_err_and(|error| error.is_raised() && (!is_documented || names_it(&error)));
            Vec::from_iter(is_turned_away.then(|| (*key).clone()))
        }
        _ => keys.chunks(keys.len().div_ceil(2)).flat_map(|half| take_back(new, half, config, budget)).collect(),
    }
}
