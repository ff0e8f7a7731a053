//! The guide to a research job, carried out block by block on a smaller file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::column;
use crate::docs::{Page, shell};
use crate::support::{Gate, Reply, World, until};

const ROWS: usize = 50;
/// The rows that are done when the prompt is fixed.
const EARLY: usize = 25;
const FAILING: [&str; 2] = ["Firm 41 ", "Firm 47 "];

#[test]
fn the_guide_works_as_written() {
    let (world, gate, is_mended) = (World::new(), Gate::default(), Arc::new(AtomicBool::new(false)));
    let (held, mended) = (gate.clone(), is_mended.clone());
    world.model.script(move |request| {
        let prompt = request.prompt();
        let firm = prompt.split("Firm ").nth(1).and_then(|rest| rest.get(..2)?.parse::<usize>().ok());
        if prompt.starts_with("Research") {
            let notes = Reply::text(format!("{} https://example.com/", prompt.split(':').next().unwrap()));
            if firm.is_some_and(|row| row > EARLY) { notes.held_by(&held) } else { notes }
        } else if !prompt.contains("Rate this company") {
            Reply::text(format!("A report on {} sources", prompt.matches("https://example.com/").count()))
        } else if !mended.load(SeqCst) && FAILING.iter().any(|firm| prompt.contains(firm)) {
            Reply::refusal(400, "not today")
        } else {
            Reply::structured(json!({"fit": if prompt.contains("robots") { 5 } else { 3 }, "reason": "size"}))
        }
    });
    let count =
        |status: &str| column(&world, "companies", "/status").iter().filter(|own| *own == status).count();
    let mut printed = String::new();
    for block in &Page::read("docs/research-job.md").blocks {
        let text = block.text.as_str();
        match block.file.as_deref().map(|file| (block.language.as_str(), file)) {
            Some(("csv", file)) => {
                let more: String = (3..=ROWS).map(|row| format!("{row:04},Firm {row:02},France\n")).collect();
                world.write(file, text.to_owned() + &more);
            }
            Some(("toml", file)) => {
                world.write(
                    file,
                    format!("{text}[models.\"openai/scripted\"]\ninput_price = 100\noutput_price = 300\n"),
                );
            }
            Some(("diff", file)) => {
                let (old, new) = text.trim_end().split_once('\n').unwrap();
                world.write(file, world.read(file).replace(&old[1..], &new[1..]));
            }
            Some((_, file)) => drop(world.write(file, text)),
            None => {
                for line in text.lines() {
                    let quits = line.starts_with("callboard quit");
                    if quits {
                        until("the early rows are done", || count("completed") == EARLY);
                    }
                    let finished = shell(&world, line).finish().exits(i32::from(line.ends_with("# exits 1")));
                    printed += &format!("$ {line}\n{}{}", finished.stdout, finished.stderr);
                    is_mended.fetch_or(line.ends_with("# exits 1"), SeqCst);
                    if quits {
                        gate.open();
                    }
                }
            }
        }
    }
    println!("{printed}");
    for expected in ["all 50 rows would take about 1.5k tokens and $0.25", "2 of 50 rows failed", "row 42: "]
    {
        assert!(printed.contains(expected), "{expected}");
    }
    assert_eq!(world.model.asked("Research Firm 20 (France):").len(), 1, "research is paid for once");
    assert_eq!(world.model.asked("We sell").len(), ROWS + FAILING.len());
    assert_eq!(column(&world, "companies-2", "/outputs/fit"), ["5"; ROWS]);
    let table = world.read("results.csv");
    assert!(table.starts_with("\u{feff}row,company,country,Account,fit,reason,notes,status,"), "{table}");
    assert!(table.contains("\n3,\"Bolt, Inc\",United States,0018,5,size,"), "{table}");
    assert_eq!(world.read("report.md"), "A report on 50 sources\n");
}
