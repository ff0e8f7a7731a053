//! Working out the signatures by which a call finds its saved result.

use std::sync::Arc;

use callboard_engine::event::CallSpec;
use callboard_engine::fork::Relocation;
use callboard_engine::message::{Part, payload};
use callboard_engine::replay::Sought;
use callboard_engine::signature::{Facet, Signature};
use callboard_engine::{Digest, identity};
use serde_json::{Value, json};

use super::{Ctx, Options};
use crate::model::Thinking;

/// What a stage's prompt was made of, if callboard wrote its wording. It is matched by that.
#[derive(Clone, Debug)]
pub struct PromptData {
    pub(super) text: String,
    /// Whether it is a built-in's, whose name stands for its data in a run that format 1 saved.
    pub(super) is_builtin: bool,
}

/// For the calls whose prompt callboard may reword in a later release.
pub trait MatchedBy {
    /// Has a replay match the call by `data`, whatever its prompt's wording.
    #[must_use]
    fn matched_by(self, data: PromptData) -> Self;
}

/// A stage's signatures, before it is known which turn of which conversation it is. The present one is first.
pub(super) struct StageSignatures {
    signatures: Vec<Signature>,
    renamed: Vec<Signature>,
    pub matches_by_name: bool,
}

impl PromptData {
    /// The values that a built-in has put into a prompt.
    pub fn of_builtin(text: String) -> Self {
        Self { text, is_builtin: true }
    }
}

impl Ctx {
    /// A call other than a stage, whose identity is all of its signature.
    pub(super) fn sought(
        &self,
        name: Arc<str>,
        call: CallSpec,
        identity: impl Fn(&Relocation) -> Digest,
    ) -> Sought {
        let locations = &self.scope().former;
        let [former, renamed] = [locations.certain(), locations.renamed()]
            .map(|folders| folders.iter().map(|folder| Signature::of(identity(folder))).collect());
        let identity = identity(&self.scope().anonymous);
        let signature = Signature::of(identity);
        Sought { name, call, identity, signature, former, renamed, matches_by_name: false }
    }

    /// The hashes of a message from the body: where the run is now, and where it has been.
    pub(super) fn message_hashes(&self, content: &[Part]) -> Vec<Digest> {
        let folders = std::iter::once(&self.scope().anonymous).chain(self.scope().former.certain());
        folders.map(|folder| identity::prompt(&Part::text_of(content), &[], folder)).collect()
    }

    /// `digest` is that of `prompt` where the run is now, and `told` what the body has said since the last turn.
    pub(super) fn sign(
        &self,
        (prompt, images, digest): (&str, &[Part], Digest),
        data: Option<&PromptData>,
        options: &Options,
        told: &[Part],
    ) -> StageSignatures {
        let (scope, facets) = (self.scope(), facets(options, told));
        let sign = |call, folder: &Relocation| {
            let hash = |(facet, text): &(Facet, String)| (*facet, Digest::of([&*folder.json_text(text)]));
            Signature { call, facets: facets.iter().map(hash).collect() }
        };
        let by_data = |folder| Some(sign(identity::data(&data?.text, images, folder), folder));
        let by_prompt = |folder| sign(identity::prompt(prompt, images, folder), folder);
        let (former, renamed) = (scope.former.certain(), scope.former.renamed());
        let mut signatures: Vec<_> =
            std::iter::once(&scope.anonymous).chain(former).filter_map(by_data).collect();
        signatures.push(sign(digest, &scope.anonymous));
        signatures.extend(former.iter().map(by_prompt));
        StageSignatures {
            signatures,
            renamed: renamed.iter().filter_map(by_data).chain(renamed.iter().map(by_prompt)).collect(),
            matches_by_name: data.is_some_and(|data| data.is_builtin),
        }
    }
}

impl StageSignatures {
    pub fn facet(&self, wanted: Facet) -> Option<Digest> {
        self.signatures[0].facets.iter().find(|(facet, _)| *facet == wanted).map(|(_, hash)| *hash)
    }

