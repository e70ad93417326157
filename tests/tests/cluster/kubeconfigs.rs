//! Wherever kubectl works, the plugin works. Each case runs both.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use nodevouch_harness::certificates::client;
use nodevouch_harness::process::{Output, output};
use nodevouch_harness::programs::program;
use nodevouch_harness::{Cluster, tools, until};
use serde_json::{Value, json};

/// Lists the Nodes with the plugin, or with kubectl.
fn list(cluster: &Cluster, with_plugin: bool, kubeconfig: &str, flags: &[&str]) -> Output {
    let kubectl = tools::kubernetes(cluster.version, "kubectl");
    let (mut command, args) = if with_plugin {
        (program("kubectl-nodevouch"), &["nodes"][..])
    } else {
        (Command::new(&kubectl), &["get", "nodes"][..])
    };
    command.env("KUBECONFIG", kubeconfig).env("HOME", cluster.folder.path("home"));
    command.env("PATH", format!("{}:/usr/bin:/bin", kubectl.parent().unwrap().display()));
    output(command.args(args).arg("--output=name").args(flags), "")
}

#[track_caller]
fn both(cluster: &Cluster, kubeconfig: &str, flags: &[&str], works: bool) {
    for with_plugin in [true, false] {
        let result = list(cluster, with_plugin, kubeconfig, flags);
        assert_eq!(result.stdout == "node/a\n", works, "plugin {with_plugin}, {flags:?}: {result:?}");
    }
}

/// A cluster with one Node, and a token that may list it.
fn start() -> (Cluster, String) {
    let cluster = Cluster::start();
    cluster.add_node("a", json!({}));
    cluster.add_account("default", "admin");
    let binding =
        ["create", "clusterrolebinding", "admin", "--clusterrole=cluster-admin", "--serviceaccount=default:admin"];
    cluster.run("kubectl", &binding, "").ok();
    let token = cluster.token("default", "admin", &[]);
    until("the binding counts", || cluster.admin.with_token(&token).get("/api/v1/nodes").status == 200);
    (cluster, token)
}

#[test]
fn files_flags_and_credentials_mean_what_they_mean_to_kubectl() {
    let (cluster, token) = start();
    let user = |name, user: Value| cluster.write_kubeconfig(name, &cluster.url, user);
    cluster.folder.write("token", format!("{token}\n"));
    both(&cluster, &user("file", json!({"tokenFile": "token"})), &[], true);
    let empty = cluster.folder.write("empty", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n");
    both(&cluster, &format!("{empty}:/no/such:{}", cluster.kubeconfig), &[], true);

    let (with_token, server) = (format!("--token={token}"), format!("--server={}", cluster.url));
    let authority = format!("--certificate-authority={}", cluster.folder.path("ca.crt").display());
    for (flags, works) in [
        (&[][..], false),
        (&[&*authority], true),
        (&["--insecure-skip-tls-verify"], true),
        (&[&authority, "--tls-server-name=kubernetes.default.svc"], true),
        (&[&authority, "--tls-server-name=other.test"], false),
    ] {
        both(&cluster, &empty, &[&[&*server, &with_token], flags].concat(), works);
    }
    both(&cluster, &cluster.kubeconfig, &["--insecure-skip-tls-verify"], true);
    list(&cluster, true, &cluster.kubeconfig, &[&server.replace("https://", "")]).ok();
    both(&cluster, &user("plain", json!({})), &[&with_token], true);
    both(&cluster, &user("as", json!({"as": "nobody"})), &[&with_token], false);

    let identity = cluster.ca.issue_version_1(&client("system:masters", "old"));
    let [certificate, key] = [&identity.certificate, &identity.key].map(|pem| BASE64_STANDARD.encode(pem));
    both(&cluster, &user("v1", json!({"client-certificate-data": certificate, "client-key-data": key})), &[], true);
    let mut agent = program("nodevouch-agent");
    agent.args(["--once", "--controller-url", &cluster.url, "--ca-file"]).arg(cluster.folder.path("ca.crt"));
    let refused = output(agent.args(["--client-cert-file", &cluster.folder.write("v1.pem", identity.combined())]), "");
    assert!(refused.stderr.contains("X.509 version 1"), "{refused:?}");
}

#[test]
fn an_exec_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let (cluster, token) = start();
    let (version, log) = ("client.authentication.k8s.io/v1", cluster.folder.path("exec.log"));
    let identity = cluster.ca.issue(&client("system:masters", "exec"));
    let with_certificate = json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key});
    for (status, mode, works) in [
        (json!({"token": token}), "IfAvailable", true),
        (with_certificate, "Never", true),
        (json!({"token": token}), "Always", false),
    ] {
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
        let script = r#"echo "$KUBERNETES_EXEC_INFO" >>"$0"; printf %s "$ANSWER""#;
        let exec = json!({
            "apiVersion": version, "command": "sh", "args": ["-c", script, log], "env": [{"name": "ANSWER", "value": answer}],
            "interactiveMode": mode, "provideClusterInfo": true,
        });
        std::fs::write(&log, "").unwrap();
        both(&cluster, &cluster.write_kubeconfig("exec", &cluster.url, json!({"exec": exec})), &[], works);
        let told = |line: &str| {
            let info: Value = serde_json::from_str(line).unwrap();
            ["/apiVersion", "/spec/interactive", "/spec/cluster/server", "/spec/cluster/certificate-authority-data"]
                .map(|path| info.pointer(path).cloned())
        };
        let runs: Vec<_> =
            std::fs::read_to_string(&log).unwrap().lines().filter(|line| !line.is_empty()).map(told).collect();
        assert!(if works { runs.len() == 2 && runs[0] == runs[1] } else { runs.is_empty() }, "{runs:?}");
    }
}

