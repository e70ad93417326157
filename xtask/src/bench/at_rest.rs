//! A cluster whose labels are all right: a restart, the daily traffic, and single repairs.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use nodevouch_api::labels::CONTROL_PLANE;
use nodevouch_harness::client::Answer;
use nodevouch_harness::nodes::{NODES, REPORTS, RULES};
use nodevouch_harness::process::Signal;
use nodevouch_harness::{Client, Controller, NAMESPACE};
use serde_json::json;

use super::figures::{Figures, median, percentile};
use super::fixtures::{self, name};
use super::fleet::{Fleet, PROTOBUF, bare_list, repair, succeeded, until_planned};
use super::rounds::{Rounds, Turn};
use super::timed;

pub const RESTART: &str = "Restart";
/// Each kubelet updates its status, and each agent reports, once in this time.
const PERIOD: Duration = Duration::from_mins(5);
/// A round at rest is this share of a period: the 30 s after which each watch ends.
const SHARE: usize = 10;
const ROUNDS: usize = 3;
const REPAIRS: usize = 200;

/// Gives the controller, still running.
pub fn measure(fleet: &Fleet, figures: &mut Figures) -> Controller {
    let Fleet { cluster, count, .. } = fleet;
    let before = fleet.writes();
    let controller = restarts(fleet, figures);

    let shares =
        shares_of_a_core(fleet, &controller, |agent, index| agent.post("/v1/report", &fixtures::report(index)));
    figures.add_rounds("**At rest**, share of a core", &shares, "%").at_most(2.0);
    let writes = fleet.writes() - before - heartbeats(*count) as f64;
    figures.add("**Writes** other than the Lease's, in the restarts and at rest", writes, "").at_most(0.0);

    let mut repairs = Vec::new();
    timed("Repairs", || {
        repairs = (0..ROUNDS * REPAIRS).map(|n| repair(cluster, &name(n * 13 % count), CONTROL_PLANE)).collect();
    });
    let tails: Vec<_> = repairs.chunks(REPAIRS).map(|round| percentile(round, 0.99)).collect();
    figures.add_rounds("**Repair of a label**, 99th percentile", &tails, "ms").at_most(33.0);
    figures.add("**Repair of a label**, median", median(&repairs), "ms");
    controller
}

fn restarts(Fleet { cluster, rounds, .. }: &Fleet, figures: &mut Figures) -> Controller {
    let running = RefCell::new(None::<Controller>);
    let ours = || {
        Turn::of(cluster, RESTART, || {
            let controller = until_planned(cluster.start_controller(&cluster.url, NAMESPACE, &[]));
            running.borrow_mut().insert(controller).process.cpu_seconds()
        })
    };
    let floor = || {
        running.take().unwrap().process.stop(Signal::SIGTERM);
        let client = &cluster.as_controller();
        Turn::of(cluster, "  Its floor", || {
            std::thread::scope(|scope| {
                for (path, accept) in [(NODES, PROTOBUF), (REPORTS, "application/json"), (RULES, "application/json")] {
                    scope.spawn(move || bare_list(client, path, accept));
                }
            });
            0.0
        })
    };
    Rounds::run(*rounds, ours, floor).show(RESTART, Some(1.25), figures);
    running.take().unwrap()
}

/// The status updates that [`shares_of_a_core`] sends.
pub fn heartbeats(count: usize) -> usize {
    ROUNDS * (count / SHARE)
}

/// For each round, in percent. `report` does what the agent of the Node with this index would.
pub fn shares_of_a_core(fleet: &Fleet, controller: &Controller, report: impl Fn(&Client, usize) -> Answer) -> Vec<f64> {
    (0..ROUNDS).map(|round| share_of_a_core(fleet, controller, round, &report)).collect()
}

fn share_of_a_core(
    fleet: &Fleet,
    controller: &Controller,
    round: usize,
    report: impl Fn(&Client, usize) -> Answer,
) -> f64 {
    let Fleet { cluster, count, .. } = fleet;
    let heartbeat = json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": "2026-01-01T00:05:00Z"}]}});
    let (agent, cpu, start) = (fleet.agents(controller), controller.process.cpu_seconds(), Instant::now());
    let seconds = timed("At rest", || {
        for step in 0..count / SHARE {
            std::thread::sleep((PERIOD * step as u32 / *count as u32).saturating_sub(start.elapsed()));
            let index = round * (count / SHARE) + step;
            let (path, merge) = (format!("{NODES}/{}/status", name(index)), "application/strategic-merge-patch+json");
            succeeded(&cluster.admin.send("PATCH", &path, merge, heartbeat.to_string()));
            succeeded(&report(&agent(index), index));
        }
    });
    100.0 * (controller.process.cpu_seconds() - cpu) / seconds
}
