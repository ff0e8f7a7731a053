//! Tables, encodings and `callboard.toml`.

use std::path::Path;

use callboard::Trust;
use callboard_client::rows::InputTable;
use callboard_engine::schema::Schema;
use callboard_workspace::text_file;
use serde_json::json;

use super::mutation::{bytes, pick, rounds, text};

const TABLES: &[(&str, &str)] = &[
    (
        "a.csv",
        "Our list\n\ntext,count,price,flag\n\"a, \"\"b\"\"\",\"1,200\",1.5e3,yes\r\nZoë,3,-0.5,no\nTotal,1203,,\n",
    ),
    ("a.csv", "text;count;price\n=\"007\";1.200;1.234,50\n\"two\nlines\" ; 4;−3\n"),
    ("a.txt", "```\ntext\tother\né\t[1]\n```"),
    ("a.jsonl", "{\"text\": \"é\", \"count\": \"3\"}\n// note\n{\"count\": 3.0, \"other\": [1]},\n"),
    ("a.json", "[\n{\"text\": \"a\"},\n{\"Text\": \"b\", \"flag\": \"y\"}\n]"),
];

fn schema() -> Schema {
    let kinds = [("text", "string"), ("count", "integer"), ("price", "number"), ("flag", "boolean")];
    let properties: serde_json::Map<_, _> =
        kinds.into_iter().map(|(name, kind)| (name.into(), json!({"type": kind}))).collect();
    Schema::new(json!({"type": "object", "properties": properties})).unwrap()
}

#[test]
fn a_damaged_table_gives_objects_in_order_or_is_refused() {
    let fields = schema().fields();
    rounds(4000, |random| {
        let (name, sample) = pick(random, TABLES);
        let (text, fields) = (text(random, &[sample]), pick(random, &[&fields[..], &[]]));
        match InputTable::parse(Path::new(name), &text, fields) {
            Ok(table) => {
                assert!(table.rows.is_sorted_by_key(|row| row.number), "order {text:?}");
                assert!(table.rows.iter().all(|row| row.values.members().is_some()), "objects {text:?}");
            }
            Err(error) => {
                assert!(error.code == "INVALID_INPUTS" && error.help.is_some(), "{error:?} {text:?}")
            }
        }
    });
}

#[test]
fn any_cell_that_a_csv_library_writes_is_read_back() {
    let fields = schema().fields();
    rounds(1000, |random| {
        let cell = |random: &mut _| format!("<{}>", text(random, &["a, \"b\"\nc; d"]).replace('\r', ""));
        let cells = [cell(random), cell(random), cell(random)];
        let mut writer = csv::WriterBuilder::new().delimiter(pick(random, b",;\t|")).from_writer(Vec::new());
        writer.write_record(["text", "count"]).unwrap();
        cells.iter().for_each(|cell| writer.write_record([cell, "1"]).unwrap());
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let rows = InputTable::parse(Path::new("a.csv"), &text, &fields).unwrap().rows;
        let read: Vec<_> = rows.iter().map(|row| row.values.to_value().unwrap()).collect();
        assert_eq!(read, cells.map(|cell| json!({"text": cell, "count": 1})), "{text:?}");
    });
}

#[test]
fn text_with_a_byte_order_mark_is_read_exactly_and_damage_is_never_papered_over() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        text_file::read(file.path()).ok()
    };
    rounds(3000, |random| {
        let text = format!("a{}", text(random, &["café 上 😀\r\n"]).replace(char::is_control, " "));
        let marked = format!("\u{feff}{text}");
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let saved =
            pick(random, &[utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), marked.clone().into_bytes()]);
        assert_eq!(read(&saved), Some(text));
        let damaged = bytes(random, "\u{feff}café 上 😀".as_bytes());
        if damaged.starts_with("\u{feff}".as_bytes()) {
            assert_eq!(read(&damaged).is_some(), str::from_utf8(&damaged).is_ok(), "{damaged:?}");
        }
    });
}

#[test]
fn a_damaged_config_is_read_or_refused_with_its_place() {
    let sample = "[models]\naliases.quick = 'a/b'\n[models.'a/b']\nwindow = 8000\n[providers.a]\nmax_wait = '1h 5m'\n\
        [database]\nlease = \"2s\"\n[acp.x]\ncommand = 'a'\nenv = { A = '1' }\n[notices]\non = ['failed']\n";
    let project = tempfile::tempdir().unwrap();
    rounds(500, |random| {
        let config = bytes(random, sample.as_bytes());
        std::fs::write(project.path().join("callboard.toml"), &config).unwrap();
        if let Err(error) = Trust::of(project.path()) {
            let has_place = ["/callboard.toml:", "/callboard.toml, line "]
                .iter()
                .any(|part| error.message.contains(part));
            let config = String::from_utf8_lossy(&config);
            assert!(error.code == "CONFIG_INVALID" && has_place, "{error:?} {config:?}");
        }
    });
}
