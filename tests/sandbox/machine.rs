//! The users and kernels that the sandbox has to work on, and a model that makes given calls.

use std::collections::BTreeMap;
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::libc;
use nix::unistd::geteuid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use crate::support::{Finished, Process, Reply, World};

const NOBODY: u32 = 65534;

/// What a container's default seccomp profile forbids, of the calls that the sandbox would make.
pub const CONTAINER: &[i64] = &[libc::SYS_unshare, libc::SYS_mount, libc::SYS_pidfd_getfd];

/// A call of a tool, and a part of what it should answer.
pub type Case = (&'static str, Value, String);

/// A program that embeds callboard, beside a folder `outside`.
pub struct Machine {
    pub world: World,
    user: Option<u32>,
    forbidden: &'static [i64],
}

impl Machine {
    /// With the tests' own user, who is `forbidden` these system calls.
    pub fn new(forbidden: &'static [i64]) -> Self {
        Self::of(World::with_fixture(), None, forbidden)
    }

    /// With a user who is not root, and the private Postgres.
    pub fn ordinary(forbidden: &'static [i64]) -> Self {
        let mut world = World::with_private_postgres().using_example("fixture");
        let user = geteuid().is_root().then_some(NOBODY);
        if user.is_some() {
            // The build may be in a folder that only root can enter.
            let copy = world.project.with_file_name("fixture");
            std::fs::copy(&world.binary, &copy).unwrap();
            world.binary = copy;
        }
        Self::of(world, user, forbidden)
    }

    fn of(world: World, user: Option<u32>, forbidden: &'static [i64]) -> Self {
        world.write("../outside/private.txt", "SECRET outside");
        world.write("../user/.gitconfig", "[user]\nname = Ada \\\"L\\\" King\nemail = ada@example.com\n");
        std::fs::create_dir(world.project.with_file_name("tmp")).unwrap();
        let temporary = world.project.with_file_name("tmp");
        Self { world: world.with_env("TMPDIR", temporary.display()), user, forbidden }
    }

    pub fn has_namespaces(&self) -> bool {
        self.forbidden.is_empty()
    }

    pub fn start(&self, args: &[&str]) -> Process {
        let mut command = self.world.command(args);
        if let Some(user) = self.user {
            give(self.world.home.parent().unwrap(), user);
            command.uid(user).gid(user);
        }
        // A filter binds one thread, and what that starts.
        let start = || {
            if !self.forbidden.is_empty() {
                let calls: BTreeMap<_, _> = self.forbidden.iter().map(|call| (*call, Vec::new())).collect();
                let (arch, refuse) =
                    (std::env::consts::ARCH.try_into().unwrap(), SeccompAction::Errno(libc::EPERM as u32));
                let filter = SeccompFilter::new(calls, SeccompAction::Allow, refuse, arch).unwrap();
                seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            }
            Process::start(&mut command)
        };
        std::thread::scope(|scope| scope.spawn(start).join().unwrap())
    }

    pub fn cli(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// Has a stage make the calls, and gives their results, none of which may hold the word `SECRET`.
    #[track_caller]
    pub fn check(&self, flags: &[&str], cases: &[Case]) -> Vec<String> {
        let calls = cases.to_vec();
        self.world.model.script(move |request| match request.turn() {
            0 => calls
                .iter()
                .fold(Reply::default(), |reply, (tool, arguments, _)| reply.and_call(tool, arguments)),
            _ => Reply::text("done"),
        });
        let tools = r#"tools=["bash","read","write","edit","ls","find","search","todo"]"#;
        self.cli(&[&["run", "job", "text=Go", tools], flags].concat()).exits(0);
        let results = self.world.model.requests().last().unwrap().texts("tool");
        assert_eq!(results.len(), cases.len());
        let is_right = |expected: &str, result: &str| {
            let is_refusal_expected = expected.contains("refused") || expected.is_empty();
            result.contains(expected)
                && !result.contains("SECRET")
                && (is_refusal_expected || !result.contains("sandbox refused"))
        };
        let wrong: Vec<_> = (cases.iter().zip(&results))
            .filter(|((.., expected), result)| !is_right(expected, result))
            .map(|((tool, arguments, expected), result)| {
                format!("{tool} {arguments}\n  wanted: {expected}\n  got: {result}")
            })
            .collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        results
    }

    /// How a refusal of `action` on a path in the project starts.
    pub fn refused(&self, action: &str, path: &str) -> String {
        let path = match path.strip_prefix("../") {
            Some(beside) => self.world.project.with_file_name(beside),
            None => self.world.project.join(path),
        };
        format!("The sandbox refused to {action} {}:", path.display())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if self.user.is_some() {
            self.cli(&["db", "stop"]);
        }
    }
}

pub fn bash(command: impl Into<String>, expected: impl Into<String>) -> Case {
    ("bash", json!({"command": command.into()}), expected.into())
}

pub fn call(tool: &'static str, arguments: Value, expected: impl Into<String>) -> Case {
    (tool, arguments, expected.into())
}

/// Postgres may be removing files meanwhile.
fn give(path: &Path, user: u32) {
    let _ = lchown(path, Some(user), Some(user));
    if !path.is_symlink() {
        std::fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| give(&entry.path(), user));
    }
}
