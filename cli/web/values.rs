//! Users' values as text. A browser would round their large numbers if it parsed them.

use axum::extract::{Path, State};
use callboard_engine::Json;
use serde::Serialize;

use super::{ApiResult, Shared, markdown, on_own_thread};

/// A page cannot lay out much more in one piece.
const MOST_BYTES: usize = 256 << 10;

/// A text that is ready to show.
#[derive(Serialize)]
pub(super) struct Passage {
    #[serde(flatten)]
    body: Body,
    /// How many of its bytes are left out.
    cut: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Text(String),
    Html(String),
}

/// A member of an object, or with no name any other value.
#[derive(Serialize)]
pub(super) struct ValueField {
    name: Option<String>,
    value: Passage,
}

#[derive(Serialize)]
pub(super) struct Values {
    inputs: Vec<ValueField>,
    outputs: Vec<ValueField>,
}

impl Passage {
    pub fn plain(text: &str) -> Self {
        Self::cut(text, |kept| Body::Text(kept.to_owned()))
    }

    pub fn markdown(text: &str) -> Self {
        Self::cut(text, |kept| Body::Html(markdown::render(kept)))
    }

    fn cut(text: &str, body: impl FnOnce(&str) -> Body) -> Self {
        let (kept, rest) = text.split_at(text.floor_char_boundary(MOST_BYTES));
        Self { body: body(kept), cut: rest.len() }
    }
}

/// The parts of `value`, with its texts shown by `prose`.
pub(super) fn fields(value: &Json, prose: fn(&str) -> Passage) -> Vec<ValueField> {
    let field = |name, value: &Json| ValueField {
        name,
        value: value.decode::<String>().map_or_else(|_| Passage::plain(&value.pretty()), |text| prose(&text)),
    };
    match value.members() {
        Some(members) => members.into_iter().map(|(name, value)| field(Some(name), &value)).collect(),
        None => vec![field(None, value)],
    }
}

/// An object's members on one line.
pub(super) fn gist(value: &Json) -> String {
    let shorten = |text: &str| crate::output::one_line(&callboard_engine::text::summarize(text, 400), 160);
    let member = |(name, value): (String, Json)| {
        format!("{name}: {}", shorten(&value.decode::<String>().unwrap_or_else(|_| value.to_string())))
    };
    shorten(&value.members().into_iter().flatten().take(20).map(member).collect::<Vec<_>>().join(" · "))
}

pub(super) async fn of_run(State(site): Shared, Path(run): Path<String>) -> ApiResult<Values> {
    let values = on_own_thread(async move || {
        let run = site.client.status(&run).await?;
        let outputs = run.outputs.iter().flat_map(|outputs| fields(outputs, Passage::markdown)).collect();
        Ok(Values { inputs: fields(&run.inputs, Passage::plain), outputs })
    });
    Ok(axum::Json(values.await?))
}
