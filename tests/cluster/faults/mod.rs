//! At a write of a change or of its way back, chartup is killed before it, killed after it, or refused for good.
//!
//! A seeded sample runs by default, and all with `CHARTUP_FAULTS=all`, which `cargo xtask faults` sets.

mod restore;
mod sweep;
mod trial;
mod upgrade;

use std::collections::BTreeMap;
use std::process::Command;

pub use sweep::sweep;
pub use trial::{Case, Mishap, Survey};
pub use upgrade::Upgrade;
use xtask::lab::Helm;
use xtask::proxy::{Proxy, Request};

use crate::site::Site;

pub type State = BTreeMap<String, String>;

/// The writes that get the faults.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    /// Those of a change that would succeed.
    Run,
    /// Those with which a change that has failed undoes itself.
    Undoing,
    /// Those of the command that reverses a change which has succeeded.
    WayBack,
}

/// A change to make, on a site of its own.
pub trait Scenario: Sized {
    fn new(helm: Helm) -> Self;
    fn site(&self) -> &Site<'static>;
    /// The command line. It fails if the image is `broken`, unless it has a downfall instead.
    fn line(&self, image: &str) -> String;
    /// All that the change is about, in words that are the same at every site.
    fn state(&self) -> State;
    fn assert_data_is_whole(&self);
    fn assert_helm_goes_on(&self);

    /// The write whose refusal fails a change that nothing else can.
    fn is_its_downfall(_: &Request) -> bool {
        false
    }

    /// The command line that reverses the run of this ID.
    fn way_back(&self, id: &str) -> String {
        format!("undo {id}")
    }

    fn recovery(&self) -> &'static str {
        "recover rel"
    }

    /// Whether exit codes 1 and 5 are fixed by running the command again, which leaves `recover` nothing to do.
    fn is_mended_by_repeating() -> bool {
        false
    }

    /// Whether the garbage collector may be quicker than this write.
    fn is_raced(_write: &str) -> bool {
        false
    }

    /// For a change of several runs, the state between them, in which it may stay.
    fn midway() -> Option<State> {
        None
    }

    fn command(&self, line: &str, proxy: &Proxy) -> Command {
        let mut command = self.site().command(line);
        command.env("KUBECONFIG", proxy.kubeconfig());
        command
    }
}
