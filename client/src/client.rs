//! The client, and how it is set up, connects and closes.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_actors::{Executor, Exporter, Meter, Services, StepHook};
use callboard_agent::{Adapter, Agent, Model};
use callboard_engine::Result;
use callboard_sdk::{Listing, Source, Workflow};
use callboard_store::private::PrivatePostgres;
use callboard_store::{DedicatedConnection, Store};
use callboard_workspace::project::project_root;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Settings;
use crate::catalog::{CodeFiles, WorkflowCatalog};
use crate::notices::Notifier;

/// The way into callboard from code. It is cheap to clone, and connects on first need.
///
/// A `run` argument is a run's or a batch's id, or a unique start of it. A `stage` is a node's id or name.
///
/// A run that fails is an `Ok` with that status. An `Err` means that the call itself could not be carried out.
///
/// A client from [`Client::builder`] finds only the workflows that it is given. `App::into_client` gives one
/// that also finds workflow files and the built-ins. Call [`close`](Self::close) before the program ends, or
/// the runs that it still has count as crashed.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub settings: Settings,
    pub services: Arc<Services>,
    pub catalog: WorkflowCatalog,
    pub cwd: PathBuf,
    pub project: PathBuf,
    /// What it was built from, unless it was given its settings.
    pub builder: Option<ClientBuilder>,
    /// The clients that carry on other projects' runs, by the folder of the run.
    pub others: Mutex<HashMap<PathBuf, Client>>,
    pub via: String,
    pub store: OnceCell<Store>,
    /// The connection that opened the store, until the executor's writer takes it over.
    pub first_connection: Mutex<Option<DedicatedConnection>>,
    pub executor: OnceCell<Arc<Executor>>,
    /// Sends notices, if a hook is set, once there is an executor.
    pub notifier: OnceLock<Arc<Notifier>>,
    /// Tells batches to start no more rows.
    is_closing: AtomicBool,
}

/// Sets up a [`Client`].
#[derive(Clone, Default)]
#[must_use]
pub struct ClientBuilder {
    settings: Option<Settings>,
    cwd: Option<PathBuf>,
    via: Option<String>,
    catalog: WorkflowCatalog,
    /// Those of its workflows that were given as values, and need no looking for.
    compiled_in: Vec<Workflow>,
    providers: Vec<(String, Arc<dyn Model>)>,
    adapters: Vec<(String, Arc<dyn Adapter>)>,
    step_hook: Option<StepHook>,
}

impl ClientBuilder {
    /// Uses these settings, in place of those of the environment and `callboard.toml`.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Launches runs in this folder and uses the project that it is in, in place of the current one.
    pub fn cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Names this program in a run's history. The commands that the client gives have it as their
    /// [`via`](crate::RunEvent::via).
    pub fn via(self, program: impl Into<String>) -> Self {
        Self { via: Some(program.into()), ..self }
    }

    /// Adds a workflow. Of two with one name, the first added is used.
    pub fn workflow(self, workflow: Workflow) -> Self {
        self.source(vec![workflow])
    }

    /// Adds a place to look for workflows, after those added so far.
    pub fn source(mut self, source: impl Source + 'static) -> Self {
        self.compiled_in
            .extend((&source as &dyn Any).downcast_ref::<Vec<Workflow>>().into_iter().flatten().cloned());
        self.catalog.0.push(Arc::new(source));
        self
    }

    /// Adds a provider, whose models are named `<name>/<id>`.
    pub fn provider(mut self, name: impl Into<String>, provider: impl Model + 'static) -> Self {
        self.providers.push((name.into(), Arc::new(provider)));
        self
    }

    /// Adds an agent runtime, which stages name as the model `<name>/<agent>`.
    pub fn adapter(mut self, name: impl Into<String>, adapter: impl Adapter + 'static) -> Self {
        self.adapters.push((name.into(), Arc::new(adapter)));
        self
    }

    pub(crate) fn step_hook(self, hook: StepHook) -> Self {
        Self { step_hook: Some(hook), ..self }
    }

