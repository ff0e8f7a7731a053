//! Workflow files as a [`Source`].

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use callboard_engine::{Code, Digest, Error, ErrorKind, HasCode, Raise, Result, normalize_name};
use callboard_sdk::runtime::{Bridge, Hosted};
use callboard_sdk::{Ctx, Diagnostic, Listing, Source, Workflow, console};
use callboard_workspace::project::project_root;
use callboard_workspace::trust::covers_code;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;

use crate::definition::{Identity, builtin};
use crate::discovery::{Discovery, is_named};
use crate::errors::Thrown;
use crate::imports::{Sources, is_module};
use crate::pool::HostPool;
use crate::snapshot::CodeSnapshot;
use crate::trust;

const LONGEST_IMPORT: Duration = Duration::from_secs(60);
/// How long a listing remembers that an unchanged file failed to import. The cause may lie outside the file.
const RETRY_IMPORT: Duration = Duration::from_secs(600);
const SKIPPED: &str = "skipped, as this project is not trusted; read it, then run `callboard trust`";

/// The TypeScript and JavaScript workflows of a project. Node is started only to load a file.
///
/// As a source, it passes over the files of a project that is not trusted. A file that the program itself
/// gives to [`inspect`](Self::inspect) or [`child`](Self::child) needs none.
pub struct WorkflowFiles {
    trusts_all: bool,
    home: Option<PathBuf>,
    builtins: Arc<[Workflow]>,
    /// By launch folder and file. While a file's code is unchanged, its runs share its host.
    loaded: Mutex<HashMap<(PathBuf, PathBuf), Loaded>>,
}

struct Loaded {
    module: Module,
    snapshot: Arc<CodeSnapshot>,
    /// Taken before the import, so that a change during it is noticed.
    fingerprint: ImportFingerprint,
    at: Instant,
}

/// What a snapshot cannot show: that an import now leads to another file, or that packages were installed.
#[derive(PartialEq)]
struct ImportFingerprint {
    sources: Digest,
    packages: Vec<SystemTime>,
}

impl ImportFingerprint {
    fn of(file: &Path) -> Self {
        let changed = |dir: &Path| dir.join("node_modules").metadata().ok()?.modified().ok();
        Self { sources: Sources::of(file).digest(), packages: file.ancestors().filter_map(changed).collect() }
    }
}

/// What one file gave.
#[derive(Clone, Default)]
struct Module {
    workflows: Vec<Workflow>,
    diagnostics: Vec<Diagnostic>,
}

impl WorkflowFiles {
    /// A source for `ClientBuilder::source`. Its files can
    /// import `builtins` from `callboard/builtin`.
    pub fn new(builtins: Vec<Workflow>) -> Self {
        Self { trusts_all: false, home: None, builtins: builtins.into(), loaded: Mutex::default() }
    }

    /// Installs the Node host under this folder, in place of the home that the environment gives.
    #[must_use]
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Evaluates the files of any project, for a program that only works in folders of its own.
    #[must_use]
    pub fn trusted(self) -> Self {
        Self { trusts_all: true, ..self }
    }

    /// The workflows in `file`, and what is wrong with it. This fails only if no file could be loaded.
    pub async fn inspect(&self, file: &Path, cwd: &Path) -> Result<Listing> {
        if !file.is_file() || !is_module(file) {
            return Err(no_such_file(file));
        }
        let mut listing = Listing::default();
        self.import(&self.pool(cwd), file).await?.add_to(&mut listing);
        Ok(listing)
    }

    /// The workflow that `file` exports, for a Rust body to run with [`Ctx::workflow`]. A relative path
    /// starts at the run's folder. Await it before the body has other calls under way.
    pub async fn child(&self, ctx: &Ctx, file: impl AsRef<Path>) -> Result<Workflow> {
        let (file, _loading) = (ctx.cwd().join(file), Loading::begin(ctx));
        let found = if file.is_file() { self.load_file(&file, None, ctx.cwd()).await? } else { None };
        found.ok_or_else(|| no_such_file(&file))
    }

    fn trusts(&self, cwd: &Path) -> bool {
        self.trusts_all || covers_code(cwd)
    }

    /// The files that may be evaluated, and those that wait for trust.
    fn discovery(&self, cwd: &Path) -> (Discovery, Vec<PathBuf>) {
        match self.trusts(cwd) {
            true => (Discovery::of(cwd), Vec::new()),
            false => (Discovery::of_user(cwd), trust::project_files(cwd)),
        }
    }

    fn pool(&self, cwd: &Path) -> Arc<HostPool> {
        HostPool::new(self.home.clone(), cwd, self.builtins.clone())
    }

