//! What a reduction merges, and how it is packed into stages. Sizes are in bytes.

use std::fmt;
use std::sync::Arc;

use callboard_engine::prompt::Previous;

/// At least what the tags around a note take.
const TAGS: usize = 48;
const LONGEST_NAME: usize = 100;
const CUT_MARK: &str = "\n[The rest was cut to fit.]";

/// A source, a part of one, or what a stage made of several.
#[derive(Clone, Debug)]
pub(super) struct Note {
    /// The first and the last source that it stands for.
    span: [Arc<str>; 2],
    is_merged: bool,
    /// Which part of how many, if it had to be split.
    part: Option<(usize, usize)>,
    text: String,
}

impl Note {
    pub fn source(Previous { name, mut text, .. }: Previous, place: usize) -> Self {
        let name = name.unwrap_or_else(|| format!("source-{place}"));
        if name.len() > LONGEST_NAME {
            text = format!("{name}\n{text}");
        }
        let name: Arc<str> = name[..name.floor_char_boundary(LONGEST_NAME)].replace(['"', '\n'], " ").into();
        Self { span: [name.clone(), name], is_merged: false, part: None, text }
    }

    /// What a stage made of `batch`, which is not empty.
    pub fn merged(batch: &[Self], text: String) -> Self {
        let span = [batch[0].span[0].clone(), batch[batch.len() - 1].span[1].clone()];
        Self { span, is_merged: true, part: None, text }
    }

    pub fn size(&self) -> usize {
        self.frame() + self.text.len()
    }

    fn frame(&self) -> usize {
        let [first, last] = &self.span;
        TAGS + first.len() + if self.is_merged { last.len() } else { 0 }
    }

    /// Shortens it to `size`, and says whether that lost anything.
    pub fn cut(&mut self, size: usize) -> bool {
        let is_too_long = self.size() > size;
        if is_too_long {
            let kept = size.saturating_sub(self.frame() + CUT_MARK.len());
            self.text.truncate(self.text.floor_char_boundary(kept));
            self.text.push_str(CUT_MARK);
        }
        is_too_long
    }

    /// Itself, or parts of at most `size` that end at line breaks where they can.
    fn split(self, size: usize) -> Vec<Self> {
        if self.size() <= size {
            return vec![self];
        }
        let (longest, mut rest, mut parts) = (size - self.frame(), self.text.as_str(), Vec::new());
        while !rest.is_empty() {
            let mut end = rest.floor_char_boundary(longest);
            if end < rest.len() {
                end = rest[..end].rfind('\n').filter(|&at| at > end / 2).map_or(end, |at| at + 1);
            }
            parts.push(&rest[..end]);
            rest = &rest[end..];
        }
        let part = |(text, place): (&&str, usize)| Self {
            span: self.span.clone(),
            is_merged: self.is_merged,
            part: Some((place, parts.len())),
            text: (*text).to_owned(),
        };
        parts.iter().zip(1..).map(part).collect()
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { span: [first, last], text, .. } = self;
        let part = self.part.map(|(place, of)| format!(" part=\"{place}/{of}\"")).unwrap_or_default();
        if self.is_merged {
            writeln!(f, "<notes from=\"{first}\" to=\"{last}\"{part}>\n{text}\n</notes>")
        } else {
            writeln!(f, "<source name=\"{first}\"{part}>\n{text}\n</source>")
        }
    }
}

pub(super) fn size(notes: &[Note]) -> usize {
    notes.iter().map(Note::size).sum()
}

pub(super) fn render(notes: &[Note]) -> String {
    notes.iter().map(Note::to_string).collect()
}

/// What `notes` hold, without the tags that [`render`] puts around it.
pub(super) fn data(notes: &[Note]) -> String {
    notes
        .iter()
        .flat_map(|Note { span: [first, last], text, .. }| [first, "\0", last, "\0", text, "\0"])
        .collect()
}

/// All of `notes`, in order, as batches of at most `space`.
pub(super) fn pack(notes: Vec<Note>, space: usize) -> Vec<Vec<Note>> {
    let (mut batches, mut left) = (Vec::<Vec<Note>>::new(), 0);
    for note in notes.into_iter().flat_map(|note| note.split(space)) {
        match batches.last_mut().filter(|_| note.size() <= left) {
            Some(batch) => {
                left -= note.size();
                batch.push(note);
            }
            None => {
                left = space - note.size();
                batches.push(vec![note]);
            }
        }
    }
    batches
}

#[test]
fn packing_keeps_every_byte_in_order_and_every_batch_fits() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..50 {
        let space = random.usize(super::LEAST_SPACE..8000);
        let mut text = |longest| -> String {
            (0..random.usize(..longest)).map(|_| ['a', '\n', '😀', ' ', 'é'][random.usize(..5)]).collect()
        };
        let sources = [0, 1, 2, 3, 4, 5].map(|n| Previous::named(text(60), text(10 + n * n * 300)));
        let notes: Vec<_> = sources.into_iter().map(|source| Note::source(source, 1)).collect();
        let whole: String = notes.iter().map(|note| note.text.as_str()).collect();
        let batches = pack(notes, space);
        assert!(batches.iter().all(|batch| render(batch).len() <= space));
        assert_eq!(batches.iter().flatten().map(|note| note.text.as_str()).collect::<String>(), whole);
    }
}
