//! What the stages of the built-ins may do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::builtins::cast::{Cast, asked, play};
use crate::builtins::{design, everything};
use crate::support::{Reply, World};

/// The roles whose command said `word`.
fn roles_that_say(world: &World, word: &str) -> String {
    let requests = world.model.requests();
    let said = requests.iter().filter(|request| request.texts("tool").iter().any(|text| text.contains(word)));
    said.map(Cast::role).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_stage_can_do_its_job_and_only_those_that_declare_it_get_the_network_or_logins() {
    let world = design::world().with_env("GH_TOKEN", "a-token-for-the-test");
    world.write("../user/.config/gh/hosts.yml", "LOGIN");
    world.write("../user/.ssh/id_ed25519", "SSH-KEY");
    world.write("../user/.cache/ms-playwright/chromium", "BROWSER");
    let port = world.model.url().split([':', '/']).nth(4).unwrap().to_owned();
    let probe = format!(
        "(echo > written) 2>/dev/null && echo WRITES; (: < /dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo NETWORK; \
         [ -n \"$GH_TOKEN\" ] && cat ~/.config/gh/hosts.yml ~/.ssh/id_ed25519 && : >~/.git-credentials.lock; \
         playwright-cli 2>/dev/null; cat ~/.cache/ms-playwright/*; true"
    );
    play(&world, move |_, request| {
        let is_first =
            request.messages().last().unwrap()["role"] == "user" && request.tools().contains(&"bash");
        let reads = request.reads().into_iter().map(|path| json!({"path": path}));
        let probing = Reply::call("bash", json!({"command": probe}));
        is_first.then(|| reads.fold(probing, |reply, path| reply.and_call("read", path)))
    });
    let mut refused = BTreeMap::new();
    for (name, (key, more)) in everything() {
        let run = world.json(0, &[&["run", name, &format!("{key}=x")], more].concat());
        let actions =
            run["actions"]["refusals"].as_array().unwrap().iter().map(|it| it["action"].as_str().unwrap());
        let of_files = actions
            .filter(|action| action.contains("/project/") || action.contains("credentials"))
            .map(str::to_owned);
        refused.extend(of_files.map(|action| (name, action)));
    }
    let written = format!("write {}/written", world.project.display());
    assert_eq!(
        refused,
        [("fan-out-and-synthesize", written.clone()), ("generate-and-filter", written)].into()
    );
    assert_eq!(roles_that_say(&world, "NETWORK"), "pull-request references");
    assert_eq!(roles_that_say(&world, "LOGIN"), "pull-request");
    assert_eq!(roles_that_say(&world, "SSH-KEY"), "pull-request");
    let (writers, browsers) = (roles_that_say(&world, "WRITES"), roles_that_say(&world, "BROWSER"));
    assert!(
        ["designer", "orchestrator", "reviewer", "iteration", "solver"]
            .iter()
            .all(|role| writers.contains(role))
    );
    assert!(["designer", "references"].iter().all(|role| browsers.contains(role)), "{browsers}");
    assert!(!asked(&world, "branch").is_empty() && !writers.contains("branch"));
}
