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
    let old_link = format!("{}/?token=old", ui.origin);
    let mut page = Browser::at(&old_link);
    page.see(".empty", "The token is missing or old");
    page.open(&ui.url);
    page.see(".empty", "No runs yet");
    assert!(!page.url().contains(&ui.token));

    let run = world.start(&["run", "briefing", "topic=tides", "--id", "r"]);
    world.model.until_requests(1);
    page.click("a.run-row");
    page.click(".card[data-tone=running]");
    page.see(".said", "Plan tides");
    page.see(".draft:not(.late)", "Never");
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
    page.open(&old_link);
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
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("planned"));
    let run = world.start(&["run", "briefing", "topic=tides", "--id", "r"]);
    world.model.until_requests(1);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&format!("{}/runs/r?token={}", ui.origin, ui.token));
    page.see(".card", "Running");
    run.crash();
    page.see(".run-header .badge", "Crashed");
    page.see(".card", "Stopped");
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

#[test]
fn runs_are_searched_and_a_batch_is_paged_to_its_last_row() {
    let world = World::with_fixture();
    world.write("topics.jsonl", (1..=100).map(|n| format!("{{\"topic\": \"t{n}\"}}\n")).collect::<String>());
    world.cli(&["run", "briefing", "--each", "topics.jsonl", "--queue", "q", "--id", "b"]).exits(0);
    world.cli(&["run", "briefing", "topic=Tides", "--queue", "q", "--id", "alone"]).exits(0);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&ui.url);
    page.fill("input", "tIDES");
    page.lose("a.run-row:has(.tag)");
    page.open(&format!("{}/?q=tIDES", ui.origin));
    page.see("a.run-row", "alone");
    assert_eq!(page.texts("a.run-row code"), ["alone"]);
    page.fill("input", "fog");
    page.see(".empty", "No run matches");
    page.click(".top nav a[href='/']");
    assert_eq!(page.typed("input"), "");

    page.click("a.run-row:has(.tag)");
    for (last, rows, button) in [("Row 50", 1..=50, "Next rows"), ("Row 100", 51..=100, "First rows")] {
        page.see("a.run-row", last);
        assert_eq!(page.texts("a.run-row b"), rows.map(|row| format!("Row {row}")).collect::<Vec<_>>());
        assert_eq!(page.texts(".more button"), [button]);
        page.push(button);
    }
    page.see("a.run-row", "Row 50");
}

#[test]
fn what_is_typed_outlasts_a_reload_until_it_is_sent() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::call("ask_user_question", json!({"question": "Which sea?"})));
    world.json(0, &["run", "ask", "text=Work", "--id", "r", "--detach"]);
    let ui = Ui::start(&world, &[]);
    let mut page = Browser::at(&format!("{}/runs/r?token={}", ui.origin, ui.token));
    page.fill(".question input", "the North");
    page.click(".card");
    page.fill("textarea", "half a thought");
    let link = page.url();
    page.open(&link);
    page.see(".composer", "Hold message");
    assert_eq!(
        [page.typed(".panel .question input"), page.typed("textarea")],
        ["the North", "half a thought"]
    );
    page.push("Hold message");
    page.see(".toast", "Held");
    page.open(&link);
    assert_eq!(page.typed("textarea"), "");
    world.json(0, &["cancel", "r"]);
}
