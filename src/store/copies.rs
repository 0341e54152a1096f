//! The copies that a run adds to its folder beside the backup.

use std::path::PathBuf;

use serde_json::Value;

use super::folder::{DISPLACED, RESCUED};
use super::{Backup, Role, YamlFile};
use crate::Result;
use crate::base::text::random_suffix;
use crate::cluster::Resource;

impl Backup {
    /// For objects whose fields a CRD is about to hide.
    pub fn rescue_file(&self, resource: &Resource) -> YamlFile {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
        let within = format!("{RESCUED}{time}/{}", Role::CustomResources.folder());
        YamlFile::new(&self.folder, &within, Role::CustomResources, &resource.qualified(), resource)
    }

    /// Saves objects that are about to be overwritten or deleted, and gives their file.
    pub fn keep_displaced(&self, objects: &[Value]) -> Result<PathBuf> {
        let name = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), random_suffix(6));
        let mut file = YamlFile::new(&self.folder, DISPLACED, Role::Objects, &name, &Resource::core("List"));
        objects.iter().try_for_each(|object| file.add(object.clone()))?;
        let path = file.path();
        file.finish().and_then(|_| self.folder.place.sync()).map(|()| path)
    }
}