    /// The client. Only settings that are bad, or that wait for [`Trust`](crate::Trust), fail here.
    pub fn build(self) -> Result<Client> {
        let builder = self.settings.is_none().then(|| self.clone());
        let cwd = self.cwd.map_or_else(std::env::current_dir, std::path::absolute)?;
        let settings = self.settings.map_or_else(|| Settings::load(&cwd), Ok)?;
        let agent = Agent::new(settings.for_agent(), &settings.env)?;
        callboard_sdk::console::also_mask(agent.secrets());
        let agent =
            self.providers.into_iter().fold(agent, |agent, (name, model)| agent.with_provider(&name, model));
        let agent = self
            .adapters
            .into_iter()
            .fold(agent, |agent, (name, adapter)| agent.with_adapter(&name, adapter));
        let exporter = Exporter::from_env(&settings.env)?;
        let code_files = CodeFiles::new(self.catalog.clone());
        Ok(Client(Arc::new(Inner {
            services: Arc::new(Services {
                settings: settings.for_runtime(),
                agent,
                meter: Meter::default(),
                code_files: Box::new(move |cwd| code_files.of(cwd)),
                exporter,
                step_hook: self.step_hook,
            }),
            settings,
            catalog: self.catalog,
            project: project_root(&cwd).to_owned(),
            cwd,
            builder,
            others: Mutex::default(),
            via: self.via.unwrap_or_else(|| "library".into()),
            store: OnceCell::new(),
            first_connection: Mutex::default(),
            executor: OnceCell::new(),
            notifier: OnceLock::new(),
            is_closing: false.into(),
        })))
    }
}

/// The workflows added to `builder` that are part of this program, which is what files may import.
pub fn compiled_in(builder: &ClientBuilder) -> Vec<Workflow> {
    let mut names = HashSet::new();
    builder.compiled_in.iter().filter(|workflow| names.insert(workflow.name())).cloned().collect()
}

impl Client {
    /// Begins to set up a client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The settings in use.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The root of its project, which has the workflows and settings: [`Self::cwd`] or a folder above it.
    pub fn project(&self) -> &Path {
        &self.0.project
    }

    /// The folder in which it launches runs.
    pub fn cwd(&self) -> &Path {
        &self.0.cwd
    }

    /// Every workflow that it can launch by name.
    pub async fn workflows(&self) -> Listing {
        self.0.catalog.list(self.cwd()).await
    }

    /// The workflow of this name, or in this file.
    pub async fn workflow(&self, name_or_file: &str) -> Result<Workflow> {
        self.0.catalog.find(name_or_file, self.cwd()).await
    }

    /// Quits the runs that this process still owns, which leaves them resumable, and disconnects.
    pub async fn close(&self) {
        let others = std::mem::take(&mut *self.0.others.lock());
        futures::future::join_all(others.values().chain([self]).map(Self::disconnect)).await;
    }

    async fn disconnect(&self) {
        self.0.is_closing.store(true, Ordering::SeqCst);
        if let Some(executor) = self.0.executor.get() {
            let quits = executor.roots().into_iter().map(|root| self.quit_own(root));
            let _ = tokio::time::timeout(Duration::from_secs(5), futures::future::join_all(quits)).await;
            if let Some(notifier) = self.0.notifier.get() {
                notifier.finish().await;
            }
            if let Some(exporter) = &self.0.services.exporter {
                let _ = tokio::time::timeout(Duration::from_secs(2), exporter.flush()).await;
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), executor.close()).await;
        }
        callboard_sdk::console::flush();
        let unused = self.0.first_connection.lock().take();
        if let Some(mut connection) = unused {
            connection.close().await;
        }
        if let Some(store) = self.0.store.get() {
            let _ = tokio::time::timeout(Duration::from_secs(1), store.close()).await;
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.0.is_closing.load(Ordering::SeqCst)
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.0.services.agent
    }

    pub(crate) async fn store(&self) -> Result<&Store> {
        self.0.store.get_or_try_init(|| Box::pin(self.connect())).await
    }

    async fn connect(&self) -> Result<Store> {
        let settings = self.settings();
        let private = PrivatePostgres::new(&settings.home);
        let url = match &settings.database_url {
            Some(url) => url.clone(),
            None => private.start().await?,
        };
        let (store, connection) = Store::open(&url, settings.pool_size).await?;
        *self.0.first_connection.lock() = Some(connection);
        if settings.database_url.is_none() {
            let client = Arc::downgrade(&self.0);
            let is_open = move || client.upgrade().is_some_and(|client| !Self(client).is_closing());
            tokio::spawn(private.restart_after_crashes(is_open));
        }
        Ok(store)
    }

    pub(crate) async fn executor(&self) -> Result<&Arc<Executor>> {
        let start = || async {
            let store = self.store().await?;
            let connection =
                self.0.first_connection.lock().take().unwrap_or_else(|| store.dedicated_connection());
            let executor = Executor::start(self.0.services.clone(), store.clone(), connection).await?;
            if let Some(notifier) = Notifier::new(self.settings(), store) {
                let notifier = self.0.notifier.get_or_init(|| notifier).clone();
                executor.spawn(async move { notifier.serve().await });
            }
            Ok(executor)
        };
        self.0.executor.get_or_try_init(|| Box::pin(start())).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").field("cwd", &self.0.cwd).finish_non_exhaustive()
    }
}
