//! Commands that the kernel confines.

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod job;
#[cfg(target_os = "linux")]
mod linux;
// Built everywhere, so that the compiler checks it everywhere.
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod macos;
mod supervisor;

use std::io;
use std::path::PathBuf;

use self::job::Job;
#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::macos as system;
pub use self::supervisor::{Confined, Supervisor};
use crate::effect::SandboxRefusal;
use crate::environment;
use crate::policy::Policy;

/// A command to confine.
#[derive(Debug)]
pub struct Invocation {
    /// An absolute path.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Where it starts.
    pub cwd: PathBuf,
    /// The variables of which the policy picks some.
    pub inherited: Vec<(String, String)>,
    /// The variables that it gets in any case.
    pub env: Vec<(String, String)>,
}

/// How this machine confines commands.
#[derive(Clone, Debug)]
pub struct Confinement {
    /// What is in force.
    pub means: String,
    /// What is not, and why.
    pub missing: Vec<String>,
}

/// Tries the sandbox out, the first time. It blocks. The error says why no command can be confined.
pub fn confinement() -> Result<Confinement, String> {
    system::probe().map(|(means, missing)| Confinement { means, missing })
}

/// Prepares a command. It blocks.
pub fn confine(policy: &Policy, invocation: Invocation) -> Result<io::Result<Confined>, SandboxRefusal> {
    let refusal = |why| SandboxRefusal {
        action: "run commands".into(),
        reason: format!("this machine cannot confine them, because {why}"),
        setting: None,
    };
    confinement().map_err(refusal)?;
    let Invocation { program, args, cwd, inherited, env: always } = invocation;
    let mut env = environment::variables(policy.scope(), policy.rules(), inherited);
    env.extend(always);
    let job = Job { program, args, cwd, env, rules: policy.rules().clone(), has_namespaces: false };
    Ok(policy.make_temporary().and_then(|()| system::prepare(job)))
}
