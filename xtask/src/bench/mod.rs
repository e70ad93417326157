//! `cargo xtask bench`: the release build on a real API server, against the floor that bare API calls set.

mod agent;
mod at_rest;
mod boot;
mod everything;
mod figures;
mod fixtures;
mod fleet;
mod join;
mod limits;
mod measured;
mod nfd;
mod planner;
mod plot;
mod plugin;
mod rounds;
mod scheduler;
mod start;
mod stress;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Instant;

use clap::value_parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nodevouch_harness::platform::{Linking, Platform};
use nodevouch_harness::tools::{self, KUBERNETES};
use nodevouch_harness::{image, programs, repository};

use self::figures::Figures;
use self::fleet::Fleet;
use crate::generate::docs::replace;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Agent,
    Boot,
    Everything,
    Join,
    Limits,
    Nfd,
    Controller,
    Plugin,
    Scheduler,
    Planner,
}

#[derive(clap::Args)]
pub struct Flags {
    /// Only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// The sizes of cluster. Targets are judged at the last
    #[arg(long, value_delimiter = ',', default_value = "5000", value_parser = value_parser!(u32).range(100..=20_000))]
    nodes: Vec<u32>,
    /// How often each floor is measured
    #[arg(long, default_value = "5", value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
    /// Write the tables of these parts into docs/performance.md
    #[arg(long, conflicts_with = "nodes")]
    record: bool,
}

/// Gives false if a target is missed.
pub fn run(flags: &Flags) -> bool {
    tools::kubernetes(KUBERNETES[0], "kube-apiserver");
    let folder = tools::target_folder().join("bench");
    if cfg!(debug_assertions) {
        build_into(&folder);
        // The bare client shares the machine with the API server, so an unoptimised one would raise the floor.
        let mut optimised = tools::cargo(&["run", "--quiet", "--release", "--package=xtask", "--"]);
        panic!("{}", optimised.args(std::env::args_os().skip(1)).exec());
    }
    programs::use_folder(folder);
    // Each agent of a storm has a connection.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();

    let wants = |part| flags.parts.is_empty() || flags.parts.contains(&part);
    let mut is_missed = false;
    let mut show = |section: &str, figures: &Figures| {
        print!("{}", figures.table());
        is_missed |= figures.misses_a_target();
        if flags.record {
            let path = repository("docs/performance.md");
            let page = replace(&std::fs::read_to_string(&path).unwrap(), section, &figures.table());
            std::fs::write(path, page).unwrap();
        }
    };
    let (mut controller, mut plugin) = (Figures::new("Controller"), Figures::new("Plugin"));
    for count in flags.nodes.iter().filter(|_| wants(Part::Controller) || wants(Part::Plugin)) {
        let mut fleet = Fleet::start(*count as usize, flags.rounds.into(), &["writable.labels={example.com/*}"]);
        if wants(Part::Controller) {
            controller.add_column(&format!("{count} Nodes"));
            start::measure(&fleet, &mut controller);
            let replica = at_rest::measure(&fleet, &mut controller);
            stress::measure(&mut fleet, replica, &mut controller);
        }
        if wants(Part::Plugin) {
            plugin.add_column(&format!("{count} Nodes"));
            plugin::measure(&fleet, &mut plugin);
        }
    }
    if wants(Part::Controller) {
        if flags.record {
            std::fs::write(repository("docs/performance.svg"), plot::svg(&controller)).unwrap();
        }
        show("defaults", &controller.take_headlines("The controller, with the defaults"));
        show("controller", &controller);
    }
    if wants(Part::Plugin) {
        show("plugin", &plugin);
    }
    let largest = *flags.nodes.last().unwrap() as usize;
    let others: [(Part, &str, &dyn Fn() -> Figures); 8] = [
        (Part::Agent, "agent", &agent::measure),
        (Part::Everything, "everything", &|| everything::measure(largest)),
        (Part::Nfd, "nfd", &|| nfd::measure(largest, flags.rounds.into())),
        (Part::Join, "join", &|| join::measure(flags.rounds.into())),
        (Part::Boot, "boot", &|| boot::measure(largest)),
        (Part::Limits, "limits", &limits::measure),
        (Part::Scheduler, "scheduler", &scheduler::measure),
        (Part::Planner, "planner", &planner::measure),
    ];
    for (_, section, measure) in others.into_iter().filter(|(part, ..)| wants(*part)) {
        show(section, &measure());
    }
    !is_missed
}

/// The very programs that a release ships.
fn build_into(folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    let programs = image::PROGRAMS.map(|program| (program, Linking::Static));
    for (program, linking) in programs.into_iter().chain([("kubectl-nodevouch", Linking::Dynamic)]) {
        std::fs::copy(Platform::native().build(program, linking), folder.join(program)).unwrap();
    }
}

/// Says what is under way, and gives the seconds that it took.
fn timed(what: &str, job: impl FnOnce()) -> f64 {
    eprint!("{what} ... ");
    let start = Instant::now();
    job();
    let seconds = start.elapsed().as_secs_f64();
    eprintln!("{seconds:.1} s");
    seconds
}
