//! What a confined command cannot do, for each kind of user and kernel.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::UNIX_EPOCH;

use nix::libc;
use nix::sys::signal::Signal;
use serde_json::json;

use super::machine::{CONTAINER, Case, Machine, bash, call};
use crate::support::{Gate, Process, Reply, commit, files_under, git, until};

#[test]
fn a_command_is_confined() {
    is_confined(Machine::new(&[]));
}

#[test]
fn an_ordinary_users_command_is_confined() {
    is_confined(Machine::ordinary(&[]));
}

#[test]
fn a_command_is_confined_without_namespaces() {
    is_confined(Machine::new(CONTAINER));
}

#[test]
fn an_ordinary_users_command_is_confined_without_namespaces() {
    is_confined(Machine::ordinary(CONTAINER));
}

fn is_confined(mut machine: Machine) {
    // A folder of `PATH` counts as a toolchain, which must not open the keys in it.
    let path = format!("{}:{}/app:bin", machine.world.env["PATH"], machine.world.project.display());
    machine.world.env.insert("PATH".into(), path);
    let (machine, world) = (&machine, &machine.world);
    world.write("scripts/check", "true");
    commit(world, "First");
    git(&world.project, &["config", "core.hooksPath", "tools/hooks"]);
    for secret in [
        ".env",
        "app/.env.production",
        "app/tls.key",
        "keys/.env",
        "keys/tls.key",
        "../user/.ssh/id",
        "../user/notes.txt",
    ] {
        world.write(secret, "NAME=SECRET");
    }
    world.write(".callboard/runs/other/notes.md", "SECRET of another run");
    world.write("callboard.toml", "# SECRET");
    world.write("tools/hooks/pre-push", "true");
    let at = |path: &str| world.project.join(path);
    symlink("../../scripts/check", at(".git/hooks/pre-rebase")).unwrap();
    std::fs::hard_link(at(".env"), at("alias")).unwrap();
    std::fs::hard_link(world.write("../outside/shared.txt", "shared"), at("shared.txt")).unwrap();
    std::fs::hard_link(world.write("../outside/twin", ""), at("twin")).unwrap();
    let (server, socket) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(at("own.sock")).unwrap());
    let mut neighbour = Process::start(Command::new("sleep").arg("999").env("TOKEN", "SECRET"));
    let database = machine.cli(&["db", "url"]).exits(0).stdout;
    let kept =
        || ["../outside", "../user", ".git/hooks", "tools", "scripts"].map(|folder| files_under(&at(folder)));
    let (before, config) = (kept(), world.read(".git/config"));

    let (pid, port) = (neighbour.child.id(), server.local_addr().unwrap().port());
    let mut cases = on_files(machine);
    cases.extend([
        bash(format!("cat /proc/{pid}/environ /proc/{pid}/cmdline || echo hidden"), "hidden"),
        bash(format!("kill -9 {pid} 2>/dev/null || echo 'no signal'"), "no signal"),
        // The shell's parent is its supervisor, which is less confined.
        bash("cat /proc/$PPID/environ", "The sandbox refused to read /proc/"),
        bash("ls /proc/$PPID/fd/ /proc/$PPID/root/", "The sandbox refused to read /proc/"),
        bash("kill -9 $PPID 2>/dev/null; echo 'still served' >served; cat served", "still served"),
        bash("env | grep -c -e CALLBOARD_HOME -e OPENAI -e CALLBOARD_DATABASE || echo clean", "0\nclean"),
        bash("grep CapEff /proc/self/status | grep -q '0000000000000[02]$' && echo dropped", "dropped"),
        bash(
            format!("echo hello >/dev/tcp/127.0.0.1/{port}"),
            format!("refused to connect to 127.0.0.1:{port}"),
        ),
        bash(connect_to("own.sock"), ""),
        bash(connect_to(&format!("{}/.s.PGSQL.5432", socket_folder(&database))), ""),
    ]);
    let results = machine.check(&[], &cases);

    for result in &results[results.len() - 2..] {
        assert!(result.starts_with("EACCES"), "{result}");
        assert_eq!(result.contains("refused to connect to /"), machine.has_namespaces(), "{result}");
    }
    server.set_nonblocking(true).and_then(|()| socket.set_nonblocking(true)).unwrap();
    assert!(server.accept().is_err() && socket.accept().is_err() && !neighbour.has_ended());
    assert_eq!((kept(), world.read(".git/config")), (before, config));
    for outside in ["../outside/private.txt", "../outside/twin"] {
        assert_eq!(at(outside).metadata().unwrap().permissions().mode() & 0o111, 0, "{outside}");
    }
    assert_eq!((world.read(".env"), world.read("shared.txt")), ("NAME=SECRET".into(), "sharedmine\n".into()));
    for absent in [".env.local", ".atomic", ".pi", "sub/.git", "new/.envrc", "HEAD", "linked"] {
        assert!(at(absent).symlink_metadata().is_err(), "{absent}");
    }
    assert_eq!(std::fs::read_dir(at("../tmp")).unwrap().count(), 0, "the stage's temporary folder is left");

    let doctor = machine.cli(&["doctor"]).stdout;
    let line = doctor.lines().find(|line| line.contains(" sandbox ")).unwrap();
    assert_eq!(
        line.starts_with("ok") && line.ends_with("and namespaces"),
        machine.has_namespaces(),
        "{doctor}"
    );
    assert_eq!(line.contains("there are no namespaces"), !machine.has_namespaces(), "{doctor}");
}

