use std::collections::BTreeSet;

use super::{Node, Operand, Pipeline, Template, Term};
use crate::limits;

/// What the parsed templates name anywhere, in branches taken or not.
#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// Chains of field names: `$.Values.image.tag` and `(.Values.image).tag` give `["Values", "image", "tag"]`.
    pub field_chains: BTreeSet<Vec<String>>,
    /// String literals.
    pub strings: BTreeSet<String>,
}

impl Mentions {
    pub(crate) fn add(&mut self, template: &Template) {
        self.add_nodes(template, &template.body);
    }

    fn add_nodes(&mut self, template: &Template, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Action(pipeline) => self.add_pipeline(template, pipeline),
                Node::Template { argument: Some(pipeline), .. } => self.add_pipeline(template, pipeline),
                Node::If(control) | Node::With(control) | Node::Range(control) => limits::recurse(|| {
                    self.add_pipeline(template, &control.pipeline);
                    self.add_nodes(template, &control.body);
                    self.add_nodes(template, &control.otherwise);
                }),
                Node::Text(_) | Node::Template { .. } | Node::Break | Node::Continue => {}
            }
        }
    }

    fn add_pipeline(&mut self, template: &Template, pipeline: &Pipeline) {
        for operand in pipeline.commands.iter().flat_map(|command| command.arguments.iter().chain([&command.head])) {
            let chain = self.add_term(template, operand);
            if !chain.is_empty() {
                self.field_chains.insert(chain);
            }
        }
    }

    /// Adds what the operand's term holds, and returns the operand's own chain.
    fn add_term(&mut self, template: &Template, operand: &Operand) -> Vec<String> {
        let mut chain = Vec::new();
        match &operand.term {
            Term::String => {
                self.strings.insert(operand.string(template).to_string());
            }
            Term::Pipeline(pipeline) => limits::recurse(|| match &pipeline.commands[..] {
                [only] if only.arguments.is_empty() => chain = self.add_term(template, &only.head),
                _ => self.add_pipeline(template, pipeline),
            }),
            _ => {}
        }
        chain.extend(operand.fields(template).map(|(name, _)| String::from_utf8_lossy(name).into_owned()));
        chain
    }
}
