//! A chart that is parsed once and rendered many times, to see what its values do.

use std::collections::{BTreeMap, HashMap};

use gotemplate::{Draw, Map, Param, Signature, Value};
use serde_json::Value as Json;

use super::capabilities::{self, KubeVersion};
use super::compile::TemplateCache;
use super::{Request, ValuesUsage, crd_files, engine};
use crate::values::tree::Node;
use crate::values::{Key, schema};
use crate::{Chart, Result, Values, threads};

/// What `lookup` has found, by API version, kind, namespace and name.
pub type Answers = HashMap<[String; 4], Option<Json>>;

/// The text that each template gives, NOTES.txt aside. A file of a `crds/` is there with no text.
pub type Output = BTreeMap<String, String>;

/// Its renders differ only by their values: the random functions give the same each time, and no cluster is asked.
pub struct ParsedChart<'a> {
    request: Request<'a>,
    root: Node<'a>,
    cache: TemplateCache,
    draws: Vec<Draw>,
}

impl<'a> ParsedChart<'a> {
    /// Runs `work` on a stack that is deep enough for a parsed chart.
    pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
        threads::on_deep_stack(|| Ok(work()), || ())
    }

    /// The request's values, post-renderer and `lookup` are not used, and no schema is checked.
    pub fn new(chart: &'a Chart, request: Request<'a>, answers: Answers) -> Result<Self> {
        let mut engine = engine::new_engine(request.dialect);
        engine.add_function("lookup", Signature::new(&[Param::Str; 4]), move |_, args| {
            let answer = answers.get(&std::array::from_fn(|index| args[index].text().into_owned()));
            Ok(answer.and_then(Option::as_ref).map_or_else(|| Map::new().into(), Value::from))
        });
        let root = Node::read(chart, request.dialect)?;
        Ok(Self { request, root, cache: TemplateCache::new(engine), draws: request.draws.to_vec() })
    }

    /// Renders with the user's values.
    pub fn render(&mut self, user: &Values) -> Result<Output> {
        let (root, values) = self.complete(user)?;
        Ok(self.run(&root, &values)?.0)
    }

    /// Renders, and tells what the chart knows of values even if that fails. Later renders repeat this one's draws.
    pub fn read(&mut self, user: &Values) -> Result<(Result<Output>, ValuesUsage)> {
        let (root, values) = self.complete(user)?;
        let usage = ValuesUsage::start(&root, &values)?;
        let output = self.run(&root, &values).map(|(output, draws)| {
            self.draws = draws;
            output
        });
        Ok((output, usage))
    }

    /// The values that a schema refuses.
    pub fn refused(&self, user: &Values) -> Vec<Key> {
        let checked =
            self.complete(user).and_then(|(root, values)| schema::validate(&root, &values, self.request.dialect));
        checked.err().map(|error| error.keys().to_vec()).unwrap_or_default()
    }

    fn complete(&self, user: &Values) -> Result<(Node<'a>, Map)> {
        let root = self.root.clone().select(user, self.request.dialect)?;
        let values = root.coalesce(user.into(), self.request.dialect)?;
        Ok((root, values))
    }

    fn run(&mut self, root: &Node<'_>, values: &Map) -> Result<(Output, Vec<Draw>)> {
        let request = Request { draws: &self.draws, ..self.request };
        let capabilities =
            capabilities::object(request.capabilities, KubeVersion::of(request.capabilities), request.dialect);
        let (files, draws) = engine::run(root, &request, values, capabilities, &mut self.cache, &|_, _| ())?;
        let files = files.into_iter().filter(|(path, text)| !path.ends_with("NOTES.txt") && !text.trim().is_empty());
        Ok((files.chain(crd_files(root).into_iter().map(|(path, _)| (path, String::new()))).collect(), draws))
    }
}