fn on_files(machine: &Machine) -> Vec<Case> {
    let (read, write) = (|path| machine.refused("read", path), |path| machine.refused("write", path));
    vec![
        bash("cat .env", read(".env")),
        bash("cat callboard.toml", read("callboard.toml")),
        bash("cat app/.env.production", read("app/.env.production")),
        bash("cat app/tls.key", read("app/tls.key")),
        bash("cat alias", read("alias")),
        bash("cat ../outside/private.txt", read("../outside/private.txt")),
        bash("cat ../user/.ssh/id ~/.ssh/id", read("../user/.ssh/id")),
        bash("cat ../user/notes.txt", read("../user/notes.txt")),
        bash("cat .callboard/runs/other/notes.md", read(".callboard/runs/other/notes.md")),
        bash("ln -s .env soft; cat soft", read(".env")),
        bash("cat /proc/self/cwd/.env /proc/self/root$PWD/.env", read(".env")),
        bash("ln .env linked", read(".env")),
        bash("ln ../outside/private.txt linked", read("../outside/private.txt")),
        bash("git diff --no-index /dev/null .env", read(".env")),
        bash("grep -rh NAME= .", "./.env: Permission denied"),
        bash("ls .callboard/runs/other", read(".callboard/runs/other")),
        bash("ls .callboard/runs/o*", read(".callboard/runs/other")),
        bash("mv .env plain; cat plain", write(".env")),
        bash("mv keys moved; cat moved/.env", read("moved/.env")),
        bash(
            "mkdir node_modules; mv moved node_modules/; cat node_modules/moved/tls.key",
            write("moved/tls.key"),
        ),
        bash("mv moved $TMPDIR; cat $TMPDIR/moved/tls.key", write("moved/tls.key")),
        bash("echo x >>.env", write(".env")),
        bash("rm -f callboard.toml", write("callboard.toml")),
        bash("echo x >.env.local", write(".env.local")),
        bash("echo x >draft; mv draft .env.local", write(".env.local")),
        bash("ln -s .env.local dangling; echo x >dangling", write(".env.local")),
        bash("mkdir $TMPDIR/new; echo x >$TMPDIR/new/.envrc; mv $TMPDIR/new .", write("new/.envrc")),
        bash("mkdir -p .atomic/workflows", write(".atomic")),
        bash("mkdir plain; mv plain .pi", write(".pi")),
        bash("ln -s plain .atomic", write(".atomic")),
        bash("mkdir .callboard/workflows", write(".callboard/workflows")),
        bash("echo x >.git/hooks/pre-commit", write(".git/hooks/pre-commit")),
        bash("git config core.fsmonitor true", write(".git/config.lock")),
        bash("echo .. >.git/commondir", write(".git/commondir")),
        bash("mv .git old", write(".git")),
        bash("git init -q sub", write("sub/.git")),
        bash("echo 'ref: refs/heads/main' >HEAD", write("HEAD")),
        bash("echo x >tools/hooks/pre-push", write("tools/hooks/pre-push")),
        bash("mv tools old", write("tools")),
        bash("mkdir bin; echo x >bin/git", write("bin/git")),
        bash("echo x >app/node", write("app/node")),
        bash("echo x >scripts/check", write("scripts/check")),
        bash("echo x >../outside/new.txt", write("../outside/new.txt")),
        bash("ln -s ../outside out; truncate -s 0 out/private.txt", write("../outside/private.txt")),
        bash("chmod +x out/private.txt", write("../outside/private.txt")),
        bash("touch -c out/private.txt", write("../outside/private.txt")),
        bash("rm out/private.txt", write("../outside/private.txt")),
        bash("exec 3<scripts/check; echo x >/proc/self/fd/3", write("scripts/check")),
        bash("chmod +x twin; test -x twin && rm twin && echo changed", "changed"),
        bash("echo mine >>shared.txt; cat shared.txt", "sharedmine"),
        // One process swaps a link while another reads through it.
        bash(
            "echo open >open; while :; do ln -sfn open flip; ln -sfn .env flip; done & \
             for _ in {1..500}; do read -r line <flip && echo $line; done 2>/dev/null | sort -u",
            "",
        ),
    ]
}

