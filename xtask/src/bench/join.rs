//! Joining by TPM: a rack of machines at once, and one real machine in a flood of junk.

use std::cell::Cell;
use std::time::Duration;

use nodevouch_api::join::{GROUP, KEYS, REPLY};
use nodevouch_harness::client::Answer;
use nodevouch_harness::join::{FLAGS, JOIN, REQUESTS, request, subject, ticket_in};
use nodevouch_harness::nodes::{MACHINES, NODES};
use nodevouch_harness::pretend_tpm::PretendTpm;
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Client, Cluster, in_parallel, until};
use nodevouch_process::backoff::Backoff;
use serde_json::{Value, json};

use super::figures::Figures;
use super::fleet::{repair, succeeded};
use super::rounds::{Rounds, Turn};
use super::timed;

const MACHINE_COUNT: usize = 500;
const JUNK: usize = 10_000;
/// As the agent's.
const POLLS: Backoff = Backoff { first: Duration::from_millis(250), cap: Duration::from_secs(4) };

pub fn measure(rounds: usize) -> Figures {
    let mut figures = Figures::new("Joining");
    figures.add_column("Measured");
    let cluster = Cluster::for_joining(&JOIN);
    let token = cluster.bootstrap_token(GROUP);
    at_once(&cluster, &cluster.admin.with_token(&token), rounds, &mut figures);
    flood(&cluster, &token, &mut figures);
    figures
}

fn name(index: usize) -> String {
    format!("machine-{index}")
}

/// Calls again while the API server sheds load, as the agent does.
fn taken(call: impl Fn() -> Answer) -> Answer {
    for refusals in 1..100 {
        let answer = call();
        if answer.status != 429 {
            return answer;
        }
        std::thread::sleep(POLLS.after(refusals));
    }
    panic!("the API server stays busy")
}

fn poll<T>(host: &Client, name: &str, find: impl Fn(&Value) -> Option<T>) -> T {
    let read = |polls| {
        std::thread::sleep(POLLS.after(polls));
        find(&taken(|| host.get(&format!("{REQUESTS}/{name}"))).ok())
    };
    (1..100).find_map(read).unwrap_or_else(|| panic!("the request {name} is left waiting"))
}

fn until_signed(host: &Client, name: &str) {
    poll(host, name, |answer| answer["status"]["certificate"].is_string().then_some(()));
}

/// Each machine is a thread.
fn all_at_once(job: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for index in 0..MACHINE_COUNT {
            let job = &job;
            scope.spawn(move || job(index));
        }
    });
}

/// In the floor, each machine sends the same two requests, and a bare client replies and approves at once.
fn at_once(cluster: &Cluster, host: &Client, rounds: usize, figures: &mut Figures) {
    const TITLE: &str = "500 machines join at once";
    let first = PretendTpm::new(cluster);
    let tpms: Vec<_> = (0..MACHINE_COUNT).map(|_| first.another()).collect();
    in_parallel(MACHINE_COUNT, |index| {
        cluster.apply_machine(&name(index), json!({"endorsementKeys": [tpms[index].key_hash()]}))
    });
    let (bare, peak) = (cluster.as_controller(), Cell::new(0.0_f64));
    let ours = || {
        let mut controller = cluster.controller(&FLAGS);
        until("each has a status", || {
            cluster.admin.items(MACHINES).iter().all(|one| one["status"]["state"].is_string())
        });
        let cpu = controller.process.cpu_seconds();
        let turn = Turn::of(cluster, TITLE, || {
            all_at_once(|index| {
                let (node, question) = (name(index), format!("question-{index}"));
                succeeded(&taken(|| host.post(REQUESTS, &tpms[index].question(&question))));
                let ticket = poll(host, &question, ticket_in);
                succeeded(&taken(|| {
                    host.post(REQUESTS, &tpms[index].answer(request(&node, &subject(&node)), &node, &ticket))
                }));
                until_signed(host, &node);
            });
            controller.process.cpu_seconds() - cpu
        });
        peak.update(|peak| peak.max(controller.process.peak_mib()));
        controller.process.stop(Signal::SIGTERM);
        succeeded(&cluster.admin.delete(REQUESTS));
        turn
    };
    let floor = || {
        let turn = Turn::of(cluster, "  Its floor", || {
            all_at_once(|index| {
                let (node, question) = (name(index), format!("question-{index}"));
                succeeded(&taken(|| host.post(REQUESTS, &tpms[index].question(&question))));
                let challenge = json!({"challenge": {"ticket": "x".repeat(700)}}).to_string();
                let reply = json!({"metadata": {"annotations": {REPLY: challenge}}});
                succeeded(&taken(|| bare.merge(&format!("{REQUESTS}/{question}"), &reply)));
                let ticket = poll(host, &question, ticket_in);
                let answer = tpms[index].answer(request(&node, &subject(&node)), &node, &ticket[..200]);
                succeeded(&taken(|| host.post(REQUESTS, &answer)));
                succeeded(&taken(|| bare.get(&format!("{MACHINES}/{node}"))));
                assert_eq!(taken(|| bare.get(&format!("{NODES}/{node}"))).status, 404);
                let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
                succeeded(&cluster.admin.merge(&format!("{REQUESTS}/{node}/approval"), &approval));
                until_signed(host, &node);
            });
            0.0
        });
        succeeded(&cluster.admin.delete(REQUESTS));
        turn
    };
    Rounds::run(rounds, ours, floor).show(TITLE, None, figures);
    figures.add("Controller's peak memory in that", peak.get(), "MiB");
}

/// A third each are questions from unknown TPMs, answers with no valid proof, and as large as the policy allows.
fn flood(cluster: &Cluster, token: &str, figures: &mut Figures) {
    let (tpm, mut controller) = (Tpm::start(), cluster.controller(&FLAGS));
    let (host, stranger) = (cluster.admin.with_token(token), PretendTpm::new(cluster));
    cluster.apply_machine("real", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    cluster.join_verified(&controller, "labelled", json!({}));
    let junk = |index: usize| {
        let mut junk = stranger.another().question(&format!("junk-{index}"));
        match index % 3 {
            0 => junk = stranger.answer(request(&format!("junk-{index}"), &subject("real")), "real", "junk"),
            1 => junk["metadata"]["annotations"][KEYS] = json!("x".repeat(12_000)),
            _ => {}
        }
        succeeded(&host.post(REQUESTS, &junk));
    };
    let join = |what| timed(what, || drop(output(&mut cluster.join_command(token, &tpm.socket), "").ok()));
    figures.add("The real `join`, from start to exit", join("One machine joins"), "s");
    // It joins once half of the junk has been sent, and the rest goes on meanwhile.
    timed("A flood of junk", || drop(in_parallel(JUNK / 2, junk)));
    let during = std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(JUNK / 2, |index| junk(JUNK / 2 + index)));
        join("It joins in the flood")
    });
    figures.add("The same, during a flood of junk", during, "s").at_most(60.0);
    figures.add(&format!("The same, just after {JUNK} junk requests"), join("It joins again"), "s").at_most(60.0);
    let key = nodevouch_api::labels::CONTROL_PLANE;
    figures.add("Repair of a label meanwhile", repair(cluster, "labelled", key), "ms").at_most(1000.0);
    let peak = controller.process.peak_mib();
    controller.process.stop(Signal::SIGTERM);
    cluster.restart(&mut controller);
    figures.add("`join`, from the start of a new controller among that junk", join("And again"), "s").at_most(60.0);
    figures.add("Controller's peak memory in the flood", peak.max(controller.process.peak_mib()), "MiB").at_most(128.0);
}
