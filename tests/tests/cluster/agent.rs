use std::fs;

use nodevouch_harness::certificates::Ca;
use nodevouch_harness::process::{Signal, output};
use nodevouch_harness::programs::program;
use nodevouch_harness::{Cluster, until};

use crate::HOSTNAME;

#[test]
fn it_waits_for_its_files_follows_them_and_outlasts_the_controller() {
    let cluster = Cluster::start();
    let mut controller = cluster.controller(&[]);
    let (folder, token) = (&cluster.folder, cluster.join("a"));
    folder.write("host/etc/os-release", "ID=first");
    let mut command = program("nodevouch-agent");
    command.args(["--controller-url", &controller.url(), "--interval=1s", "--hostname=real"]);
    for (flag, name) in
        [("--token-file", "token"), ("--ca-file", "ca"), ("--host-root", "host"), ("--health-file", "health")]
    {
        command.arg(flag).arg(folder.path(name));
    }
    let mut agent = cluster.start_agent("a", &mut command);
    let probe = |state| {
        output(program("nodevouch-agent").args(["--probe", state, "--health-file"]).arg(folder.path("health")), "")
            .status
            .success()
    };

    agent.until_logged("--ca-file");
    folder.write("ca", Ca::default().pem());
    agent.until_logged("--token-file");
    folder.write("token", "stale\n");
    agent.until_logged("invalid peer certificate");
    folder.write("ca", cluster.bundle());
    agent.until_logged("401 InvalidToken");
    assert!(probe("alive") && !probe("ready"));
    folder.write("token", format!("{token}\r\n"));
    cluster.until_label("a", HOSTNAME, "real");
    until("it is ready", || probe("ready"));

    controller.process.stop(Signal::SIGTERM);
    folder.write("host/etc/os-release", "ID=second");
    agent.until_logged("Connection refused");
    assert!(probe("alive"));
    cluster.restart(&mut controller);
    cluster.until_label("a", "facts.nodevouch.io/os.id", "second");

    let sockets: Vec<_> = fs::read_dir(format!("/proc/{}/fd", agent.id()))
        .unwrap()
        .flatten()
        .flat_map(|fd| fs::read_link(fd.path()))
        .collect();
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default()).concat();
    let listening: Vec<_> =
        tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|row| row[3] == "0A").collect();
    assert!(
        !listening.is_empty() && listening.iter().all(|row| !sockets.contains(&format!("socket:[{}]", row[9]).into()))
    );
    assert!(agent.stop(Signal::SIGTERM).success() && !agent.log().contains(&token));

    assert!(!output(cluster.agent(&controller, "garbage").arg("--once"), "").status.success());
}
