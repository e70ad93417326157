use nodevouch_harness::cluster::{Options, helm};
use nodevouch_harness::nodes::{kubeadm_marks, name_of};
use nodevouch_harness::process::{Output, output};
use nodevouch_harness::{Cluster, NAMESPACE, debian, image, objects, repository, tools, until, until_equal};
use serde_json::{Value, json};

fn render(values: &[&str]) -> Output {
    output(
        helm(&["template", "nodevouch", "--namespace", NAMESPACE, "--kube-version", tools::default_version()])
            .arg(repository("deploy/chart"))
            .args(values.iter().map(|value| format!("--set={value}"))),
        "",
    )
}

const EVERYTHING: [&str; 41] = [
    "measuredBoot.enabled=true",
    "requireMachines=true",
    "agent.tpm.passwordSecret=tpm",
    "servingCertificates.dnsPattern=a",
    "servingCertificates.excludedRanges={192.0.2.1/32}",
    "policy.bindNodeFeatures=true",
    "policy.nodeFeatureWriters={a/b}",
    "nfd.featureNamespaces={a}",
    "agent.tpm.enabled=true",
    "agent.tpm.nodeSelector.tpm=yes",
    "attestationMaxAge=1h",
    "servingCertificates.approve=true",
    "servingCertificates.namePattern=.+",
    "servingCertificates.addressRanges={192.0.2.0/24}",
    "writable.taints={example.com/*}",
    "writable.annotations={example.com/a}",
    "writable.resources={example.com/*}",
    "policy.reserveLabels=true",
    "agent.mountModules=true",
    "image.digest=sha256:0000000000000000000000000000000000000000000000000000000000000000",
    "imagePullSecrets[0].name=pull",
    "markUnschedulable=true",
    "acceptKubeletCertificates=true",
    "dryRun=true",
    "hosts.configMap=kube-system/node-hosts",
    "hosts.domains[0]=nodes.test",
    "hosts.records[0]=a=192.0.2.1",
    "tls.extraNames={a.test,192.0.2.1}",
    "tls.certManager.enabled=true",
    "tls.certManager.issuerRef.name=ca",
    "controller.tolerations[0].key=x",
    "controller.extraArgs[0]=--brake-nodes=5",
    "controller.podLabels.team=x",
    "agent.podAnnotations.a=b",
    "agent.mountBoot=true",
    "agent.localFactsDir=/etc/facts",
    "networkPolicy.enabled=true",
    "serviceMonitor.enabled=true",
    "prometheusRule.enabled=true",
    "openshift.enabled=true",
    "criticalPodsQuota=true",
];

