//! Markdown from models, as HTML that can neither run nor fetch anything.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};

/// HTML in `text` stays text. So do images, and links to anything but the web or a mailbox.
pub(super) fn render(text: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    // What closes each link or image that is open.
    let mut closers = Vec::new();
    let events = Parser::new_ext(text, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        // A fence's language would become a class, and with a tab in it any class of the page's own.
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type, ref dest_url, .. })
            if link_type == LinkType::Email || is_followable(dest_url) =>
        {
            closers.push(Event::End(TagEnd::Link));
            event
        }
        Event::Start(Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. }) => {
            closers.push(Event::Text(format!("]({dest_url})").into()));
            Event::Text(if matches!(event, Event::Start(Tag::Image { .. })) { "![" } else { "[" }.into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => closers.pop().unwrap_or(event),
        // An alignment would be an inline style, which the page's policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        event => event,
    });
    let mut rendered = String::new();
    html::push_html(&mut rendered, events);
    rendered
}

fn is_followable(url: &str) -> bool {
    url.split_once(':').is_some_and(|(scheme, _)| {
        ["http", "https", "mailto"].iter().any(|allowed| scheme.eq_ignore_ascii_case(allowed))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_formatting_and_plain_links_become_html() {
        for (text, expected) in [
            ("**a** `<b>`", "<p><strong>a</strong> <code>&lt;b&gt;</code></p>"),
            ("a <img src=x>", "<p>a &lt;img src=x&gt;</p>"),
            ("<script>x()</script>", "<pre><code>&lt;script&gt;x()&lt;/script&gt;</code></pre>"),
            ("```a\ttoasts\nb\n```", "<pre><code>b\n</code></pre>"),
            ("![a](https://b.test/c)", "<p>![a](https://b.test/c)</p>"),
            ("[a](JavaScript:x) [b](/api/runs)", "<p>[a](JavaScript:x) [b](/api/runs)</p>"),
            ("[![a](b)](https://c.test)", "<p><a href=\"https://c.test\">![a](b)</a></p>"),
        ] {
            assert_eq!(render(text).trim_end(), expected);
        }
        assert!(!render("|a|\n|-:|\n|b|").contains("style"));
    }
}