    pub fn into_sought(self, name: Arc<str>, call: CallSpec, identity: Digest) -> Sought {
        let (mut former, mut renamed) = (self.signatures, self.renamed);
        for signature in former.iter_mut().chain(&mut renamed) {
            signature.call = identity::prompted(identity, signature.call);
        }
        let signature = former.remove(0);
        Sought { name, call, identity, signature, former, renamed, matches_by_name: self.matches_by_name }
    }
}

/// The options that bear on an answer and are set, each as JSON. Their hashes are stored, so neither the
/// keys nor the forms here can change.
fn facets(options: &Options, told: &[Part]) -> Vec<(Facet, String)> {
    let sorted = |names: Option<&Vec<String>>| json!(names.map(std::collections::BTreeSet::from_iter));
    let unless_empty = |names: Option<&Vec<String>>| sorted(names.filter(|names| !names.is_empty()));
    let custom = options.custom_tools.iter().flatten().map(|tool| tool.spec());
    let custom: Vec<_> = custom.map(|spec| json!([spec.name, spec.description, spec.parameters])).collect();
    let tools = [
        ("tools", sorted(options.tools.as_ref())),
        ("excluded", unless_empty(options.excluded_tools.as_ref())),
        ("none", json!(options.no_tools.map(|kind| kind == crate::agent_tool::NoTools::All))),
        ("custom", json!(Some(custom).filter(|custom| !custom.is_empty()))),
        ("mcp", sorted(options.mcp.as_ref().and_then(|mcp| mcp.allow.as_ref()))),
        ("denied", unless_empty(options.mcp.as_ref().map(|mcp| &mcp.deny))),
    ];
    let path = |path: &Option<std::path::PathBuf>| json!(path.as_ref().map(|path| path.to_string_lossy()));
    let folder = [
        ("cwd", path(&options.cwd)),
        ("worktree", path(&options.git_worktree_dir)),
        ("temporary", json!(options.worktree.filter(|&is_temporary| is_temporary))),
        ("base", json!(options.base_branch)),
    ];
    let suffix = options.model.as_ref().and_then(|model| model.rsplit_once(':'));
    let (model, level) = suffix.filter(|(_, level)| level.parse::<Thinking>().is_ok()).unzip();
    let all = [
        (Facet::Tools, set_members(tools)),
        (Facet::Thinking, json!(level.or(options.thinking_level.as_deref()))),
        (Facet::Folder, set_members(folder)),
        (Facet::ForkSource, path(&options.fork_from)),
        (Facet::Messages, json!((!told.is_empty()).then(|| told.iter().map(payload).collect::<Vec<_>>()))),
        (Facet::Schema, json!(options.schema)),
        (Facet::Model, json!(model.or(options.model.as_deref()))),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(facet, value)| (facet, value.to_string()))
        .collect()
}

/// An object of those `members` that are set, so that a new option changes no signature. Null if none is.
fn set_members<const N: usize>(members: [(&str, Value); N]) -> Value {
    let set =
        members.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value));
    json!(Some(set.collect::<serde_json::Map<_, _>>()).filter(|set| !set.is_empty()))
}

#[test]
fn the_text_of_each_facet_never_changes() {
    assert_eq!(facets(&Options::new(), &[]), []);
    let options = Options::new().model("a/b:high").tools(["read", "ls"]).no_tools().cwd("src");
    let options = Options { fork_from: Some("/n1".into()), ..options };
    let texts: Vec<_> = facets(&options, &Part::only_text("hi")).into_iter().map(|(_, text)| text).collect();
    let tools = r#"{"tools":["ls","read"],"none":true}"#;
    assert_eq!(texts, [tools, r#""high""#, r#"{"cwd":"src"}"#, r#""/n1""#, r#"["hi"]"#, r#""a/b""#]);
}
