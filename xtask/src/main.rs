//! The project's commands. They are built on the test harness, so they panic with the cause when a step fails.

#![allow(clippy::unwrap_used)]

mod bench;
mod demo;
mod dist;
mod generate;
mod test;

use std::env::consts::ARCH;
use std::process::ExitCode;

use clap::Parser;
use nodevouch_harness::image;
use nodevouch_harness::platform::{LINUX, Platform};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run nodevouch on a real API server, and show forgeries failing
    Demo {
        /// Leave it up until Ctrl-C, and print the kubeconfig's path
        #[arg(long)]
        keep: bool,
    },
    /// Run every test
    Test(test::Flags),
    /// Measure the release build, and fail if it misses a target
    Bench(bench::Flags),
    /// Build the image as an OCI archive, with no daemon
    Image {
        /// Such as linux/amd64,linux/arm64. The default is this machine's
        #[arg(long, value_delimiter = ',')]
        platform: Vec<Platform>,
    },
    /// Build all that a release publishes, into target/dist
    Dist(dist::Flags),
    /// Write the files that are made from the code and the chart
    Generate {
        /// Only tell whether any is stale
        #[arg(long)]
        check: bool,
    },
    /// Run rustfmt, clippy and the other linters
    Lint,
}

fn main() -> ExitCode {
    let passed = match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test(flags) => test::run(&flags),
        Task::Bench(flags) => bench::run(&flags),
        Task::Image { platform } => {
            let is_asked = |one: &Platform| platform.contains(one) || (platform.is_empty() && one.cpu() == ARCH);
            let path = image::build(&LINUX.into_iter().filter(is_asked).collect::<Vec<_>>());
            let mib = path.metadata().unwrap().len() as f64 / 1024.0 / 1024.0;
            println!("{} holds {}, in {mib:.1} MiB", path.display(), image::NAME);
            true
        }
        Task::Dist(flags) => dist::run(&flags),
        Task::Generate { check } => generate::run(check),
        Task::Lint => test::lint(),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
