//! A workflow's definition: its name, what it takes and gives, and its body.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use callboard_engine::budget::Budget;
use callboard_engine::mask::Mask;
use callboard_engine::schema::{Field, Schema};
use callboard_engine::{BoxError, Code, Digest, Error, HasCode, Json, Raise, Result, normalize_name};
use callboard_workspace::worktree::Reusable;
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Ctx;
use crate::ctx::RunPlace;

type Body = dyn Fn(Ctx, Json) -> BoxFuture<'static, Result<Json>> + Send + Sync;

/// Something that can be run: a name, the schemas of its inputs and outputs, and a body. It is cheap to clone.
///
/// The inputs and outputs are the fields of two types. Their doc comments, `#[serde(default)]` and
/// `#[schemars(range(...))]` go into the schemas, and bad inputs are refused before there is a run.
#[derive(Clone)]
pub struct Workflow {
    name: Arc<str>,
    description: Arc<str>,
    file: Option<Arc<Path>>,
    /// A hash of its files, unless it is compiled in.
    code: Option<Digest>,
    /// Those files, and the packages that they import.
    imports: Arc<[PathBuf]>,
    is_read_only: bool,
    needs_model: bool,
    auto_attach: bool,
    budget: Budget,
    /// The names of the inputs that give its worktree's folder and base.
    worktree_inputs: Option<(Arc<str>, Option<Arc<str>>)>,
    contract: Arc<Contract>,
    /// Refuses inputs that meet the schema but that the body's type cannot hold.
    fits: fn(&Json) -> Result<()>,
    body: Arc<Body>,
}

/// The schemas are compiled on first use, so that workflows which are not run cost nothing.
struct Contract {
    describe: Box<dyn Fn() -> [Value; 2] + Send + Sync>,
    compiled: OnceLock<Result<[Schema; 2]>>,
}

