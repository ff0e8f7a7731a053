//! TypeScript declarations of the built-in workflows, made from their schemas.

use callboard_engine::Result;
use callboard_engine::schema::Field;
use callboard_sdk::Workflow;
use serde_json::Value;

/// Each file's path among the SDK's declarations, and its text.
pub(crate) fn of_builtins(builtins: &[Workflow]) -> Result<Vec<(String, String)>> {
    let (mut files, mut index) = (Vec::new(), String::new());
    for builtin in builtins {
        let (name, about) = (builtin.name(), comment(Some(builtin.description())));
        let (inputs, outputs) = (schemas(&builtin.inputs()?), schemas(&builtin.outputs()?));
        let text = format!(
            "import type {{ TOptional, TUnsafe }} from \"typebox\";\n\
             import type {{ WorkflowDefinition }} from \"../index.js\";\n\n\
             {about}declare const definition: WorkflowDefinition<{inputs}, {outputs}>;\n\
             export default definition;\n"
        );
        files.push((format!("builtin/{name}.d.ts"), text));
        index += &format!("export {{ default as {:?} }} from \"./{name}.js\";\n", camel_case(name));
    }
    files.push(("builtin/index.d.ts".into(), index));
    Ok(files)
}

fn schemas(fields: &[Field]) -> String {
    let member = |field: &Field| {
        let (about, name) = (comment(field.description.as_deref()), Value::from(&*field.name));
        let schema = format!("TUnsafe<{}>", type_of(&field.schema));
        let schema = if field.required { schema } else { format!("TOptional<{schema}>") };
        format!("{about}{name}: {schema};\n")
    };
    format!("{{\n{}}}", fields.iter().map(member).collect::<String>())
}

fn type_of(schema: &Value) -> String {
    let union = |members: Vec<String>| members.join(" | ");
    if let Some(only) = schema.get("const") {
        return only.to_string();
    }
    if let Some(choices) = schema["enum"].as_array() {
        return union(choices.iter().map(Value::to_string).collect());
    }
    if let Some(branches) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return union(branches.iter().map(type_of).collect());
    }
    let of_kind = |kind: &Value| match kind.as_str() {
        Some(same @ ("string" | "number" | "boolean" | "null")) => same.to_owned(),
        Some("integer") => "number".into(),
        Some("array") => format!("Array<{}>", type_of(&schema["items"])),
        Some("object") => object_type(schema),
        _ => "unknown".into(),
    };
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    union(kinds.iter().map(of_kind).collect())
}

fn object_type(schema: &Value) -> String {
    let Some(properties) = schema["properties"].as_object() else {
        return format!("Record<string, {}>", type_of(&schema["additionalProperties"]));
    };
    let member = |(name, member): (&String, &Value)| {
        let name = Value::from(&**name);
        let is_required = schema["required"].as_array().is_some_and(|keys| keys.contains(&name));
        format!(" {name}{}: {};", if is_required { "" } else { "?" }, type_of(member))
    };
    format!("{{{} }}", properties.iter().map(member).collect::<String>())
}

fn comment(text: Option<&str>) -> String {
    text.map(|text| format!("/** {} */\n", text.replace("*/", "*\\/"))).unwrap_or_default()
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('-');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |joined, word| joined + &word[..1].to_uppercase() + &word[1..])
}
