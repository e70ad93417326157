//! A fleet whose machines are enrolled, and prove their boot.

use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_harness::boot::{ACTION, Event, LOG, Log};
use nodevouch_harness::client::Answer;
use nodevouch_harness::nodes::{MACHINES, rule};
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Client, Controller, in_parallel, until, until_equal};
use serde_json::{Value, json};

use super::fixtures::{self, name};
use super::fleet::{Fleet, succeeded, until_labelled};
use super::timed;

pub const FLAGS: [&str; 2] = ["--measured-boot", "--attestation-max-age=1h"];
const KERNELS: usize = 7;

/// As large as the largest real log that we know.
pub fn log(kernel: &str) -> Log {
    let mut log = Log::of_boot(true, kernel);
    log.0.extend((0..200).map(|_| Event::new(8, ACTION, vec![0; 290])));
    log
}

pub struct Machines<'a> {
    fleet: &'a Fleet,
    /// By the Node's index. The last Node has a real TPM instead.
    pretended: Vec<PretendTpm>,
    logs: Vec<Log>,
    real: Tpm,
}

impl<'a> Machines<'a> {
    /// It also applies the twenty rules, and one on Secure Boot.
    pub fn enroll(fleet: &'a Fleet) -> Self {
        let (cluster, real) = (&fleet.cluster, Tpm::start());
        let (first, real_key) = (PretendTpm::new(cluster), real.key_hash("rsa"));
        let pretended: Vec<_> = (1..fleet.count).map(|_| first.another()).collect();
        timed("Enrolling them", || {
            in_parallel(fleet.count, |index| {
                let key = pretended.get(index).map_or_else(|| real_key.clone(), PretendTpm::key_hash);
                let attributes = json!({"rack": format!("r{}", index / 40)});
                cluster.apply_machine(&name(index), json!({"endorsementKeys": [key], "attributes": attributes}));
            });
        });
        let is_secure = json!({"boot": "secure", "operator": "In", "values": ["true"]});
        let secure = rule("secure", json!({"match": [is_secure], "labels": {"example.com/secure": "true"}}));
        fixtures::rules().iter().chain([&secure]).for_each(|rule| succeeded(&cluster.admin.apply(rule)));
        Self { fleet, pretended, logs: (0..KERNELS).map(|kernel| log(&kernel.to_string())).collect(), real }
    }

    /// The agent reads a GPU server's files, and the log. Gives its peak memory in MiB.
    pub fn run_real_agent(&mut self, controller: &Controller) -> f64 {
        let Fleet { cluster, tokens, .. } = self.fleet;
        self.real.boot(&Log(log("real").0.into_iter().filter(|event| event.pcr != 8).collect()));
        let root = cluster.write_host("host", &nodevouch_harness::nfd::hosts()["nvidia"]);
        cluster.folder.write(&format!("host/{LOG}"), log("real").bytes());
        let mut command = cluster.agent_on_host(controller, tokens.last().unwrap(), &root);
        let agent = cluster.start_agent("a", command.args(["--interval=1s", "--tpm", &self.real.socket]));
        until("it has reported", || controller.metric("reports_total", &["accepted"]) >= 10.0);
        agent.peak_mib()
    }

    pub fn report(&self, agent: &Client, index: usize, report: &Value) -> Answer {
        self.pretended[index].report(agent, &self.fleet.identities[index], report, Some(&self.logs[index % KERNELS]))
    }

    /// It ends when each has its labels and its status.
    pub fn all_report(&self, controller: &Controller, report: impl Fn(usize) -> Value + Sync) {
        let Fleet { cluster, count, .. } = self.fleet;
        let agent = self.fleet.agents(controller);
        timed(&format!("{count} machines prove their boot"), || {
            in_parallel(self.pretended.len(), |index| succeeded(&self.report(&agent(index), index, &report(index))));
            until_labelled(controller);
        });
        until_equal(|| cluster.count(&format!("!{SECURE_BOOT}")), 0);
        let is_attested = |machine: &Value| machine["status"]["state"] == "attested";
        let waiting = || cluster.admin.items(MACHINES).iter().filter(|machine| !is_attested(machine)).count();
        while let before @ 1.. = waiting() {
            until("more statuses are written", || {
                // A list takes the API server seconds.
                std::thread::sleep(std::time::Duration::from_secs(5));
                waiting() < before
            });
        }
    }
}