impl Workflow {
    /// A workflow whose inputs and outputs are the fields of `I` and `O`. Use `()` for none.
    pub fn new<I, O, E, Fut>(name: &str, body: impl Fn(Ctx, I) -> Fut + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<O, E>> + Send + 'static,
    {
        let describe =
            || [schema_of::<I>(settings()), schema_of::<O>(settings().for_serialize())].map(as_object);
        Self::assemble(
            name,
            Box::new(describe),
            |inputs| decode::<I>(inputs).map(drop),
            move |ctx, inputs| {
                let running = decode(&inputs).map(|inputs| body(ctx, inputs));
                async { Json::of(&running?.await.map_err(|error| Error::wrap(Code::WorkflowFailed, error))?) }
                    .boxed()
            },
        )
    }

    /// A workflow whose inputs and outputs are known only as JSON Schemas of objects.
    pub fn untyped<Fut>(
        name: &str,
        inputs: Value,
        outputs: Value,
        body: impl Fn(Ctx, Json) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<Json>> + Send + 'static,
    {
        let describe = Box::new(move || [inputs.clone(), outputs.clone()]);
        Self::assemble(name, describe, |_| Ok(()), move |ctx, inputs| body(ctx, inputs).boxed())
    }

    fn assemble(
        name: &str,
        describe: Box<dyn Fn() -> [Value; 2] + Send + Sync>,
        fits: fn(&Json) -> Result<()>,
        body: impl Fn(Ctx, Json) -> BoxFuture<'static, Result<Json>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: normalize_name(name).into(),
            description: "".into(),
            file: None,
            code: None,
            imports: Arc::default(),
            is_read_only: false,
            needs_model: false,
            auto_attach: false,
            budget: Budget::new(),
            worktree_inputs: None,
            contract: Arc::new(Contract { describe, compiled: OnceLock::new() }),
            fits,
            body: Arc::new(body),
        }
    }

    /// Says what it does, for `list`.
    #[must_use]
    pub fn with_description(self, description: &str) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Refuses to launch it when no model is configured, instead of blocking at its first stage.
    #[must_use]
    pub fn require_model(self) -> Self {
        Self { needs_model: true, ..self }
    }

    /// Limits what a run of it may spend, unless its launch or a resume sets other limits. As a child,
    /// it is under the budgets of the runs around it too.
    #[must_use]
    pub fn with_budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Makes `read-only` the default mode of its stages and of its children's. Unlike a stage's own mode,
    /// that gives way to `--sandbox` and `callboard.toml`.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Opens the live view when a person launches it at a terminal.
    #[must_use]
    pub fn auto_attach(self) -> Self {
        Self { auto_attach: true, ..self }
    }

    /// Runs it in a reusable git worktree whenever the input named `dir` is not blank. A new worktree
    /// starts from what the input named `base_branch` gives, or else from `HEAD`.
    #[must_use]
    pub fn worktree_from_inputs(self, dir: &str, base_branch: Option<&str>) -> Self {
        Self { worktree_inputs: Some((dir.into(), base_branch.map(Arc::from))), ..self }
    }

    /// Names the file that defines it, where a resume will look for it again.
    #[must_use]
    pub fn defined_in(self, file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into().into()), ..self }
    }

    /// Its name, in lower case with hyphens.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The file that defines it, unless it is compiled in.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Its own limits on what a run may spend.
    pub fn budget(&self) -> Budget {
        self.budget
    }

    /// What it takes.
    pub fn inputs(&self) -> Result<Vec<Field>> {
        Ok(self.schemas()?[0].fields())
    }

    /// What it gives.
    pub fn outputs(&self) -> Result<Vec<Field>> {
        Ok(self.output_schema()?.fields())
    }

    /// `inputs` with defaults filled in, or all that is wrong with them.
    pub fn resolve_inputs(&self, inputs: &Json) -> Result<Json> {
        let invalid = |error: Error| {
            let help = format!("`callboard inputs {}` lists what it takes", self.name);
            if error.is(Code::InvalidInputs) { error.with_help(help) } else { error }
        };
        let resolved = self.schemas()?[0].resolve_inputs(&self.name, inputs).map_err(invalid)?;
        (self.fits)(&resolved).map_err(|error| {
            invalid(Error::new(Code::InvalidInputs, format!("invalid inputs for {}: {error}", self.name)))
        })?;
        Ok(resolved)
    }

    pub(crate) fn output_schema(&self) -> Result<&Schema> {
        Ok(&self.schemas()?[1])
    }

    /// The worktree that `inputs` ask for, if any.
    fn worktree(&self, inputs: &Json, launched_in: &Path) -> Result<Option<Arc<Reusable>>> {
        let Some((dir, base)) = &self.worktree_inputs else { return Ok(None) };
        let text = |name: &str| inputs.member(name)?.decode::<String>().ok();
        let Some(dir) = text(dir).filter(|dir| !dir.trim().is_empty()) else { return Ok(None) };
        let base = base.as_deref().and_then(text);
        Ok(Some(Arc::new(Reusable::locate(Path::new(dir.trim()), base.as_deref(), launched_in)?)))
    }

    /// Gives `place` this workflow's imports and default mode, and the worktree that its inputs ask for, which
    /// [`Self::start`] then sets up.
    pub(crate) fn apply_to(&self, place: &mut RunPlace) -> Result<Option<Arc<Reusable>>> {
        place.is_read_only |= self.is_read_only;
        if place.imports.is_empty() {
            place.imports = self.imports.clone();
        } else if !self.imports.is_empty() {
            place.imports = [&*place.imports, &*self.imports].concat().into();
        }
        let worktree = self.worktree(&place.inputs, &place.launched_in())?;
        if let Some(worktree) = &worktree {
            (place.cwd, place.worktree) = (worktree.default_cwd(), Some(worktree.clone()));
        }
        Ok(worktree)
    }

    pub(crate) fn start(
        &self,
        ctx: Ctx,
        inputs: Json,
        worktree: Result<Option<Arc<Reusable>>>,
    ) -> BoxFuture<'static, Result<Json>> {
        let body = self.body.clone();
        async move {
            set_up(worktree?).await?;
            body(ctx, inputs).await
        }
        .boxed()
    }

    fn schemas(&self) -> Result<&[Schema; 2]> {
        let compiled = self.contract.compiled.get_or_init(|| {
            if self.name.is_empty() {
                return Err(Error::new(Code::InvalidDefinition, "a workflow has no name")
                    .with_help("name it with letters, digits and hyphens"));
            }
            let [inputs, outputs] = (self.contract.describe)();
            Ok([Schema::new(inputs)?, Schema::new(outputs)?])
        });
        compiled.as_ref().map_err(Error::clone)
    }
}

