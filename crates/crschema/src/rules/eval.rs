//! Walks a compiled rule.

use super::compile::{Access, Binding, Expr, Loop, LoopKind, unescape};
use super::value::{Map, Val, any};
use super::{Fault, Outcome, WRONG_TYPE, library};

/// The server's limit on a rule's cost. Our steps only approximate that cost, so to exceed it is no verdict.
const BUDGET: usize = 1_000_000;
const BYTES_PER_STEP: usize = 10;
const TOO_COSTLY: Fault = Fault::Unsupported("it may exceed the server's cost limit");
const NO_SUCH_KEY: Fault = Fault::Error("it reads a field or an item that is absent");

pub fn run<'a>(body: &'a Expr, variables: Vec<Outcome<Val<'a>>>) -> Outcome<bool> {
    let mut machine = Machine { variables, steps: 0 };
    let outcome = machine.test(body);
    machine.spend(0).and(outcome)
}

struct Machine<'a> {
    /// A variable's fault counts only if the variable is read.
    variables: Vec<Outcome<Val<'a>>>,
    steps: usize,
}

/// One turn of a loop: the index or key, and the item or value.
type Turn<'a> = (Val<'a>, Outcome<Val<'a>>);

impl<'a> Machine<'a> {
    fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > BUDGET { Err(TOO_COSTLY) } else { Ok(()) }
    }

    fn test(&mut self, expr: &'a Expr) -> Outcome<bool> {
        self.eval(expr)?.into_bool()
    }

    fn eval(&mut self, expr: &'a Expr) -> Outcome<Val<'a>> {
        self.spend(1)?;
        match crate::with_stack(|| self.step(expr))? {
            Val::Complaints => Err(Fault::Unsupported("it reads the messages of a format")),
            value => Ok(value),
        }
    }

    fn step(&mut self, expr: &'a Expr) -> Outcome<Val<'a>> {
        Ok(match expr {
            Expr::Null => Val::Null,
            Expr::Bool(value) => Val::Bool(*value),
            Expr::Int(value) => Val::Int(*value),
            Expr::Uint(value) => Val::Uint(*value),
            Expr::Double(value) => Val::Double(*value),
            Expr::Text(text) => Val::Text(text.into()),
            Expr::Bytes(bytes) => Val::Bytes(bytes.into()),
            Expr::Type(name) => Val::Type(name),
            Expr::Pattern(regex) => Val::Pattern(regex),
            Expr::Variable(place) => self.variables[*place].clone()?,
            Expr::Select(operand, field, access) => reach(self.eval(operand)?, *access, |operand| match operand {
                Val::Map(map) => {
                    map.get(&Val::Text(if map.is_object() { &field.unescaped } else { &field.written }.into()))
                }
                _ if *access == Access::Plain => Err(NO_SUCH_KEY),
                _ => Ok(None),
            })?,
            Expr::Index(sides, access) => {
                let (operand, key) = (self.eval(&sides[0])?, self.eval(&sides[1]));
                reach(operand, *access, |operand| index(operand, key?))?
            }
            Expr::List(items) => {
                let items = items.iter().filter_map(|(item, is_optional)| self.member(item, *is_optional).transpose());
                Val::list(items.collect::<Outcome<Vec<_>>>()?)
            }
            Expr::Map(entries) => {
                let mut built = Vec::new();
                for (key, value, is_optional) in entries {
                    built.extend(Some(self.eval(key)?).zip(self.member(value, *is_optional)?));
                }
                built.reverse();
                Val::Map(Map::Built(built.into()))
            }
            Expr::Logic(decider, terms) => {
                Val::Bool(any(terms.iter().map(|term| Ok(self.test(term)? == *decider)))? == *decider)
            }
            Expr::Conditional(parts) => {
                let branch = if self.test(&parts[0])? { 1 } else { 2 };
                self.eval(&parts[branch])?
            }
            Expr::Fallback { sides, unwraps } => match self.eval(&sides[0])?.into_option()? {
                Some(value) if *unwraps => value,
                Some(value) => Val::optional(Some(value)),
                None => self.eval(&sides[1])?,
            },
            Expr::Bind(binding, parts) => self.bind(*binding, &parts[0], &parts[1])?,
            Expr::Loop(comprehension) => self.comprehension(comprehension)?,
            Expr::Call(family, name, args) => {
                let args = args.iter().map(|arg| self.eval(arg)).collect::<Outcome<Vec<_>>>()?;
                self.spend(library::effort(name, &args))?;
                let result = library::call(*family, name, &args)?;
                self.spend(match &result {
                    Val::Text(text) => text.len() / BYTES_PER_STEP,
                    Val::Bytes(bytes) => bytes.len() / BYTES_PER_STEP,
                    Val::List(list) => list.len(),
                    _ => 0,
                })?;
                result
            }
        })
    }

    fn member(&mut self, expr: &'a Expr, is_optional: bool) -> Outcome<Option<Val<'a>>> {
        if is_optional { self.eval(expr)?.into_option() } else { self.eval(expr).map(Some) }
    }

    fn with(&mut self, variables: &[Outcome<Val<'a>>], body: &'a Expr) -> Outcome<Val<'a>> {
        let outer = self.variables.len();
        self.variables.extend_from_slice(variables);
        let result = self.eval(body);
        self.variables.truncate(outer);
        result
    }

    fn bind(&mut self, binding: Binding, value: &'a Expr, body: &'a Expr) -> Outcome<Val<'a>> {
        let value = self.eval(value);
        if binding == Binding::Plain {
            return self.with(&[value], body);
        }
        let Some(value) = value?.into_option()? else { return Ok(Val::Optional(None)) };
        let result = self.with(&[Ok(value)], body)?;
        Ok(if binding == Binding::OptMap { Val::optional(Some(result)) } else { result })
    }

    fn comprehension(&mut self, comprehension: &'a Loop) -> Outcome<Val<'a>> {
        let Loop { kind, range, has_two_variables, filter, body } = comprehension;
        let turns: Vec<Turn> = match self.eval(range)? {
            Val::List(list) => (0..).map(Val::Int).zip(list.iter()).collect(),
            Val::Map(map) => {
                let value =
                    |key: &Val<'a>| if *has_two_variables { map.get(key)?.ok_or(NO_SUCH_KEY) } else { Ok(key.clone()) };
                map.keys().iter().map(|key| (key.clone(), value(key))).collect()
            }
            _ => return Err(WRONG_TYPE),
        };
        self.spend(turns.len())?;
        let mut turn = |(key, item): &Turn<'a>, body| {
            self.with(&[Ok(key.clone()), item.clone()][usize::from(!has_two_variables)..], body)
        };
        if let LoopKind::All | LoopKind::Exists = kind {
            let decider = *kind == LoopKind::Exists;
            return Ok(Val::Bool(any(turns.iter().map(|it| Ok(turn(it, body)?.into_bool()? == decider)))? == decider));
        }
        // Each result with the key or the item that it belongs to.
        let mut results = Vec::new();
        for current in &turns {
            if filter.as_ref().map_or(Ok(true), |filter| turn(current, filter)?.into_bool())? {
                match (kind, turn(current, body)?) {
                    (LoopKind::ExistsOne | LoopKind::Filter, Val::Bool(false)) => {}
                    (LoopKind::Filter | LoopKind::SortBy, result) => results.push((current.1.clone()?, result)),
                    (_, result) => results.push((current.0.clone(), result)),
                }
            }
        }
        Ok(match kind {
            LoopKind::ExistsOne => Val::Bool(results.len() == 1),
            LoopKind::Filter => Val::list(results.into_iter().map(|(item, _)| item)),
            LoopKind::SortBy => library::sorted(results)?,
            LoopKind::Map => Val::Map(Map::Built(results.into())),
            LoopKind::MapEntries => merged(results.into_iter().map(|(_, entries)| entries))?,
            _ => Val::list(results.into_iter().map(|(_, result)| result)),
        })
    }
}

/// Once a chain of selections has gone through an optional, the rest of it is optional too.
fn reach<'a>(
    operand: Val<'a>,
    access: Access,
    find: impl FnOnce(Val<'a>) -> Outcome<Option<Val<'a>>>,
) -> Outcome<Val<'a>> {
    let is_optional = access == Access::Optional || matches!(operand, Val::Optional(_));
    let found = match operand {
        Val::Optional(_) => {
            operand.into_option()?.filter(|inner| !matches!(inner, Val::Null)).map_or(Ok(None), find)?
        }
        _ => find(operand)?,
    };
    match access {
        Access::Test => Ok(Val::Bool(found.is_some())),
        _ if is_optional => Ok(Val::optional(found)),
        _ => found.ok_or(NO_SUCH_KEY),
    }
}

fn index<'a>(operand: Val<'a>, key: Val<'a>) -> Outcome<Option<Val<'a>>> {
    match (operand, key) {
        (Val::List(list), Val::Int(index)) => usize::try_from(index).ok().and_then(|index| list.get(index)).transpose(),
        (Val::Map(map), Val::Text(name)) if map.is_object() => map.get(&Val::text(unescape(&name))),
        (Val::Map(map), key) => map.get(&key),
        _ => Err(Fault::Unsupported("it indexes by or into an unusual type")),
    }
}

fn merged<'a>(maps: impl Iterator<Item = Val<'a>>) -> Outcome<Val<'a>> {
    let mut entries: Vec<(Val, Val)> = Vec::new();
    for map in maps {
        let Val::Map(map) = map else { return Err(WRONG_TYPE) };
        for key in map.keys() {
            if any(entries.iter().map(|(earlier, _)| earlier.equals(&key)))? {
                return Err(Fault::Error("a key is inserted twice"));
            }
            entries.push((key.clone(), map.get(&key)?.ok_or(NO_SUCH_KEY)?));
        }
    }
    Ok(Val::Map(Map::Built(entries.into())))
}
