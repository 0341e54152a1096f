//! Carries `lookup` calls from the rendering thread to the caller's, which has the cluster's client.

use std::sync::mpsc::{self, Sender};

use gotemplate::{Engine, Map, Param, Signature, Value};
use serde_json::Value as Json;

use crate::{Result, threads};

/// Answers `lookup`, given an API version, a kind, a namespace and a name. An empty name asks for a list.
///
/// `None` means not found. An error fails the render.
pub type Lookup<'a> = dyn Fn(&str, &str, &str, &str) -> Answer + Sync + 'a;

type Answer = Result<Option<Json>, String>;

type Questions = Sender<([String; 4], Sender<Answer>)>;

/// `None` where there is none to look into.
pub(super) struct Cluster(Option<Questions>);

impl Cluster {
    pub fn serve(self, engine: &mut Engine) {
        if let Some(questions) = self.0 {
            engine.add_function("lookup", Signature::new(&[Param::Str; 4]), move |_, args| Self::ask(&questions, args));
        }
    }

    fn ask(questions: &Questions, args: &[Value]) -> Result<Value, gotemplate::Error> {
        let (reply, answer) = mpsc::channel();
        let question = std::array::from_fn(|index| args[index].text().into_owned());
        let answer = questions.send((question, reply)).ok().and_then(|()| answer.recv().ok());
        match answer.unwrap_or_else(|| Err("the cluster's client has stopped".to_owned())) {
            Ok(Some(object)) => Ok(Value::from(&object)),
            Ok(None) => Ok(Map::new().into()),
            Err(message) => Err(gotemplate::Error::new(message)),
        }
    }
}

/// Runs `render` on a deep stack, and answers its questions until it drops its [`Cluster`].
pub(super) fn serving<T: Send>(
    lookup: Option<&Lookup<'_>>,
    render: impl FnOnce(Cluster) -> Result<T> + Send,
) -> Result<T> {
    let (cluster, questions) = mpsc::channel();
    threads::on_deep_stack(
        move || render(Cluster(lookup.map(|_| cluster))),
        move || {
            for ([api_version, kind, namespace, name], reply) in questions {
                let _ = reply.send(lookup.map_or(Ok(None), |lookup| lookup(&api_version, &kind, &namespace, &name)));
            }
        },
    )
}
