//! Measured boot: one real agent with a large log, and then a cluster of such machines.

use nodevouch_harness::in_parallel;

use super::figures::Figures;
use super::fixtures;
use super::fleet::{Fleet, succeeded};
use super::measured::{FLAGS, Machines, log};

pub fn measure(count: usize) -> Figures {
    let mut figures = Figures::new("Measured boot");
    figures.add_column("Measured");
    let fleet = Fleet::start(count, 1, &["writable.labels={example.com/*}"]);
    let (cluster, mut machines) = (&fleet.cluster, Machines::enroll(&fleet));
    let controller = cluster.controller(&FLAGS);
    figures.add("Size of a log", log("real").bytes().len() as f64 / 1000.0, "kB");
    figures.add("Agent's peak memory", machines.run_real_agent(&controller), "MiB").at_most(5.0);
    machines.all_report(&controller, fixtures::report);

    let (agent, before, again) = (fleet.agents(&controller), cluster.writes("nodereports"), count / 10);
    in_parallel(again, |index| succeeded(&machines.report(&agent(index), index, &fixtures::report(index))));
    let writes = cluster.writes("nodereports") - before;
    figures.add(&format!("Writes of reports, when {again} of them quote again"), writes as f64, "").at_most(0.0);
    figures
        .add(&format!("Controller's peak memory, with {count} measured nodes"), controller.process.peak_mib(), "MiB")
        .at_most(64.0);
    figures
}
