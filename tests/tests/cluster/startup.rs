use nodevouch_harness::cluster::Options;
use nodevouch_harness::process::{free_port, output};
use nodevouch_harness::programs::program;
use nodevouch_harness::{Client, Cluster, NAMESPACE, until};
use serde_json::json;

#[test]
fn readiness_names_what_is_missing_and_what_to_apply() {
    let cluster = Cluster::bare(&Options::default());
    cluster.add_namespace(NAMESPACE);
    cluster.add_account(NAMESPACE, "nodevouch-controller");
    let serving = cluster.ca.server(&["127.0.0.1"]);
    let file = cluster.folder.write("serving.pem", serving.combined());
    let mut controller =
        cluster.start_controller(&cluster.url, NAMESPACE, &["--tls-cert-file", &file, "--tls-key-file", &file]);
    let says = |text: &str| {
        until(text, || {
            Some(controller.admin.get("/readyz"))
                .is_some_and(|answer| answer.status == 503 && answer.text.contains(text))
        })
    };
    says("waiting for nodes: MissingPermission");
    says("deploy/manifests");
    cluster.apply_file("deploy/manifests/rbac.yaml");
    says("`nodevouch-controller crds | kubectl apply -f -`");
    assert_eq!(controller.admin.get("/healthz").status, 200);
    let https = Client::new(&controller.url(), &cluster.ca.pem(), None).with_token("any");
    assert_eq!([https.get("/v1/nodes").refusal(), https.post("/v1/report", &json!({})).refusal()], ["503 NotReady"; 2]);

    let crds = output(program("nodevouch-controller").arg("crds"), "").ok();
    cluster.run("kubectl", &["apply", "-f", "-"], &crds).ok();
    controller.until_ready();
}

#[test]
fn a_bad_flag_or_file_stops_it_with_one_line_that_names_it() {
    let folder = nodevouch_harness::process::Folder::default();
    let config = json!({"current-context": "x", "contexts": [{"name": "x", "context": {"cluster": "x"}}], "clusters": [{"name": "x", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}}]});
    let (good, garbage) = (folder.write("kubeconfig", config.to_string()), folder.write("garbage", "\u{1b}[2J: ["));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (listen, facts) = (taken.local_addr().unwrap().to_string(), vec!["a"; 65].join(","));
    for (args, named) in [
        (vec!["--kubeconfig", "/no/such"], "/no/such"),
        (vec!["--kubeconfig", &garbage], &garbage),
        (vec!["--report-grace=soon"], "--report-grace"),
        (vec!["--fact-labels=a/b"], "--fact-labels"),
        (vec!["--fact-labels", &facts], "limit of 64"),
        (vec!["--tls-cert-file", &garbage], "--tls-key-file"),
        (vec!["--tls-cert-file", &garbage, "--tls-key-file", &garbage], &garbage),
        (vec!["--accept-kubelet-certificates", "--client-ca-file", &garbage], "--client-ca-file"),
        (vec!["--listen", &listen], "--listen"),
    ] {
        let mut controller = program("nodevouch-controller");
        controller.env("NODEVOUCH_KUBECONFIG", &good).args([
            "--log-level=error",
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
        ]);
        let ended = output(controller.args(&args), "");
        assert!(
            !ended.status.success() && ended.stderr.lines().count() == 1 && ended.stderr.contains(named),
            "{args:?}: {ended:?}"
        );
        assert!(!ended.stderr.contains('\u{1b}'));
    }
}
