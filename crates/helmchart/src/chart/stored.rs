//! A chart inside another file, such as a saved plan.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Budget, Chart, File};
use crate::threads;

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    /// Base64.
    data: String,
    modified: Option<Timestamp>,
}

impl Chart {
    fn flatten(&self, folder: &str, all: &mut Vec<Stored>) {
        let files = self
            .descriptions
            .iter()
            .chain(&self.values)
            .chain(&self.schema)
            .chain(&self.templates)
            .chain(self.files.iter());
        all.extend(files.map(|File { name, data, modified }| Stored {
            name: format!("{folder}{name}"),
            data: BASE64_STANDARD.encode(data),
            modified: *modified,
        }));
        // A subchart's folder gives it only its place in the order.
        for (index, subchart) in self.subcharts.iter().enumerate() {
            subchart.flatten(&format!("{folder}charts/{index:06}/"), all);
        }
    }
}

impl Serialize for Chart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut all = Vec::new();
        self.flatten("", &mut all);
        all.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Chart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decode = |Stored { name, data, modified }| {
            Ok(File { name, data: BASE64_STANDARD.decode(data).map_err(D::Error::custom)?, modified })
        };
        let files = Vec::deserialize(deserializer)?.into_iter().map(decode).collect::<Result<_, D::Error>>()?;
        threads::on_deep_stack(|| Chart::assemble(files, &mut Budget::default(), 0), || ()).map_err(D::Error::custom)
    }
}
