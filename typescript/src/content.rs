//! The text and images of a message, as JavaScript writes them.

use callboard_engine::message::Part;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
}

pub(crate) fn into_parts(blocks: Vec<Block>) -> Vec<Part> {
    let part = |block| match block {
        Block::Text { text } => Part::Text(text),
        Block::Image { data, mime_type } => Part::Image { mime_type, data },
    };
    blocks.into_iter().map(part).collect()
}
