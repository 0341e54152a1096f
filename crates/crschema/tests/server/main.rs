//! The validator against a real API server, which judges the same objects in dry-run creates.

mod generate;
mod generated;
mod oracle;
mod tables;

use xtask::lab::{Lab, Options};

/// One test, so that one control plane serves all three parts.
#[test]
fn the_server_agrees() {
    let lab = Lab::start(Options::default()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| tables::expressions(lab.api()));
        scope.spawn(|| tables::values(lab.api()));
        scope.spawn(|| generated::schemas_and_objects(lab.api()));
    });
}