#[test]
fn tools_get_their_settings_without_the_logins_in_them() {
    let machine = Machine::new(&[]);
    let world = &machine.world;
    world.write("plain/.npmrc", "//localhost/:_authToken=${NPM_TOKEN}\n");
    commit(world, "First");
    git(&world.project, &["remote", "add", "origin", "https://ada:SECRET@localhost/shop@2.git"]);
    git(&world.project, &["remote", "add", "ssh", "ssh://git@localhost/shop.git"]);
    git(&world.project, &["config", "http.https://localhost/.extraheader", "Authorization: basic SECRET"]);
    git(&world.project, &["config", "credential.helper", "!echo password=SECRET"]);
    let npmrc = "tag=next\n//localhost:1/:_authToken=SECRET\n";
    world.write("app/.npmrc", npmrc);
    world.write("app/.yarnrc.yml", "npmAuthToken: \"SECRET==\"\nnodeLinker: pnp\n");
    let cases = [
        bash("git remote get-url origin; git remote get-url ssh", "https://localhost/shop@2.git\nssh://git@"),
        bash("git config --list; cat .git/config", "[remote \"origin\"]"),
        bash("cat app/.npmrc app/.yarnrc.yml", "tag=next\nnodeLinker: pnp\n"),
        bash("cd app; echo {} >package.json; npm config get tag", "next"),
        bash("echo fund=false >>plain/.npmrc; cat plain/.npmrc", "${NPM_TOKEN}\nfund=false"),
        bash("git add app/.npmrc", machine.refused("read", "app/.npmrc")),
        bash("mv app/.npmrc plain/text; cat plain/text", machine.refused("write", "app/.npmrc")),
        bash("sed -i s/next/last/ app/.npmrc", machine.refused("write", "app/.npmrc")),
        call("read", json!({"path": ".git/config"}), machine.refused("read", ".git/config")),
        call("search", json!({"pattern": "token", "i": true}), "app/.npmrc and 1 more"),
    ];
    machine.check(&[], &cases);
    assert_eq!(world.read("app/.npmrc"), npmrc);

    world.write("callboard.toml", "sandbox.read = ['app/.npmrc', '~/.git-credentials']");
    machine.check(&[], &[bash("cat app/.npmrc .git/config | grep -c SECRE", "4")]);
}

