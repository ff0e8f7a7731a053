//! Files as people save them.

use super::column;
use crate::support::World;

const CLEAN: &str =
    "company,zip_code,staff,revenue,listed\nCafé Acme,007,1200,1.5,true\n\"Bolt, Inc\",,,,false\n";

#[test]
fn every_form_of_a_table_gives_the_same_rows() {
    let world = World::with_fixture();
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = r#"{"company":"Café Acme","zip_code":"007","staff":1200,"revenue":1.5,"listed":true}

        {"Company":"Bolt, Inc","listed":false}"#;
    let forms: [(&str, Vec<u8>); 11] = [
        ("a.csv", format!("```csv\n{CLEAN}```\n").into()),
        ("a.jsonl", format!("# exported\n{}", json.replace("1200", "1200.0").replace("1.5", "\"1.5\"")).into()),
        ("a.csv", CLEAN.into()),
        ("a.csv", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("a.csv", CLEAN.replace('\n', "\r").into()),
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
        ("a.csv", "company,staff\nA,1\n\n\"B,2\nC,3\n", &["row 4: a cell opens a quote"]),
        ("a.csv", "company,city\n(legal name),(seat)\nA,Bonn\n", &["row 2: it could be units"]),
        ("a.csv", "company,staff\nA,many\nB,2\n", &["row 2: input \"staff\""]),
        ("a.csv", "company,Company\nA,B\n", &["two columns are named"]),
        ("a.csv", "compny,staff\nA,1\n", &["did you mean \"company\""]),
        ("a.csv", "A,1\nB,2\n", &["no header", "company"]),
        ("a.csv", "company\n", &["has no rows"]),
        ("a.csv", "name,kind\nA,person\nB,company\nC,person\n", &["row 3: it could be the header"]),
        ("a.csv", "name,kind\nB,company\nC,person\nD,company\n", &["row 2: it could be the header"]),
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
    let warned = world.cli(&["run", "echo-lists", "any=@units.csv"]).exits(0);
    assert!(warned.stdout.contains("USD m") && warned.stdout.contains("Acme"), "{}", warned.stdout);
    assert!(warned.stderr.contains("warning[ROW_LIKE_UNITS]: units.csv, row 2"), "{}", warned.stderr);
}

#[test]
fn no_row_of_a_list_is_taken_for_a_title() {
    let world = World::with_fixture();
    for (text, row) in [
        ("company,city,\nAcme,Bonn,\nBolt,Rome,check this\nCobb,Oslo,\n", 3),
        ("company,city,\nBolt,Rome,check this\n", 2),
        ("company,\nAcme,\nBolt,check this\nCobb,\n", 3),
        ("company\nAcme\nBolt, Inc.\nCobb, Ltd.\nDent, LLC\n", 3),
    ] {
        world.write("a.csv", text);
        let refused = world.cli(&["run", "echo-lists", "any=@a.csv"]).exits(2).stderr;
        assert!(refused.contains(&format!("row {row}: it could be the header")), "{text}: {refused}");
    }
    world.write("a.csv", "Exported on 1 May, by us\ncompany,city\nAcme,Bonn\n");
    let run = world.json(0, &["run", "echo-lists", "any=@a.csv"]);
    assert_eq!(run["outputs"]["result"], r#"[[],[],[{"company":"Acme","city":"Bonn"}]]"#);
}

#[test]
fn bytes_that_are_not_utf8_are_refused_with_their_row_until_their_encoding_is_named() {
    let world = World::with_fixture();
    let each =
        |more: &[&str]| world.cli(&[&["run", "echo-row", "--each", "a.csv", "--id", "b"], more].concat());
    let text = "company;zip_code\r\n\"Müller\r\nund Sohn\";1\r\n\r\nZoë €;2\r\n";
    world.write("a.csv", text);
    each(&[]).exits(0);
    let ids = column(&world, "b", "/runId");

    world.write("a.csv", [text.as_bytes(), b"\"Stray\n\x92s\";3\r\nLast;4\r\n"].concat());
    let refused = each(&[]).exits(2).stderr;
    assert!(refused.contains("a.csv, row 5: the byte 0x92 is not valid UTF-8"), "{refused}");

    let excel = b"company;zip_code\r\n\"M\xfcller\r\nund Sohn\";1\r\n\r\nZo\xeb \x80;2\r\n".to_vec();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (bytes, row, encoding) in [(excel, "row 2", "windows-1252"), (utf16(text), "row 1", "utf-16le")] {
        world.write("a.csv", bytes);
        let refused = each(&[]).exits(2).stderr;
        assert!(refused.contains(row) && refused.contains(&format!("--encoding {encoding}")), "{refused}");
        each(&["--encoding", encoding]).exits(0);
        assert_eq!(column(&world, "b", "/runId"), ids);
    }
    world.write("a.csv", utf16(&format!("\u{feff}{text}")));
    each(&["--encoding", "windows-1252"]).exits(0);
    assert_eq!(column(&world, "b", "/runId"), ids, "a byte order mark comes first");
    assert!(each(&["--encoding", "excel"]).exits(2).stderr.contains("windows-1252"));
}

#[test]
fn every_file_that_a_command_reads_takes_an_encoding() {
    let world = World::with_fixture();
    world.write("names.csv", b"name\n\xcc\xe8\xf0\n");
    world.write("names.txt", b"\n\xcc\xe8\xf0\n");
    world.write("inputs.json", b"{\"names\":\n[\"\xcc\xe8\xf0\"]}");
    for (given, place) in
        [("names=@names.csv", "row 2"), ("names=@names.txt", "line 2"), ("--inputs=inputs.json", "line 2")]
    {
        let refused = world.cli(&["run", "echo-lists", given]).exits(2).stderr;
        assert!(refused.contains(place) && refused.contains("--encoding"), "{refused}");
        let run = world.json(0, &["run", "echo-lists", given, "--encoding", "windows-1251"]);
        assert_eq!(run["inputs"]["names"][0], "Мир");
    }
    for message in [
        &["send", "none", "stage", "--file", "names.txt"][..],
        &["resume", "none", "--message-file", "names.txt"],
    ] {
        assert!(world.cli(message).stderr.contains("FILE_NOT_TEXT"));
        assert!(
            world.cli(&[message, &["--encoding", "windows-1251"]].concat()).stderr.contains("RUN_NOT_FOUND")
        );
    }
}

#[test]
fn no_row_is_dropped_as_totals_or_units() {
    let world = World::with_fixture();
    for (text, companies, warning) in [
        ("company,year\nShell,2024\nTotal,2024\n", "Shell Total", ""),
        ("company,staff\nA,1\nB,2\nC,3\n", "A B C", ""),
        ("company,staff\nA,1\nB,2\nTotal,3\n", "A B Total", "warning[ROW_LIKE_TOTAL]: row 4"),
        ("company,zip_code\nA,pending\nB,10001\nC,10002\n", "A B C", "warning[ROW_LIKE_UNITS]: row 2"),
    ] {
        world.write("a.csv", text);
        let said = world.cli(&["run", "echo-row", "--each", "a.csv", "--id", "b"]).exits(0).stderr;
        assert_eq!(column(&world, "b", "/inputs/company").join(" "), companies);
        assert_eq!(said.matches("ROW_LIKE").count(), usize::from(!warning.is_empty()), "{said}");
        assert!(said.contains(warning), "{said}");
        assert_eq!(column(&world, "b", "/warnings/0/code").concat().is_empty(), warning.is_empty());
    }
}

#[test]
fn results_read_back_as_the_same_values_and_a_spreadsheet_runs_none() {
    let world = World::with_fixture();
    let values = [
        "+49 30 1234",
        "- a list",
        "=1+1",
        "=\"007\"",
        "@home",
        "'tis",
        "'=1+1",
        "''+1",
        "'",
        "\"=x\"",
        "-5",
    ];
    let rows =
        values.map(|value| serde_json::json!({"company": value, "staff": 1, "-note": value}).to_string());
    world.write("a.jsonl", rows.join("\n"));
    world.cli(&["run", "echo-row", "--each", "a.jsonl", "--id", "a"]).exits(0);
    let table = world.cli(&["results", "a"]).exits(0).stdout;
    for record in csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).records() {
        assert!(!record.unwrap().iter().any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{table}");
    }
    world.write("t.csv", table);
    world.cli(&["run", "echo-row", "--each", "t.csv", "--id", "b"]).exits(0);
    assert_eq!(column(&world, "b", "/inputs/company"), values);
    assert_eq!(column(&world, "b", "/otherColumns/-note"), values);
    let lists = world.json(0, &["run", "echo-lists", "rows=@t.csv", "any=@t.csv"]);
    for list in ["rows", "any"] {
        let read: Vec<_> =
            lists["inputs"][list].as_array().unwrap().iter().map(|row| &row["company"]).collect();
        assert_eq!(read, values);
    }
}

#[test]
fn a_value_that_results_had_to_rename_is_read_back_from_its_own_column() {
    let schema = serde_json::json!({"type": "object", "properties": {"status": {"type": "string"}}});
    let fields = callboard_engine::schema::Schema::new(schema).unwrap().fields();
    for columns in ["input.status,status,x", "output.status,status,x", "input.status,status,output.status"] {
        let text = format!("row,{columns}\n2,Active,completed,Dissolved\n");
        let table = callboard_client::rows::InputTable::parse("t.csv".as_ref(), &text, &fields).unwrap();
        assert_eq!(table.rows[0].values.as_str(), r#"{"status":"Active"}"#);
    }
}