    /// What `file` gives, which is loaded in `pool` unless it has been loaded as it is now. A failure may
    /// lie outside the file, so it is tried again if it is older than `retry`.
    async fn module(&self, pool: &Arc<HostPool>, file: &Path, cwd: &Path, retry: Duration) -> Result<Module> {
        let (key, fingerprint) = ((cwd.to_owned(), file.to_owned()), ImportFingerprint::of(file));
        let mut loaded = self.loaded.lock().await;
        if let Some(earlier) = loaded.get(&key)
            && earlier.fingerprint == fingerprint
            && earlier.snapshot.is_current(file)
            && !(earlier.module.has_failed() && earlier.at.elapsed() >= retry)
        {
            return Ok(earlier.module.clone());
        }
        let (module, snapshot) = (self.import(pool, file).await?, pool.snapshot.clone());
        loaded.insert(key, Loaded { module: module.clone(), snapshot, fingerprint, at: Instant::now() });
        Ok(module)
    }

    async fn import(&self, pool: &Arc<HostPool>, file: &Path) -> Result<Module> {
        let host = pool.shared_host().await?;
        let asked = host.ask(|ticket| ("load", ticket, file.to_string_lossy()));
        let failure = match tokio::time::timeout(LONGEST_IMPORT, asked).await {
            Ok(Some(report)) if report.kind == "gave" => {
                return self.module_of(pool, file, report.value("a file's definitions")?.decode()?);
            }
            Ok(Some(report)) => report.details::<Thrown>()?.summary(),
            Ok(None) => {
                pool.installation().await?.check_node().await?;
                format!("Node ended while it loaded the file: {}", host.exit_cause())
            }
            Err(_) => {
                host.stop("a file did not finish loading");
                format!("the file did not finish loading in {} s", LONGEST_IMPORT.as_secs())
            }
        };
        Ok(Module::failed(file, console::mask().masked(failure)))
    }

    fn module_of(
        &self,
        pool: &Arc<HostPool>,
        file: &Path,
        exports: Vec<(String, Option<Identity>)>,
    ) -> Result<Module> {
        let (mut module, mut numbers, code) = (Module::default(), Vec::new(), pool.snapshot.version(file));
        let imports: Arc<[PathBuf]> = crate::imports::with_packages(pool.snapshot.reached_from(file)).into();
        let invalid = |message: String| Diagnostic::new(Code::InvalidDefinition, message, Some(file));
        module.diagnostics.extend(exports.is_empty().then(|| invalid("the file exports nothing".into())));
        for (export, identity) in exports {
            match identity {
                None => module
                    .diagnostics
                    .push(invalid(format!("the export {export:?} was not made by workflow()"))),
                Some(Identity::Builtin(name)) => module.workflows.push(builtin(&self.builtins, &name)?),
                Some(Identity::Defined(definition)) if numbers.contains(&definition.number) => {}
                Some(Identity::Defined(definition)) => {
                    numbers.push(definition.number);
                    let entry = Arc::new((pool.clone(), file.to_owned(), normalize_name(&definition.name)));
                    let workflow = definition.into_workflow(move |ctx| {
                        let entry = entry.clone();
                        async move { entry.0.run_body(&entry.1, &entry.2, ctx).await }
                    });
                    let workflow = workflow.defined_in(file).with_code(code).with_imports(imports.clone());
                    module.workflows.push(workflow);
                }
            }
        }
        Ok(module)
    }

    /// Whether `file` may define `name`. A built-in should not have to wait for Node, so a file takes
    /// its place only if the name is the file's own or is written out in its code.
    fn may_define(&self, file: &Path, name: &str) -> bool {
        !self.is_builtin(name) || trust::claims(file, name)
    }

    fn is_builtin(&self, name: &str) -> bool {
        self.builtins.iter().any(|builtin| builtin.name() == name)
    }

    async fn list_all(&self, cwd: &Path) -> Listing {
        let ((Discovery { files, diagnostics }, untrusted), pool) = (self.discovery(cwd), self.pool(cwd));
        self.loaded.lock().await.retain(|(folder, file), _| folder != cwd || files.contains(file));
        let mut listing = Listing::default();
        listing.diagnostics = diagnostics;
        let skipped = untrusted.iter().map(|file| Diagnostic::new(Code::Untrusted, SKIPPED, Some(file)));
        listing.diagnostics.extend(skipped);
        for file in &files {
            match self.module(&pool, file, cwd, RETRY_IMPORT).await {
                Ok(mut module) => {
                    for hidden in
                        module.workflows.extract_if(.., |found| !self.may_define(file, found.name()))
                    {
                        let message =
                            format!("{} is built in; to replace it, name the file after it", hidden.name());
                        module.diagnostics.push(Diagnostic::new(Code::DuplicateName, message, Some(file)));
                    }
                    module.add_to(&mut listing);
                }
                Err(error) => {
                    let message = format!("{error}; {}", error.help.as_deref().unwrap_or_default());
                    listing.diagnostics.push(Diagnostic::new(&error.code, message, Some(file)));
                    break;
                }
            }
        }
        listing
    }

