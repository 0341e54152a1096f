//! Evaluates pipelines, calls and fields.

use bstr::ByteSlice;

use super::{Context, Outcome, Scope, arguments};
use crate::function::{Body, Function};
use crate::syntax::{Operand, Pipeline, Span, Term};
use crate::{Error, ErrorKind, Param, Signature, Value, limits};

/// What an operand is called with.
struct Call<'a> {
    arguments: &'a [Operand],
    /// The result of the command before, which becomes the last argument.
    piped: Option<Outcome>,
    span: &'a Span,
}

impl<'a> Call<'a> {
    fn bare(span: &'a Span) -> Self {
        Self { arguments: &[], piped: None, span }
    }

    fn count(&self) -> usize {
        self.arguments.len() + usize::from(self.piped.is_some())
    }
}

impl Context<'_> {
    pub(super) fn pipeline(&mut self, scope: Scope<'_>, pipeline: &Pipeline) -> Result<Outcome, Error> {
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command.head.term, Term::Nil) {
                return Err(scope.error(&command.span, "nil is not a command"));
            }
            let call = Call { arguments: &command.arguments, piped, span: &command.span };
            piped = Some(self.operand(scope, &command.head, call)?.and_then(super::outcome));
        }
        let result = piped.flatten();
        for &variable in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(scope, variable, &pipeline.span)? = result.clone();
            } else {
                self.variables.push((variable, result.clone()));
            }
        }
        Ok(result)
    }

    fn operand(&mut self, scope: Scope<'_>, operand: &Operand, call: Call<'_>) -> Result<Outcome, Error> {
        if !operand.has_fields() {
            return self.term(scope, operand, call);
        }
        let mut receiver = self.term(scope, operand, Call::bare(&operand.span))?;
        let mut call = Some(call);
        for (name, end) in operand.fields(scope.template) {
            let Some(value) = receiver else { break };
            if value.is_nil() {
                return Err(nil_field(scope, operand, name, end));
            }
            // Only the last field takes the arguments.
            let call = call.take_if(|_| end == operand.span.end).unwrap_or(Call::bare(&operand.span));
            receiver = self.field(scope, &value, name, call)?;
        }
        Ok(receiver)
    }

    fn term(&mut self, scope: Scope<'_>, operand: &Operand, call: Call<'_>) -> Result<Outcome, Error> {
        match &operand.term {
            Term::Function(number) => self.call(scope, self.engine.function(*number), call),
            _ if call.count() > 0 => Err(scope.error(call.span, "can't give an argument to what is not a function")),
            Term::Dot => Ok(scope.dot.clone()),
            Term::Variable(variable) => self.variable(scope, *variable, call.span).map(|value| value.clone()),
            Term::Pipeline(pipeline) => limits::recurse(|| self.pipeline(scope, pipeline)),
            Term::Nil => Ok(None),
            Term::Bool(flag) => Ok(Some(Value::Bool(*flag))),
            Term::String => Ok(Some(operand.string(scope.template).into())),
            Term::Number(number) => {
                arguments::number(number, Param::Any).map(Some).map_err(|error| scope.place(call.span, error))
            }
        }
    }

    fn field(&mut self, scope: Scope<'_>, receiver: &Value, name: &[u8], call: Call<'_>) -> Result<Outcome, Error> {
        if let Some(method) = receiver.method(name) {
            let span = call.span;
            let arguments = self.arguments(scope, method.name, Signature::new(method.params), call)?;
            let result = (method.call)(receiver, &arguments);
            return result.map(Some).map_err(|error| scope.place(span, error.in_function(method.name)));
        }
        let found = match receiver {
            Value::Map(map) => Some(map.get(name).unwrap_or_else(|| map.go_type().element.zero())),
            Value::Object(object) => object.field(&String::from_utf8_lossy(name)),
            _ => None,
        };
        let name = name.as_bstr();
        match found {
            None => {
                Err(scope.error(call.span, format!("can't evaluate field {name} in type {}", receiver.type_name())))
            }
            Some(_) if call.count() > 0 => {
                Err(scope.error(call.span, format!("{name} is not a method but has arguments")))
            }
            found => Ok(found),
        }
    }

    fn call(&mut self, scope: Scope<'_>, function: &Function, call: Call<'_>) -> Result<Outcome, Error> {
        let span = call.span;
        let result = match &function.body {
            Body::StopAt(truth) => return self.short_circuit(scope, function, *truth, call),
            Body::Pure(body) => body(&self.arguments(scope, function.name, function.signature, call)?),
            Body::Drawing(kind, body) => {
                let arguments = self.arguments(scope, function.name, function.signature, call)?;
                let site = format!("{}:{}", scope.template.source.name, span.start);
                self.engine.tape.borrow_mut().draw(site, (function.name, *kind, *body), &arguments)
            }
            Body::Hosted(body) => {
                let arguments = self.arguments(scope, function.name, function.signature, call)?;
                body(self, &arguments)
            }
        };
        let result = result.and_then(|value| self.check_size(&value).map(|()| Some(value)));
        result.map_err(|error| scope.place(span, error.in_function(function.name)))
    }

    fn check_size(&self, result: &Value) -> Result<(), Error> {
        if limits::held() > self.held_at_start + limits::HELD_BYTES {
            let limit = limits::HELD_BYTES >> 20;
            return Err(limits::exceeded(format!("the template's values take more than the limit of {limit} MiB")));
        }
        limits::check_bytes(result.bytes().len())
    }

    fn short_circuit(
        &mut self,
        scope: Scope<'_>,
        function: &Function,
        truth: bool,
        call: Call<'_>,
    ) -> Result<Outcome, Error> {
        arguments::check_count(function.name, function.signature, call.count())
            .map_err(|e| scope.place(call.span, e))?;
        let mut last = Value::Nil;
        for operand in call.arguments {
            last = self.argument(scope, operand, Param::Any)?;
            if last.is_true() == truth {
                return Ok(Some(last));
            }
        }
        Ok(call.piped.unwrap_or(Some(last)))
    }

    fn arguments(
        &mut self,
        scope: Scope<'_>,
        name: &str,
        signature: Signature,
        call: Call<'_>,
    ) -> Result<Vec<Value>, Error> {
        arguments::check_count(name, signature, call.count()).map_err(|error| scope.place(call.span, error))?;
        let param = |index: usize| signature.fixed.get(index).copied().or(signature.rest).unwrap_or(Param::Any);
        let mut values = Vec::with_capacity(call.count());
        for operand in call.arguments {
            values.push(self.argument(scope, operand, param(values.len()))?);
        }
        if let Some(piped) = call.piped {
            values.push(arguments::convert(piped, param(values.len())).map_err(|error| scope.place(call.span, error))?);
        }
        Ok(values)
    }

    fn argument(&mut self, scope: Scope<'_>, operand: &Operand, param: Param) -> Result<Value, Error> {
        let converted = match &operand.term {
            Term::Number(number) => arguments::number(number, param),
            _ => arguments::convert(self.operand(scope, operand, Call::bare(&operand.span))?, param),
        };
        converted.map_err(|error| scope.place(&operand.span, error))
    }
}

fn nil_field(scope: Scope<'_>, operand: &Operand, name: &[u8], end: usize) -> Error {
    let path = scope.template.text(&operand.span);
    let nil = String::from_utf8_lossy(scope.template.text(&(operand.span.start..end - name.len() - 1)));
    let nil = if nil.is_empty() { "." } else { &nil };
    let message = format!("nil pointer evaluating interface {{}}.{}: {nil} is not set", name.as_bstr());
    let kind = ErrorKind::NilField { nil: nil.to_owned(), path: String::from_utf8_lossy(path).into_owned() };
    scope.place(&operand.span, Error::of_kind(kind, message))
}
