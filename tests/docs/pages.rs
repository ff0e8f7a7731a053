//! The README and the pages under `docs/`, taken apart.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
pub struct Page {
    /// From the repository's top.
    pub name: String,
    pub blocks: Vec<Block>,
    /// The code in its sentences and tables.
    pub spans: Vec<String>,
    /// Where its links and images lead.
    pub links: Vec<String>,
    /// What a link may end in, after `#`.
    pub anchors: Vec<String>,
}

/// A block of code, whose fence gives its language and then perhaps the file that it belongs in.
pub struct Block {
    pub language: String,
    pub file: Option<String>,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let files = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let names = names.filter(|name| name.ends_with(".md")).chain(["README.md".into()]);
        names.map(|name| Self::read(&name)).collect()
    }

    pub fn read(name: &str) -> Self {
        let markdown = std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap();
        let (mut page, mut text) = (Self { name: name.into(), ..Self::default() }, String::new());
        let mut label = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    label =
                        if let CodeBlockKind::Fenced(label) = kind { label.to_string() } else { "".into() };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(part) => text += &part,
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    let mut words = label.split(' ').map(str::to_owned);
                    let (language, file) = (words.next().unwrap(), words.next());
                    page.blocks.push(Block { language, file, text: text.clone() });
                }
                _ => {}
            }
        }
        page
    }

    /// The text of each block in this language.
    pub fn code(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.language == language).map(|block| block.text.as_str())
    }

    /// The file that one of its links names.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let own = Path::new(ROOT).join(&self.name);
        if path.is_empty() { own } else { own.with_file_name(path) }
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}
