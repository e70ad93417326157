//! Measured boot: one real agent with a large log, and then a cluster of such machines.

use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_harness::boot::{ACTION, Event, LOG, Log};
use nodevouch_harness::nodes::MACHINES;
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Client, in_parallel, until, until_equal};
use serde_json::json;

use super::figures::Figures;
use super::fixtures::{self, name};
use super::fleet::{Fleet, succeeded, until_labelled};
use super::timed;

/// As large as the largest real log that we know.
fn log(kernel: &str) -> Log {
    let mut log = Log::of_boot(true, kernel);
    log.0.extend((0..200).map(|_| Event::new(8, ACTION, vec![0; 290])));
    log
}

pub fn measure(count: usize) -> Figures {
    let mut figures = Figures::new("Measured boot");
    figures.add_column("Measured");
    let fleet = Fleet::start(count, 1, &["writable.labels={example.com/*}"]);
    let (Fleet { cluster, tokens, .. }, mut real) = (&fleet, Tpm::start());
    let first = PretendTpm::new(cluster);
    let tpms: Vec<_> = (0..count).map(|_| first.another()).collect();
    let real_key = real.key_hash("rsa");
    timed("Enrolling them", || {
        in_parallel(count, |index| {
            let key = if index == 0 { real_key.clone() } else { tpms[index].key_hash() };
            cluster.apply_machine(
                &name(index),
                json!({"endorsementKeys": [key], "attributes": {"rack": format!("r{}", index / 40)}}),
            );
        });
    });
    fixtures::rules().iter().for_each(|rule| succeeded(&cluster.admin.apply(rule)));
    let controller = cluster.controller(&["--measured-boot", "--attestation-max-age=1h"]);
    cluster.apply_rule("secure", json!({"match": [{"boot": "secure", "operator": "In", "values": ["true"]}], "labels": {"example.com/secure": "true"}}));

    // The agent reads a GPU server's files, and the log.
    real.boot(&Log(log("real").0.into_iter().filter(|event| event.pcr != 8).collect()));
    let root = cluster.write_host("host", &nodevouch_harness::nfd::hosts()["nvidia"]);
    cluster.folder.write(&format!("host/{LOG}"), log("real").bytes());
    let mut command = cluster.agent_on_host(&controller, &tokens[0], &root);
    let agent = cluster.start_agent("a", command.args(["--interval=1s", "--tpm", &real.socket]));
    until("it has reported", || controller.metric("reports_total", &["accepted"]) >= 10.0);
    figures.add("Size of a log", log("real").bytes().len() as f64 / 1000.0, "kB");
    figures.add("Agent's peak memory", agent.peak_mib(), "MiB").at_most(5.0);
    drop(agent);

    let bundle = cluster.bundle();
    let report = |index: usize| {
        let agent = Client::new(&controller.url(), &bundle, None).with_token(&tokens[index]);
        succeeded(&tpms[index].report(
            &agent,
            &fleet.identities[index],
            &fixtures::report(index),
            Some(&log(&(index % 7).to_string())),
        ));
    };
    timed(&format!("{count} machines prove their boot"), || {
        in_parallel(count - 1, |index| report(index + 1));
        until_labelled(&controller);
    });
    until_equal(|| cluster.count(&format!("!{SECURE_BOOT}")), 0);
    let last = format!("{MACHINES}/{}", name(count - 1));
    until_equal(|| cluster.admin.get(&last).ok()["status"]["state"].take(), "attested");
    let (before, again) = (cluster.writes("nodereports"), count / 10);
    in_parallel(again, |index| report(index + 1));
    figures
        .add(
            &format!("Writes of reports, when {again} of them quote again"),
            (cluster.writes("nodereports") - before) as f64,
            "",
        )
        .at_most(0.0);
    figures
        .add(&format!("Controller's peak memory, with {count} measured nodes"), controller.process.peak_mib(), "MiB")
        .at_most(64.0);
    figures
}
