//! TypeBox's schemas, as the validator reads them.

use serde_json::{Map, Value, json};

/// `schema` as JSON Schema 2020-12. TypeBox writes tuples as draft 7 did, and has types that no JSON has.
pub(crate) fn modernize(mut schema: Value) -> Value {
    const NOT_JSON: [&str; 6] = ["undefined", "void", "bigint", "symbol", "function", "constructor"];
    fn visit(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(visit),
            Value::Object(members) => {
                if members.get("items").is_some_and(Value::is_array)
                    && members.contains_key("additionalItems")
                {
                    for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
                        let moved = members.shift_remove(old).unwrap_or_default();
                        members.insert(new.into(), moved);
                    }
                }
                let kind = members.get("type").and_then(Value::as_str);
                if kind.is_some_and(|kind| NOT_JSON.contains(&kind)) {
                    *members = Map::from_iter([("not".into(), json!({}))]);
                }
                for (keyword, value) in members {
                    match (keyword.as_str(), value) {
                        ("const" | "default" | "enum" | "examples", _) => {}
                        ("properties", Value::Object(schemas)) => schemas.values_mut().for_each(visit),
                        (_, value) => visit(value),
                    }
                }
            }
            _ => {}
        }
    }
    if schema.get("$schema").is_none() {
        visit(&mut schema);
    }
    schema
}
