//! Files as people save them.

use super::column;
use crate::support::World;

const CLEAN: &str =
    "company,zip_code,staff,revenue,listed\nCafé Acme,007,1200,1.5,true\n\"Bolt, Inc\",,,,false\n";

#[test]
fn every_form_of_a_table_gives_the_same_rows() {
    let world = World::with_fixture();
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = |text: &str| text.chars().map(|c| c as u8).collect();
    let json = r#"{"company":"Café Acme","zip_code":"007","staff":1200,"revenue":1.5,"listed":true}

        {"Company":"Bolt, Inc","listed":false}"#;
    let forms: [(&str, Vec<u8>); 12] = [
        ("a.csv", format!("```csv\n{CLEAN}```\n").into()),
        ("a.csv", format!("{CLEAN}Total,,1200,1.5,\n").into()),
        ("a.jsonl", format!("# exported\n{}", json.replace("1200", "1200.0").replace("1.5", "\"1.5\"")).into()),
        ("a.csv", CLEAN.into()),
        ("a.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("a.csv", latin(&CLEAN.replace('\n', "\r"))),
        ("a.txt", utf16("company\tzip_code\tstaff\trevenue\tlisted\nCafé Acme\t007\t1200\t1.5\tTRUE\nBolt, Inc\t\t\t\tFALSE")),
        ("a.csv", "sep=;\nCompany;Zip Code;Staff;Revenue;Listed\nCafé Acme;007;1.200;1,5;yes\nBolt, Inc;;;;no\n".into()),
        ("a.csv", format!("Company,,,,\nExported on 1 May, by us\n\n{CLEAN},,,,\n\n").into()),
        ("a.csv", " listed , COMPANY ,zip-code,staff,revenue,\n1, Café Acme ,=\"007\",\"1,200\",1.50,\n0, \"Bolt, Inc\"\n".into()),
        ("a.jsonl", json.into()),
        ("a.json", format!("[{}]", json.replace("\n\n", ",")).into()),
    ];
    for (name, bytes) in forms {
        world.write(name, &bytes);
        world.cli(&["run", "echo-row", "--each", name, "--id", "b"]).exits(0);
        let expected = [r#"["Café Acme","007",1200,1.5,true]"#, r#"["Bolt, Inc","",null,null,false]"#];
        assert_eq!(column(&world, "b", "/outputs/result"), expected, "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(world.sql("SELECT count(*)::text FROM callboard.runs"), ["2"], "they are the same two runs");
}

#[test]
fn one_number_in_a_column_of_text_does_not_make_the_first_row_units() {
    let world = World::with_fixture();
    world.write("a.csv", "company,note\nAcme,call first\nBolt,\nCogs,2024\n");
    world.cli(&["run", "echo-row", "--each", "a.csv", "--id", "b"]).exits(0);
    assert_eq!(column(&world, "b", "/inputs/company"), ["Acme", "Bolt", "Cogs"]);
}

#[test]
fn a_bad_row_is_named_before_any_is_paid_for() {
    let world = World::with_fixture();
    for (name, text, expected) in [
        (
            "a.csv",
            "company,staff\nA,1\nB,many\n,3\n",
            &["2 bad rows", "row 3: input \"staff\"", "row 4: required input"][..],
        ),
        ("a.csv", "company,revenue\nA,1\nB,\"1,234\"\n", &["row 3: revenue: 1,234 could be 1234 or 1.234"]),
        ("a.csv", "company,staff\nA,1\nB, Inc,2\n", &["row 3: it has 3 cells"]),
        ("a.csv", "company,staff\n\"A,1\nB,2\n\"C\",3\n", &["row 2: a cell opens a quote"]),
        ("a.csv", "company,revenue usd\nname,millions\nA,1\nB,2\n", &["row 2: it could be units"]),
        ("a.csv", "company,city\n(legal name),(seat)\nA,Bonn\n", &["row 2: it could be units"]),
        ("a.csv", "company,staff\nA,many\nB,2\n", &["row 2: input \"staff\""]),
        ("a.csv", "company,Company\nA,B\n", &["two columns are named"]),
        ("a.csv", "compny,staff\nA,1\n", &["did you mean \"company\""]),
        ("a.csv", "A,1\nB,2\n", &["no header", "company"]),
        ("a.csv", "company\n", &["has no rows"]),
        (
            "a.jsonl",
            "{\"company\":\"A\"}\n\n{\"company\":\"B\"\n7\n",
            &["row 3: it is not valid JSON", "row 4: it is not a JSON object"],
        ),
    ] {
        world.write(name, text);
        let refused = world.cli(&["run", "profile", "--each", name, "--limit", "1"]).exits(2);
        assert!(expected.iter().all(|part| refused.stderr.contains(part)), "{text:?}: {}", refused.stderr);
    }
    assert!(world.model.requests().is_empty());
    assert_eq!(world.json(0, &["status"]), serde_json::json!([]));
}

#[test]
fn a_list_input_takes_the_rows_of_a_csv_file() {
    let world = World::with_fixture();
    world.write("rows.csv", "Our list\r\n\r\nCompany;Staff;Note\r\n007;1.200;x\r\n");
    world.write("names.csv", "name\nAcme, Inc\n\"Bolt\"\n");
    let run = world.json(0, &["run", "echo-lists", "rows=@rows.csv", "names=@names.csv", "any=@rows.csv"]);
    let expected = r#"[[{"company":"007","staff":1200}],["Acme, Inc","Bolt"],[{"Company":"007","Staff":"1.200","Note":"x"}]]"#;
    assert_eq!(run["outputs"]["result"], expected);
    assert!(world.cli(&["run", "echo-lists", "names=@rows.csv"]).exits(2).stderr.contains("one column"));
    world.write("units.csv", "Company,Revenue\n,USD m\nAcme,12\n");
    let refused = world.json(2, &["run", "echo-lists", "any=@units.csv"]);
    assert!(refused["error"]["message"].as_str().unwrap().contains("row 2: it could be units"), "{refused}");
}
