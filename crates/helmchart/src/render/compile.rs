//! Parses a release's templates on two threads, which is the largest part of a render.

use std::collections::HashMap;
use std::sync::{Mutex, mpsc};

use gotemplate::{Compiled, Compiler, Engine};

use super::Request;
use super::engine::{new_engine, template_files};
use super::lookup::Cluster;
use crate::values::tree::Node;
use crate::{Chart, Result, threads};

/// A path, and the place of a text: aliases can bring two charts to one path.
type Key = (String, usize);

/// An engine, and the templates that are ready to be added to it.
pub(super) struct TemplateCache {
    pub engine: Engine,
    compiled: HashMap<Key, Result<Compiled, gotemplate::Error>>,
}

impl TemplateCache {
    pub fn new(engine: Engine) -> Self {
        Self { engine, compiled: HashMap::new() }
    }

    pub fn add(&mut self, path: &str, text: &[u8]) -> Result<(), gotemplate::Error> {
        let compile = || self.engine.compiler().compile(path, text);
        let compiled = self.compiled.entry((path.to_owned(), text.as_ptr().addr())).or_insert_with(compile).clone();
        compiled.map(|compiled| self.engine.add(compiled))
    }
}

impl Drop for TemplateCache {
    /// Freeing a large chart's syntax trees takes a twentieth of its render, and nothing needs to wait for that.
    fn drop(&mut self) {
        self.engine.clear();
        threads::drop_elsewhere(std::mem::take(&mut self.compiled));
    }
}

/// The other thread starts on the chart's own templates, while this one reads the values, which choose the subcharts.
pub(super) fn prepare<'a>(
    chart: &'a Chart,
    request: &Request<'_>,
    cluster: Cluster,
) -> Result<(Node<'a>, TemplateCache)> {
    let mut engine = new_engine(request.dialect);
    cluster.serve(&mut engine);
    let (compiler, (sender, receiver)) = (engine.compiler(), mpsc::channel());
    let backlog = &Mutex::new(receiver);
    template_files(chart, chart.name()).for_each(|file| drop(sender.send(file)));
    let here = move || {
        let root = Node::resolve(chart, request.values, request.dialect)?;
        for (_, node) in root.descendants().into_iter().skip(1) {
            template_files(node.chart, &node.folder).for_each(|file| drop(sender.send(file)));
        }
        drop(sender);
        Result::<_>::Ok((root, work_off(backlog, compiler)))
    };
    let (theirs, ours) = threads::join(|| Ok(work_off(backlog, compiler)), here)?;
    let (root, ours) = ours?;
    Ok((root, TemplateCache { compiled: ours.into_iter().chain(theirs).collect(), engine }))
}

fn work_off(
    backlog: &Mutex<mpsc::Receiver<(String, &[u8])>>,
    compiler: Compiler<'_>,
) -> Vec<(Key, Result<Compiled, gotemplate::Error>)> {
    let compile = |(path, text): (String, &[u8])| {
        let compiled = compiler.compile(&path, text);
        ((path, text.as_ptr().addr()), compiled)
    };
    std::iter::from_fn(|| backlog.lock().ok()?.recv().ok()).map(compile).collect()
}