#[test]
fn the_chart_lints_renders_the_same_every_time_and_refuses_a_mistyped_key() {
    output(helm(&["lint", "--strict"]).arg(repository("deploy/chart")), "").ok();
    assert_eq!(render(&EVERYTHING).ok(), render(&EVERYTHING).ok());
    for mistake in [
        "replicas=3",
        "agent.hostAcess=false",
        "controller.resources.limit.cpu=1",
        "logFormat=xml",
        "tls.certManager.enabled=true",
        "agent.hostAccess=false,agent.mountBoot=true",
        "join.enabled=true",
        "join.enabled=true,controller.nodeSelector.role=control-plane",
        "join.guard=true,dryRun=true",
        "measuredBoot.enabled=true",
    ] {
        assert!(!render(&[mistake]).status.success(), "{mistake}");
    }
    let all = objects(&render(&EVERYTHING).ok());
    assert!(all.iter().all(|object| object["kind"] != "NodeLabelRule"));
    let crds: Vec<_> = all.iter().filter(|object| object["kind"] == "CustomResourceDefinition").collect();
    assert!(
        crds.len() == 3 && crds.iter().all(|crd| crd["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep")
    );
    // Each program takes the flags that the chart gives it: --version is reached only past all of them.
    for container in all.iter().filter_map(|object| object.pointer("/spec/template/spec/containers/0")) {
        let args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        let mut program = nodevouch_harness::programs::program(&container["command"][0].as_str().unwrap()[1..]);
        assert!(output(program.args(args).arg("--version"), "").ok().starts_with("nodevouch-"));
    }
}

#[test]
fn the_api_server_takes_the_manifests_and_grants_no_more_than_they_need() {
    let cluster = Cluster::bare(&Options::default());
    cluster
        .run("kubectl", &["apply", "--validate=strict", "-k", repository("deploy/manifests").to_str().unwrap()], "")
        .ok();
    let can = |account: &str, what: &str| {
        let args: Vec<_> = ["auth", "can-i"].into_iter().chain(what.split(' ')).collect();
        cluster
            .run(
                "kubectl",
                &[&args[..], &[&format!("--as=system:serviceaccount:nodevouch:nodevouch-{account}")]].concat(),
                "",
            )
            .status
            .success()
    };
    until_equal(|| can("controller", "patch nodes"), true);
    for what in [
        "delete nodes",
        "create nodes",
        "patch nodemachines",
        "create nodemachines",
        "update certificatesigningrequests --subresource=approval",
        "get secrets -n kube-system",
        "list secrets -n nodevouch",
        "update configmaps/coredns -n kube-system",
        "create pods -n nodevouch",
    ] {
        assert!(!can("controller", what), "{what}");
    }
    assert!(!can("agent", "get nodes") && !can("agent", "create nodereports"));

    let is_built_in = |object: &&Value| {
        !["cert-manager", "coreos", "openshift"].iter().any(|group| object["apiVersion"].to_string().contains(group))
    };
    objects(&render(&EVERYTHING).ok())
        .iter()
        .filter(is_built_in)
        .for_each(|object| drop(cluster.admin.apply(object).ok()));

    cluster
        .run(
            "kubectl",
            &["label", "namespace", NAMESPACE, "--overwrite", "pod-security.kubernetes.io/enforce=restricted"],
            "",
        )
        .ok();
    let admitted = |values: &[&str]| {
        let pods = objects(&render(values).ok()).into_iter().filter_map(|object| {
            Some(json!({"metadata": {"name": "p"}, "spec": object.pointer("/spec/template/spec")?}))
        });
        pods.map(|pod| cluster.admin.post("/api/v1/namespaces/nodevouch/pods?dryRun=All", &pod).status)
            .collect::<Vec<_>>()
    };
    until_equal(|| admitted(&[]), [403, 201]);
    assert_eq!(admitted(&["agent.hostAccess=false"]), [201, 201]);
}

#[test]
fn the_real_scheduler_keeps_replicas_on_control_planes_and_apart_where_it_can() {
    let mut cluster = Cluster::start();
    cluster.start_component("kube-scheduler", &[]);
    let deployment = objects(&render(&[]).ok()).into_iter().find(|object| object["kind"] == "Deployment").unwrap();
    let pods = "/api/v1/namespaces/nodevouch/pods";
    let place = |node: &str, marks: Value| {
        cluster.add_node(node, marks);
        let schedule = |mut pod: Value| {
            pod["metadata"]["generateName"] = json!("p");
            let path = format!("{pods}/{}", name_of(&cluster.admin.post(pods, &pod).ok()));
            until("it is placed", || cluster.admin.get(&path).ok()["spec"]["nodeName"].is_string());
            cluster.admin.get(&path).ok()["spec"]["nodeName"].as_str().unwrap().to_owned()
        };
        let mut probe = deployment["spec"]["template"].clone();
        probe["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        // The scheduler has seen the Node once it has placed a pod there.
        schedule(json!({"spec": probe["spec"]}));
        let mut nodes = [(); 2].map(|()| schedule(deployment["spec"]["template"].clone()));
        cluster.admin.delete(pods).ok();
        nodes.sort();
        nodes.join(" ")
    };
    place("w1", json!({}));
    assert_eq!(place("w2", json!({})), "w1 w2");
    assert_eq!(place("cp1", kubeadm_marks()), "cp1 cp1");
    assert_eq!(place("cp2", kubeadm_marks()), "cp1 cp2");
}

#[test]
fn the_alerts_fire_when_they_should() {
    let mut promtool = debian::command("promtool");
    output(promtool.args(["test", "rules", "alerts-test.yaml"]).current_dir(repository("deploy/monitoring")), "").ok();
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    let alerts = objects(&read("deploy/chart/files/alerts.yaml")).remove(0);
    let tested = read("deploy/monitoring/alerts-test.yaml");
    assert!(
        alerts["groups"][0]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .all(|rule| tested.contains(rule["alert"].as_str().unwrap()))
    );

    // As recording rules, the dashboard's queries go through Prometheus's own parser.
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> =
        queries.enumerate().map(|(n, query)| json!({"record": format!("r{n}"), "expr": query["expr"]})).collect();
    let folder = nodevouch_harness::process::Folder::default();
    let file = folder.write("rules.json", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    output(debian::command("promtool").args(["check", "rules", &file]), "").ok();
}

#[test]
fn the_dockerfile_and_the_archive_have_the_same_contents() {
    let dockerfile = std::fs::read_to_string(repository("deploy/Dockerfile")).unwrap();
    let (programs, user, entrypoint) = (
        format!("in {};", image::PROGRAMS.join(" ")),
        format!("USER {}", image::USER),
        format!("ENTRYPOINT [\"{}\"]", image::ENTRYPOINT),
    );
    for part in [&*programs, &user, &entrypoint, "FROM scratch", "+crt-static", "/out/host", "cp LICENSE"] {
        assert!(dockerfile.contains(part), "{part}");
    }
}

#[test]
fn the_controller_tolerates_each_taint_that_only_it_can_lift_or_that_holds_a_new_cluster() {
    let all = objects(&render(&["writable.taints={example.com/a,example.com/b*}"]).ok());
    let deployment = all.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let tolerations = deployment["spec"]["template"]["spec"]["tolerations"].as_array().unwrap();
    let is_tolerated = |key: &str| tolerations.contains(&json!({"key": key, "operator": "Exists"}));
    let keys = ["example.com/a", "node.cloudprovider.kubernetes.io/uninitialized", "example.com/b*"];
    assert_eq!(keys.map(is_tolerated), [true, true, false]);
}
