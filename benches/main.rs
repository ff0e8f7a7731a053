//! The benchmark: callboard through its public API, beside its peers, on one Postgres.
//! `docs/performance.md` has the method.

mod budget;
mod chart;
mod limits;
mod mock;
mod peers;
mod processes;
mod relay;
mod rig;
mod sandbox;
mod side_by_side;
mod worker;
mod workloads;

use std::process::ExitCode;

use clap::Parser;
use rig::Rig;

/// Run as `cargo bench -- [OPTIONS] [NAME]...`.
#[derive(Parser)]
struct Args {
    /// Only the measurements whose names start with one of these.
    names: Vec<String>,
    /// Leave out the peers.
    #[arg(long)]
    alone: bool,
    /// Leave out the TypeScript workflow, which needs Node.
    #[arg(long)]
    rust_only: bool,
    /// How often each workload is measured; a slow peer less often. The median is reported.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Draw the side-by-side figures in this SVG file.
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn wants(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|wanted| name.starts_with(wanted.as_str()))
    }
}

fn main() -> ExitCode {
    match std::env::var(worker::ROLE).as_deref() {
        Ok("command line") => worker::app().main(),
        Ok(_) => callboard::runtime().unwrap().block_on(worker::serve()),
        Err(_) => measure(Args::parse()),
    }
}

#[tokio::main]
async fn measure(args: Args) -> ExitCode {
    let rig = std::sync::Arc::new(Rig::start().await);
    let measuring = tokio::spawn({
        let rig = rig.clone();
        async move {
            side_by_side::report(&rig, &args).await;
            limits::report(&rig, &args).await;
        }
    });
    // Postgres is stopped after a failed check or Ctrl-C too.
    let passed = tokio::select! {
        measured = measuring => measured.is_ok(),
        _ = tokio::signal::ctrl_c() => false,
    };
    rig.stop().await;
    u8::from(!passed).into()
}