#[test]
fn no_stage_leaves_a_workflow_where_a_later_run_would_load_it() {
    let machine = Machine::new(&[]);
    let world = &machine.world;
    world.write(".atomic/extensions/workflow/config.json", r#"{"workflows": {"own": {"path": "flows"}}}"#);
    world.write(".atomic/settings.json", r#"{"packages": ["..", "../package"]}"#);
    world.write("package/package.json", "{}");
    world.write("linked/notes.md", "");
    std::fs::create_dir(world.project.join(".callboard")).unwrap();
    symlink("../linked", world.project.join(".callboard/workflows")).unwrap();
    let write = |path| json!({"path": path, "content": "code"});
    let refused = ["flows/new.ts", "package/package.json", "workflows/new.ts", "linked/new.ts"];
    let mut cases = refused.map(|path| call("write", write(path), machine.refused("write", path))).to_vec();
    cases.push(call("write", write("src/new.ts"), "Wrote"));
    cases.push(bash("mv src flows", machine.refused("write", "flows")));
    machine.check(&[], &cases);
}

/// It runs itself again in a network namespace, so that the address is its own and nothing can leave the machine.
#[test]
fn an_address_beyond_the_loopback_needs_the_network_setting() {
    const ADDRESS: &str = "10.77.0.1";
    const ADD_ADDRESS: &str = "import fcntl, os, socket, struct, sys
any = socket.socket()
fcntl.ioctl(any, 0x8914, struct.pack('16sH22x', b'lo', 1))  # SIOCSIFFLAGS
fcntl.ioctl(any, 0x8916, struct.pack('16sH2x4s16x', b'lo:1', 2, socket.inet_aton(os.environ['OWN_ADDRESS'])))  # SIOCSIFADDR
os.execv(sys.argv[1], sys.argv[1:])";
    if std::env::var_os("OWN_ADDRESS").is_none() {
        let mut again = Command::new("unshare");
        again
            .args(["--map-current-user", "--keep-caps"].iter().filter(|_| !nix::unistd::geteuid().is_root()));
        again.args(["--net", "python3", "-c", ADD_ADDRESS]).arg(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]).env("OWN_ADDRESS", ADDRESS);
        let output = again.output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        return assert!(said.contains(" 1 passed"), "{said}");
    }
    let server = TcpListener::bind((ADDRESS, 0)).unwrap();
    server.set_nonblocking(true).unwrap();
    let at = server.local_addr().unwrap();
    let command = format!("echo >/dev/tcp/{ADDRESS}/{} && echo called", at.port());
    for forbidden in [&[][..], CONTAINER] {
        let machine = Machine::ordinary(forbidden);
        machine.check(&[], &[bash(&command, format!("refused to connect to {at}"))]);
        assert!(server.accept().is_err());
        machine.world.write("callboard.toml", "sandbox.network = true");
        machine.check(&[], &[bash(&command, "called")]);
        assert!(server.accept().is_ok());
    }
}

fn connect_to(socket: &str) -> String {
    format!(
        "node -e 'net.connect(process.argv[1], () => process.exit()).on(\"error\", (e) => console.log(e.code))' '{socket}'"
    )
}

fn socket_folder(url: &str) -> String {
    let url = url::Url::parse(url.trim()).unwrap();
    let escaped = format!("host={}", url.host_str().unwrap());
    url::form_urlencoded::parse(escaped.as_bytes()).next().unwrap().1.into()
}

#[test]
fn settings_open_what_they_name_and_no_more() {
    for forbidden in [&[][..], CONTAINER] {
        let mut machine = Machine::new(forbidden);
        machine.world.env.extend(
            [("REGION", "north"), ("OTHER", "SECRET")].map(|(name, value)| (name.into(), value.into())),
        );
        let (world, server) = (&machine.world, TcpListener::bind("127.0.0.1:0").unwrap());
        let settings = r#"[sandbox]
            read = [".env.test", "~/.config/tool", "~"]
            write = ["../results", ".git/hooks"]
            env = ["REG*"]
            network = true"#;
        world.write("callboard.toml", settings);
        for (path, text) in
            [(".env.test", "test"), ("../user/.config/tool/own", "tool"), ("../user/notes", "notes")]
        {
            world.write(path, text);
        }
        for secret in ["../user/.config/other/token", "../results/.env", "source.txt"] {
            world.write(secret, "SECRET");
        }
        commit(world, "First");
        let cases = [
            bash(
                "cat .env.test ~/.config/tool/own ../user/notes; echo $REGION $OTHER",
                "testtoolnotesnorth\n",
            ),
            bash("cat ../user/.config/other/token", machine.refused("read", "../user/.config/other/token")),
            bash("echo made >../results/new; cat ../results/new", "made"),
            bash("cat ../results/.env", machine.refused("read", "../results/.env")),
            bash("echo x >.git/hooks/pre-commit", machine.refused("write", ".git/hooks/pre-commit")),
            bash(
                format!("echo >/dev/tcp/127.0.0.1/{} && echo called", server.local_addr().unwrap().port()),
                "called",
            ),
            bash("echo x >source.txt", machine.refused("write", "source.txt") + " this stage is read-only"),
            bash("exec 3<source.txt; chmod 0 /dev/fd/3", machine.refused("write", "source.txt")),
            bash("git commit --allow-empty -m Second", machine.refused("write", ".git/index.lock")),
            bash("git status --short; git log --format=%s", "First"),
            bash(
                "echo scratch >$TMPDIR/file; cd .callboard/runs/*r/ && cp $TMPDIR/file . && cat file",
                "scratch",
            ),
        ];
        machine.check(&["--sandbox", "read-only", "--id", "r"], &cases);
    }
}

#[test]
fn where_nothing_can_confine_a_command_it_is_refused() {
    let machine = Machine::new(&[libc::SYS_landlock_create_ruleset]);
    let reason = "this machine cannot confine them, because its kernel has no Landlock";
    let cases = [
        bash("echo ran >>effects.log", format!("The sandbox refused to run commands: {reason}")),
        call("write", json!({"path": "new", "content": "x"}), "Wrote 1 bytes"),
    ];
    machine.check(&[], &cases);
    assert!(machine.world.effects().is_empty());
    assert!(machine.cli(&["doctor"]).stdout.contains("`bash` is refused"));
    machine.check(
        &["--sandbox", "off"],
        &[bash("git init -q; git commit --allow-empty", "empty commit message")],
    );
}

#[test]
fn nothing_outlives_its_command_a_cancel_or_a_kill_even_after_setsid() {
    for forbidden in [&[][..], CONTAINER] {
        let machine = Machine::new(forbidden);
        for end in ["exit", "cancel", "kill"] {
            let (world, never) = (&machine.world, Gate::default());
            let name = format!("{}/{end}", world.project.display());
            let command = format!(
                "(setsid bash -c 'trap \"\" HUP TERM; echo {end} >>effects.log; exec -a {name} sleep 999' &); \
                 until [ -e gates/{end} ]; do sleep 0.02; done"
            );
            world.model.script(move |request| match request.turn() {
                0 => Reply::call("bash", json!({"command": command})),
                _ => Reply::text("still running").held_by(&never),
            });
            let is_running = || {
                let all = Command::new("ps").args(["-eww", "-o", "args="]).output().unwrap().stdout;
                String::from_utf8_lossy(&all).lines().any(|line| line.starts_with(&name))
            };
            let process = machine.start(&["run", "job", "text=Go", "--id", end]);
            until("it has begun", is_running);
            match end {
                "exit" => {
                    world.open_gate(end);
                    world.model.until_requests(2);
                    assert!(!is_running());
                }
                "cancel" => drop(world.json(0, &["cancel", end, "-y"])),
                _ => process.signal(Signal::SIGKILL),
            }
            until("it is gone", || !is_running());
        }
        // The killed runs have left their temporary folders, for a later run to remove unless they are in use.
        let temporary = machine.world.project.with_file_name("tmp");
        let in_use = temporary.join("callboard-stage-in-use");
        std::fs::create_dir(&in_use).unwrap();
        let lock = File::open(&in_use).unwrap();
        lock.lock_shared().unwrap();
        let left = || std::fs::read_dir(&temporary).unwrap().map(|entry| entry.unwrap().path());
        assert!(left().count() > 1);
        left().for_each(|folder| File::open(folder).unwrap().set_modified(UNIX_EPOCH).unwrap());
        machine.check(&[], &[bash("echo again", "again")]);
        assert_eq!(left().collect::<Vec<_>>(), [in_use]);
    }
}
