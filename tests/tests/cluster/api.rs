use nodevouch_harness::nodes::{kubeadm_marks, legacy_marks};
use nodevouch_harness::{Client, Cluster, Controller, NAMESPACE, repository, until_equal};
use serde_json::{Value, json};

/// A client with the token of an account in another namespace, which has `nodevouch-reader`.
pub fn reader(cluster: &Cluster, controller: &Controller) -> Client {
    cluster.add_account("default", "reader");
    cluster
        .run(
            "kubectl",
            &[
                "create",
                "clusterrolebinding",
                "reader",
                "--clusterrole=nodevouch-reader",
                "--serviceaccount=default:reader",
            ],
            "",
        )
        .ok();
    let client = cluster.https(controller, None).with_token(&cluster.token("default", "reader", &["nodevouch"]));
    until_equal(|| client.get("/v1/nodes").status, 200);
    client
}

/// Checks a value against the part of JSON Schema that the document uses. A field that it does not describe fails.
fn conforms(document: &Value, schema: &Value, value: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return conforms(document, document.pointer(&reference[1..]).unwrap(), value);
    } else if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return choices.iter().any(|choice| conforms(document, choice, value));
    }
    let (kind, inside) = match value {
        Value::Object(fields) => {
            let whole = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .all(|name| fields.contains_key(name.as_str().unwrap()));
            (
                "object",
                whole && fields.iter().all(|(name, field)| conforms(document, &schema["properties"][name], field)),
            )
        }
        Value::Array(items) => ("array", items.iter().all(|item| conforms(document, &schema["items"], item))),
        Value::String(_) => (
            "string",
            schema.get("const").is_none_or(|only| only == value)
                && schema["enum"].as_array().is_none_or(|all| all.contains(value)),
        ),
        Value::Bool(_) => ("boolean", true),
        Value::Number(_) => ("number", true),
        Value::Null => ("null", true),
    };
    inside && schema["type"].to_string().contains(kind)
}

#[test]
fn queries_are_answered_as_the_openapi_document_says() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.add_node("cp", kubeadm_marks());
    cluster.add_node("legacy", legacy_marks());
    let agent = cluster.join_verified(&controller, "w", json!({"hostname": "W.example.com"}));
    let (reader, document) = (reader(&cluster, &controller), std::fs::read(repository("docs/openapi.json")).unwrap());
    let document: Value = serde_json::from_slice(&document).unwrap();
    let checked = |route: &str, method: &str, answer: nodevouch_harness::client::Answer| {
        let response = &document["paths"][route][method]["responses"][if answer.status == 200 { "200" } else { "4XX" }];
        let schema = &response["content"]["application/json"]["schema"];
        assert!(
            conforms(&document, schema, &answer.json()) && !conforms(&document, schema, &json!({"other": 1})),
            "{route}: {answer:?}"
        );
        answer
    };
    let names = |route: &str, query: &str| {
        let list = checked(route, "get", reader.get(&format!("{route}?{query}"))).ok();
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|verdict| verdict["name"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(names("/v1/nodes", ""), "cp legacy w");
    assert_eq!(names("/v1/nodes", "labelSelector=kubernetes.io/hostname+notin+(cp,w)"), "legacy");
    assert_eq!(
        [names("/v1/control-plane", ""), names("/v1/control-plane", "trusted=true"), names("/v1/endpoints", "")],
        ["cp legacy", "cp", "w"]
    );
    let one = checked("/v1/nodes/{name}", "get", reader.get("/v1/nodes/w")).ok();
    assert_eq!((&one["verified"], &one["hostname"]), (&json!(true), &json!("W.example.com")));
    assert_eq!(reader.get("/v1/nodes/legacy?trusted=true").ok()["controlPlane"], false);
    checked("/v1/report", "post", cluster.report(&controller, &agent, json!({"hostname": "W.example.com"}))).ok();

    let anyone = cluster.https(&controller, None);
    let pod = anyone.with_token(&cluster.pod_token(&cluster.admin, "w", (NAMESPACE, "default"), "nodevouch"));
    let own = checked("/v1/self", "get", pod.get("/v1/self"));
    assert!(if cluster.version.starts_with("1.25") { own.refusal() == "403 UnboundToken" } else { own.ok() == one });
    for (answer, refusal) in [
        (anyone.get("/v1/nodes"), "401 NoCredential"),
        (anyone.with_token(&cluster.token("default", "reader", &[])).get("/v1/nodes"), "401 WrongAudience"),
        (pod.get("/v1/nodes/w"), "403 Forbidden"),
        (reader.get("/v1/self"), "403 UnboundToken"),
        (reader.get("/v1/nodes/nobody"), "404 NoSuchNode"),
        (reader.get("/v2/nodes"), "404 NoSuchRoute"),
        (reader.get("/v1/report"), "405 MethodNotAllowed"),
        (reader.get("/v1/nodes?labelSelector=a+in"), "400 InvalidQuery"),
        (reader.get("/v1/control-plane?trust=true"), "400 InvalidQuery"),
    ] {
        assert_eq!(checked("/v1/nodes", "get", answer).refusal(), refusal);
    }

    cluster.patch_node("w", json!({"spec": {"unschedulable": true}}));
    cluster.patch_node("cp", json!({"spec": {"taints": null}}));
    until_equal(
        || (names("/v1/endpoints", ""), reader.get("/v1/endpoints").ok()["fallback"].take()),
        ("cp".to_owned(), json!(true)),
    );

    // A right that is taken away is remembered only briefly.
    let reviews = controller.metric("token_reviews_total", &[]);
    (0..20).for_each(|_| drop(reader.get("/v1/nodes").ok()));
    assert!(controller.metric("token_reviews_total", &[]) - reviews < 10.0);
    cluster.run("kubectl", &["delete", "clusterrolebinding", "reader"], "").ok();
    until_equal(|| reader.get("/v1/nodes").refusal(), "403 Forbidden");
}

#[test]
fn the_dashboard_and_the_alerts_ask_only_for_metrics_that_exist() {
    let cluster = Cluster::start();
    let controller = cluster.controller(&[]);
    cluster.join_verified(&controller, "a", json!({}));
    cluster.apply_rule("r", json!({"labels": {"a": ""}}));
    reader(&cluster, &controller);
    let page = controller.admin.get("/metrics").text;
    for file in ["deploy/monitoring/dashboard.json", "deploy/chart/files/alerts.yaml", "docs/operations.md"] {
        let text = std::fs::read_to_string(repository(file)).unwrap();
        let names: Vec<_> = text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| word.starts_with("nodevouch_"))
            .collect();
        assert!(names.len() >= 10, "{file}");
        for name in names {
            let is_sample = |line: &str| {
                line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' ']) || rest.starts_with("_count"))
            };
            assert!(page.lines().any(is_sample), "{file} asks for {name}");
        }
    }
}
