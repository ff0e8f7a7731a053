//! A replay reads the times and random values that its body read before.

use super::*;

const READ: &str = r#"const read = () => [
    Date.now(), new Date().toISOString(), Date(), Math.random(), crypto.randomUUID(), randomUUID(),
    randomBytes(8).toString("hex"), randomInt(1e9), crypto.getRandomValues(new Uint32Array(2)).join(),
].join("|");"#;

fn write(world: &World, body: &str) {
    let imports = r#"import { randomBytes, randomInt, randomUUID } from "node:crypto";"#;
    world
        .flow("main", &format!("{imports} {READ} export default flow('main', async (ctx) => {{ {body} }});"));
}

fn logged(world: &World, label: &str) -> Vec<String> {
    world.effects().into_iter().filter(|line| line.starts_with(label)).collect()
}

#[test]
fn a_body_that_names_things_from_the_clock_and_random_ids_resumes_for_free() {
    let world = world();
    write(
        &world,
        r#"for (const step of [1, 2]) {
            await fs.promises.stat(".");
            for (const until = Date.now() + 3; Date.now() < until; );
            const name = read();
            effect(`body ${name}`);
            await ctx.task("write", { prompt: name });
            await ctx.tool("charge", { name }, () => effect(`tool ${read()}`), { once: true });
        }
        await ctx.tool("gate", {}, () => (effect(`gate ${read()}`), gate("end")));"#,
    );
    crash_at_end(&world);
    world.json(0, RESUME);
    world.json(0, &["fork", "r", "--from", "gate"]);
    let (body, gate) = (logged(&world, "body"), logged(&world, "gate"));
    assert_eq!(body, [&body[..2]; 3].concat());
    assert_eq!((world.model.requests().len(), logged(&world, "tool").len()), (2, 2));
    world.json(0, &["run", "main"]);
    let other = logged(&world, "body").pop().unwrap();
    for (one, another) in [(&body[0], &body[1]), (&body[1], &other), (&gate[0], &gate[1])] {
        let mut random = one.split('|').zip(another.split('|')).skip(3);
        assert!(random.all(|(one, another)| one != another), "{one} and {another}");
    }
}

#[test]
fn readings_outlast_a_call_that_is_added_redone_or_retried_before_them() {
    let world = world();
    let body = |first: &str, plan: &str| {
        format!(
            r#"{first} const dir = read();
            await ctx.task("plan", {{ prompt: "{plan}" }});
            for (const c of ["Acme", "Bolt"]) {{
                const stamp = c === "Bolt" && read();
                try {{ await ctx.tool("fetch", {{ c }}, () => assert(c === "Bolt" || isOpen("Acme"))) }} catch {{ continue }}
                await ctx.task("study", {{ prompt: `${{c}} ${{dir}} ${{stamp}}` }});
            }}
            if (isOpen("Acme")) await ctx.tool("gate", {{}}, () => gate("end"));"#
        )
    };
    write(&world, &body("", "old"));
    world.json(1, RUN);
    world.open_gate("Acme");
    write(&world, &body(r#"await ctx.tool("added", {}, () => 1);"#, "new"));
    crash_at_end(&world);
    world.json(0, RESUME);
    assert_eq!(["Acme", "Bolt"].map(|company| world.model.asked(company).len()), [1, 1]);
}

#[test]
fn a_time_that_no_call_followed_is_read_afresh_and_dates_stay_dates() {
    let world = world();
    write(
        &world,
        r#"await ctx.tool("first", {}, () => 1);
        class Day extends Date {}
        assert(new Day() instanceof Day && fs.statSync(".").mtime instanceof Date && new Date().constructor === Date);
        assert.equal(new Date(0).toISOString(), "1970-01-01T00:00:00.000Z");
        throw new Error(`${Date.now()}`);"#,
    );
    let [first, second] = [RUN, RESUME]
        .map(|command| text(&world.json(1, command)["error"]["message"]).parse::<u64>().unwrap());
    assert!(first < second);
}