/// An identity provider on loopback that takes each refresh token once, and gives this token for it. Gives its URL.
fn start_issuer(id_token: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, mut serial) = (format!("http://{}", listener.local_addr().unwrap()), 0);
    let discovery = json!({"token_endpoint": format!("{url}/token")});
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                (&mut connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap_or(0);
            let (status, answer) = match std::io::read_to_string((&mut connection).take(length)).unwrap() {
                body if body.is_empty() => (200, discovery.clone()),
                body if body.contains(&format!("refresh_token=r{serial}")) => {
                    serial += 1;
                    (200, json!({"access_token": "a", "id_token": id_token, "refresh_token": format!("r{serial}")}))
                }
                _ => (400, json!({"error": "invalid_grant"})),
            };
            let _ =
                write!(connection.get_mut(), "HTTP/1.0 {status} .\r\nContent-Type: application/json\r\n\r\n{answer}");
        }
    });
    url
}

#[test]
fn a_refreshed_oidc_token_is_saved_so_that_kubectl_stays_logged_in() {
    let (cluster, token) = start();
    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    let config = json!({"idp-issuer-url": start_issuer(token), "client-id": "c", "client-secret": "s", "id-token": expired, "refresh-token": "r0"});
    let path =
        cluster.write_kubeconfig("oidc", &cluster.url, json!({"auth-provider": {"name": "oidc", "config": config}}));
    both(&cluster, &path, &[], true);
    assert!(std::fs::read_to_string(path).unwrap().contains("refresh-token: r1"));
}

/// `cargo xtask demo --keep` leaves such a cluster running.
#[test]
fn no_other_user_can_read_a_local_clusters_credentials() {
    let cluster = Cluster::start();
    let mode = |path| std::fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([cluster.folder.path(""), cluster.kubeconfig.clone().into()].map(mode), [0o700, 0o600]);
}

#[test]
fn no_token_goes_where_kubectl_sends_none_and_an_empty_field_is_not_set() {
    let (cluster, token) = start();
    let proxy = nodevouch_harness::proxy::Proxy::start(&cluster);
    let in_clear = cluster.write_kubeconfig("clear", &proxy.url, json!({"token": token}));
    both(&cluster, &in_clear, &[], false);
    both(&cluster, &in_clear, &[&format!("--token={token}")], false);
    assert!(proxy.seen(&["/nodes"]) > 0);

    let with_token = cluster.write_kubeconfig("token", &cluster.url, json!({"token": token}));
    let mut insecure: Value = serde_json::from_slice(&std::fs::read(&with_token).unwrap()).unwrap();
    insecure["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = json!(true);
    both(&cluster, &cluster.folder.write("insecure", insecure.to_string()), &[], false);

    let empty = json!({"token": token, "client-certificate": "", "client-key": "", "client-certificate-data": "", "client-key-data": "", "tokenFile": ""});
    both(&cluster, &cluster.write_kubeconfig("empty-files", &cluster.url, empty), &[], true);
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let exec = json!({"apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    both(
        &cluster,
        &cluster.write_kubeconfig("empty-token", &cluster.url, json!({"token": "", "exec": exec})),
        &[],
        true,
    );

    let mut piped = program("kubectl-nodevouch");
    piped.env("KUBECONFIG", "/dev/stdin").args(["nodes", "--output=name"]);
    assert_eq!(output(&mut piped, std::fs::read(&with_token).unwrap()).ok(), "node/a\n");
}