    async fn find_named(&self, name: &str, cwd: &Path) -> Result<Option<Workflow>> {
        let (pool, mut likely_cause) = (self.pool(cwd), None::<Error>);
        let (Discovery { mut files, .. }, untrusted) = self.discovery(cwd);
        files.retain(|file| self.may_define(file, name));
        for file in &files {
            let module = match self.module(&pool, file, cwd, Duration::ZERO).await {
                // Without Node, assume that a file which only mentions a built-in uses it, and does not replace it.
                Err(error)
                    if error.is(Code::NodeNotFound) && self.is_builtin(name) && !is_named(file, name) =>
                {
                    continue;
                }
                module => module?,
            };
            if let Some(workflow) = module.workflows.iter().find(|found| found.name() == name) {
                if let Some(error) = &likely_cause {
                    tracing::warn!("{error}; using {} instead", file.display());
                }
                return Ok(Some(workflow.clone()));
            }
            if module.workflows.is_empty()
                && (is_named(file, name) || !self.is_builtin(name) && Sources::of(file).mention(name))
            {
                likely_cause = likely_cause.or(module.failure());
            }
        }
        if !self.is_builtin(name) {
            let claimant = untrusted.iter().find(|file| trust::claims(file, name));
            likely_cause = likely_cause.or(claimant.map(|file| trust::refusal(file, cwd)));
        } else if let Some(file) = untrusted.iter().find(|file| is_named(file, name)) {
            let (code, file) = (Code::Untrusted.as_ref(), file.display());
            tracing::warn!(code, "{file}: {SKIPPED}. The built-in is used");
        }
        likely_cause.map_or(Ok(None), Err)
    }

    async fn load_file(&self, file: &Path, name: Option<&str>, cwd: &Path) -> Result<Option<Workflow>> {
        if !is_module(file) {
            return Ok(None);
        }
        let file = &file.components().collect::<PathBuf>();
        let module = self.module(&self.pool(cwd), file, cwd, Duration::ZERO).await?;
        let found = module.workflows.iter().find(|found| name.is_none_or(|name| found.name() == name));
        found.cloned().map(Some).ok_or_else(|| {
            module.failure().filter(|_| module.workflows.is_empty()).unwrap_or_else(|| {
                let message =
                    format!("{} no longer defines {}", file.display(), name.unwrap_or("a workflow"));
                Error::new(Code::WorkflowNotFound, message).with_help("export it from that file again")
            })
        })
    }
}

impl Source for WorkflowFiles {
    fn code_files(&self, cwd: &Path) -> Vec<PathBuf> {
        let root = project_root(cwd);
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        // No stage can write `.callboard` in any case, and each path slows the start of its commands.
        let is_exposed =
            |path: &PathBuf| path.strip_prefix(&root).is_ok_and(|path| !path.starts_with(".callboard"));
        Sources::paths_of(&Discovery::of(cwd).files).into_iter().filter(is_exposed).collect()
    }

    fn list<'a>(&'a self, cwd: &'a Path) -> BoxFuture<'a, Listing> {
        self.list_all(cwd).boxed()
    }

    fn find<'a>(&'a self, name: &'a str, cwd: &'a Path) -> BoxFuture<'a, Result<Option<Workflow>>> {
        self.find_named(name, cwd).boxed()
    }

    fn load<'a>(
        &'a self,
        file: &'a Path,
        name: Option<&'a str>,
        cwd: &'a Path,
    ) -> BoxFuture<'a, Result<Option<Workflow>>> {
        async move {
            if is_module(file) && !self.trusts(cwd) && trust::belongs_to_project(file, cwd) {
                return Err(trust::refusal(file, cwd));
            }
            self.load_file(file, name, cwd).await
        }
        .boxed()
    }
}

impl Module {
    fn failed(file: &Path, cause: String) -> Self {
        Self { diagnostics: vec![Diagnostic::new(Code::ImportFailed, cause, Some(file))], ..Self::default() }
    }

    fn has_failed(&self) -> bool {
        self.diagnostics.iter().any(|problem| problem.code == Code::ImportFailed.as_ref())
    }

    fn add_to(self, listing: &mut Listing) {
        listing.workflows.extend(self.workflows);
        listing.diagnostics.extend(self.diagnostics);
    }

    fn failure(&self) -> Option<Error> {
        let Diagnostic { code, message, file, .. } = self.diagnostics.first()?;
        let code = code.parse().unwrap_or(Code::ImportFailed);
        let help = match code {
            Code::InvalidDefinition => "export a definition: `export default workflow({…})`",
            _ => "fix the file; `callboard check FILE` tries it without running it",
        };
        let message = format!("cannot load {}: {message}", file.as_ref()?.display());
        Some(Error::new(code, message).with_kind(ErrorKind::Usage).with_help(help))
    }
}

fn no_such_file(file: &Path) -> Error {
    Error::new(Code::WorkflowNotFound, format!("there is no workflow file {}", file.display()))
        .with_help("give the path of a .ts or .js file")
}

/// Marks a body as busy while it waits for a file to load. A replay would otherwise think it had made all its calls.
struct Loading(Bridge);

impl Loading {
    fn begin(ctx: &Ctx) -> Self {
        let bridge = Bridge::new(ctx);
        bridge.set_busy(true);
        Self(bridge)
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        self.0.set_busy(false);
    }
}
