//! The page, as a person uses it.

use serde_json::json;

use super::Ui;
use super::browser::Browser;
use crate::support::{Gate, Reply, World, until};

#[test]
fn a_person_watches_a_run_and_steers_a_paused_stage() {
    let (world, before, after) = (World::with_fixture(), Gate::default(), Gate::default());
    let (first, second) = (before.clone(), after.clone());
    world.model.script(move |request| match request.texts("user").len() {
        _ if request.prompt().contains("Write") => Reply::text("# Tides"),
        1 => Reply::text("Never finished").held_by(&first),
        _ => Reply::text("**Moon** first, and then the sun").held_by(&second),
    });
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&ui.url);
    page.see(".empty", "No runs yet");
    assert!(!page.url().contains(&ui.token));

    let run = world.start(&["run", "briefing", "topic=tides", "--id", "r"]);
    world.model.until_requests(1);
    page.click("a.run-row");
    page.click(".card[data-tone=running]");
    page.see(".said", "Plan tides");
    page.push("Pause stage");
    page.see(".card", "Paused");
    page.fill("textarea", "Mind the <moon>");
    page.press("Enter");
    page.see(".held", "Mind the <moon>");
    assert_eq!(world.model.requests().len(), 1);

    // The owner passes tokens on only once it has heard that somebody is watching.
    let asks = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%activity%'";
    until("the page listens", || world.sql(asks) != ["0"]);
    page.push("Resume stage");
    page.see(".draft strong", "Moon");
    assert!(!page.texts(".talk")[0].contains("the sun"));
    assert!(world.model.requests()[1].texts("user").contains(&"Mind the <moon>".into()));
    after.open();
    page.see(".reply", "and then the sun");
    page.see("[data-source=steer]", "Mind the <moon>");
    page.lose(".draft, .held");
    run.finish().exits(0);

    page.see(".run-header .badge", "Completed");
    page.lose(".composer");
    assert_eq!(page.texts(".actions button"), ["", "Fork"]);
    page.press("2");
    page.see(".timeline .legend [data-tone=paused]", "s");
    page.press("4");
    page.see(".costs tr", "openai/scripted");
    page.press("5");
    page.see(".values h1", "Tides");
    let link = page.url();
    page.open(&link);
    page.see(".panel h2", "plan");
    page.see(".values h1", "Tides");

    page.open(&format!("{}/runs/other", ui.origin));
    page.see(".empty", "There is no run");
    page.open(&format!("{}/?token=old", ui.origin));
    page.see(".empty", "The token is missing or old");
    page.open(&ui.url);
    page.see(".run-row", "briefing");
    ui.process.crash();
    page.see(".trouble", "SERVER_UNREACHABLE");
}

#[test]
fn text_stays_text_and_a_question_is_answered_and_the_run_forked() {
    let world = World::with_fixture();
    let image = format!("![chart]({}/chart.png)", world.model.url());
    let markup = format!(
        "<script>alert(1)</script>\n\n{image} <img src=x onerror=alert(2)> [go](javascript:alert(3))"
    );
    world.model.script(move |request| match request.turn() {
        0 if request.prompt().contains("Plan") => {
            Reply::call("bash", json!({"command": "echo '<i>out</i>'"}))
        }
        _ => Reply::text(&markup),
    });
    let inputs = ["topic=<b>tides</b>", "ticket=616581622363398142", "studies=60", "asks=true"];
    world.cli(&[&["run", "briefing", "--id", "r", "--detach"], &inputs[..]].concat()).exits(0);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&ui.url);
    page.see(".top .count", "1");
    page.press("i");
    page.see(".question", "Write up <b>tides</b>?");
    page.push("Yes");
    page.see(".empty", "Nothing is waiting");
    world.cli(&["wait", "r"]).exits(0);

    page.open(&format!("{}/runs/r?stage=plan&view=values", ui.origin));
    page.see(".reply", "<script>alert(1)</script>");
    page.see(".reply", &image);
    page.click(".call summary");
    page.see(".call dd:last-child", "<i>out</i>");
    page.see(".values", "616581622363398142");
    page.see(".values", "<img src=x");
    assert!(page.texts("main :is(script, img), .markdown a").is_empty());

    page.press("Escape");
    page.press("1");
    page.click(".card.group");
    page.see(".node-row", "study-1");
    assert!(page.texts(".node-row").len() < 60, "only the rows in sight are drawn");
    page.fill(".panel input", "study-59");
    page.click(".node-row:has-text('study-59')");
    page.see(".said", "Study 59");

    let paid = world.model.requests().len();
    page.push("Fork from here");
    page.see(".plan", "Reuses 60 and redoes 3");
    page.push("Start the fork");
    page.see(".run-header", "fork of r");
    page.see(".question", "Write up");
    assert_eq!(world.model.requests().len(), paid + 1);
    page.push("Cancel");
    page.push("Cancel for good");
    page.see(".run-header .badge", "Cancelled");
    page.lose(".question");
}

#[test]
fn a_crashed_run_shows_as_that_and_is_resumed_from_the_page() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |_| Reply::text("planned").held_by(&held));
    let run = world.start(&["run", "briefing", "topic=tides", "--id", "r"]);
    world.model.until_requests(1);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&format!("{}/runs/r?token={}", ui.origin, ui.token));
    page.see(".card", "Running");
    run.crash();
    page.see(".run-header .badge", "Crashed");
    page.see(".card", "Pending");
    page.press("p");
    page.see(".card", "Running");
    // The run does not depend on the server that resumed it.
    ui.process.crash();
    gate.open();
    world.cli(&["wait", "r"]).exits(0);
}

#[test]
fn a_batch_shows_its_rows_and_is_paused_and_resumed() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.prompt() {
        prompt if prompt.contains("Plan fog") => Reply::refusal(400, "no such topic"),
        prompt if prompt.contains("Plan rain") => Reply::text("wet").held_by(&held),
        _ => Reply::text("fine"),
    });
    world.write("topics.csv", "topic,asks\ntides,false\nfog,false\nrain,false\nsnow,true\n");
    world.cli(&["run", "briefing", "topic=wind", "--id", "alone"]).exits(0);
    world.cli(&["run", "briefing", "--each", "topics.csv", "--id", "b", "--detach"]).exits(0);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&ui.url);
    page.see("a.run-row", "alone");
    page.click(".chip:has-text('Batches')");
    page.lose("a.run-row:has-text('alone')");
    page.press("j");
    page.press("Enter");
    page.see("a.run-row:has-text('fog')", "no such topic");
    page.press("i");
    page.see(".question", "Write up snow?");
    page.push("No");
    page.see(".empty", "Nothing is waiting");

    page.open(&format!("{}/runs/b", ui.origin));
    page.see(".figures", "2 / 4");
    page.push("Pause");
    page.see("a.run-row:has-text('rain')", "Paused");
    gate.open();
    page.push("Resume");
    page.see("a.run-row:has-text('rain')", "Completed");
    world.cli(&["wait", "b"]).exits(1);
    page.click(".chip:has-text('Failed')");
    page.lose("a.run-row:has-text('rain')");
    page.click("a.run-row");
    page.see(".card[data-tone=failed]", "plan");
}