/// What a language host says of a workflow that it has loaded. As a trait, it stays out of the API that authors see.
pub trait Hosted {
    /// Refuses inputs that meet the schema, but that a body in another language cannot hold.
    #[must_use]
    fn refusing(self, fits: fn(&Json) -> Result<()>) -> Self;

    /// Gives the hash of the files that define it.
    #[must_use]
    fn with_code(self, code: Digest) -> Self;

    /// Names the files and folders of its code, which no stage may write.
    #[must_use]
    fn with_imports(self, imports: Arc<[PathBuf]>) -> Self;
}

impl Hosted for Workflow {
    fn refusing(self, fits: fn(&Json) -> Result<()>) -> Self {
        Self { fits, ..self }
    }

    fn with_code(self, code: Digest) -> Self {
        Self { code: Some(code), ..self }
    }

    fn with_imports(self, imports: Arc<[PathBuf]>) -> Self {
        Self { imports, ..self }
    }
}

/// What it takes to launch a workflow. As a trait, it stays out of the API that authors see.
pub trait Launchable {
    /// The version of its code: a hash of its files, or else of this program, which is cached in `home`.
    fn code(&self, home: &Path) -> Digest;

    /// [`Workflow::resolve_inputs`] with credentials masked, as a run keeps them and its body gets them.
    fn saved_inputs(&self, inputs: &Json, secrets: &Mask) -> Result<Json>;

    /// Whether a launch is refused when no model is configured.
    fn needs_model(&self) -> bool;

    /// Whether a launch at a terminal opens the live view.
    fn auto_attaches(&self) -> bool;

    /// Whether its inputs may ask for a worktree.
    fn has_worktree(&self) -> bool;

    /// Makes or checks that worktree before a run is admitted or claimed, so that a failure changes no run.
    fn set_up_worktree(&self, inputs: &Json, launched_in: &Path) -> impl Future<Output = Result<()>> + Send;
}

impl Launchable for Workflow {
    fn code(&self, home: &Path) -> Digest {
        self.code.unwrap_or_else(|| crate::executable::digest(home))
    }

    fn saved_inputs(&self, inputs: &Json, secrets: &Mask) -> Result<Json> {
        let mut resolved = self.resolve_inputs(inputs).map_err(|error| secrets.masked(error))?;
        if !secrets.apply(&mut resolved) {
            return Ok(resolved);
        }
        self.resolve_inputs(&resolved).map_err(|error| {
            error.with_help(
                "a credential in an input is masked: have the workflow read it from the environment",
            )
        })
    }

    fn needs_model(&self) -> bool {
        self.needs_model
    }

    fn auto_attaches(&self) -> bool {
        self.auto_attach
    }

    fn has_worktree(&self) -> bool {
        self.worktree_inputs.is_some()
    }

    async fn set_up_worktree(&self, inputs: &Json, launched_in: &Path) -> Result<()> {
        set_up(self.worktree(inputs, launched_in)?).await
    }
}

impl std::fmt::Debug for Workflow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Workflow").field(&self.name).finish()
    }
}

async fn set_up(worktree: Option<Arc<Reusable>>) -> Result<()> {
    match worktree {
        Some(worktree) => worktree.set_up().await,
        None => Ok(()),
    }
}

/// Schemas with nothing to look up, which is what models and `inputs` read best.
pub(crate) fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    })
}

pub(crate) fn schema_of<T: JsonSchema>(settings: SchemaSettings) -> Value {
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// `()` stands for an object with no keys.
fn as_object(schema: Value) -> Value {
    if schema["type"] == "null" { json!({"type": "object"}) } else { schema }
}

fn decode<I: DeserializeOwned>(inputs: &Json) -> Result<I> {
    inputs.decode().or_else(|error| match inputs.as_str() {
        "{}" => Json::null().decode().map_err(|_| error),
        _ => Err(error),
    })
}
