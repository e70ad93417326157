//! The way back to the last release and forward again, with that release's own controller.

use std::process::Command;

use nodevouch_harness::cluster::Options;
use nodevouch_harness::last_release::LastRelease;
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Cluster, Controller, tools};
use serde_json::json;

fn replace_program(cluster: &Cluster, controller: &mut Controller, mut program: Command) {
    controller.process.stop(Signal::SIGTERM);
    program.args(controller.command.get_args());
    controller.command = program;
    cluster.restart(controller);
    controller.until_ready();
}

#[test]
fn no_label_changes_on_the_way_to_the_last_release_and_forward_again() {
    let cluster = Cluster::bare(&Options::default());
    let release = LastRelease::install_and_upgrade(&cluster);
    let target = tools::target_folder().join("last-release");
    let mut build = tools::cargo(&["build", "--locked", "--package=nodevouch-controller", "--target-dir"]);
    assert!(build.arg(&target).current_dir(&release.source).status().unwrap().success());

    let mut controller = cluster.controller(&["--rule-removal-delay=1s"]);
    cluster.join_verified(&controller, "a", json!({"hostname": "a"}));
    cluster.apply_rule("plain", json!({"labels": {"example.com/plain": "x"}}));
    cluster.until_label("a", "example.com/plain", "x");
    let (labels, writes) = (cluster.all_labels(), cluster.writes("nodes"));

    release.go_back();
    replace_program(&cluster, &mut controller, Command::new(target.join("debug/nodevouch-controller")));
    cluster.flush("a");

    release.go_forward();
    replace_program(&cluster, &mut controller, nodevouch_harness::programs::program("nodevouch-controller"));
    cluster.flush("a");
    assert_eq!((cluster.all_labels(), cluster.writes("nodes")), (labels, writes + 4), "each flush takes two writes");
}
