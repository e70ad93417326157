//! NodeFeatures as owners.

use nodevouch_api::nfd::NODE_LABEL;
use nodevouch_api::nfd::object::FeatureObject;
use nodevouch_engine::evidence::FeatureObjects;
use serde_json::{Value, json};

use crate::fleet::{Fleet, card, name, term};

impl Fleet {
    /// For the first Node. `full_name` is NAMESPACE/NAME.
    fn object(&mut self, full_name: &str, spec: Value) -> &mut Self {
        self.put_object(full_name, 0, spec);
        self.work()
    }

    fn put_object(&mut self, full_name: &str, node: usize, spec: Value) {
        let (namespace, object) = full_name.split_once('/').unwrap();
        let metadata = json!({"namespace": namespace, "name": object, "labels": {NODE_LABEL: name(node)}});
        let object: FeatureObject = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        self.world.objects.get_or_insert_default().insert(full_name.to_owned(), object);
    }

    fn delete_objects(&mut self) -> &mut Self {
        self.world.objects = Some(Default::default());
        self.work()
    }
}

/// One Node, long after the start, with a rule on a vendor's feature.
fn with_rule() -> Fleet {
    let mut fleet = Fleet::new(1);
    let rule =
        json!([{"name": "a", "labels": {"ruled": "1"}, "matchFeatures": [term("vendor.card", "x", "Exists", &[])]}]);
    fleet.report(0..1, card("10de")).feature_rule("r", rule).wait(100);
    fleet
}

fn vendors() -> Value {
    json!({"labels": {"given": "1"}, "features": {"flags": {"vendor.card": {"elements": {"x": {}}}}}})
}

#[test]
fn objects_are_merged_after_the_agent_by_name_and_then_namespace_and_rules_win() {
    let mut fleet = Fleet::new(1);
    let mut report = card("10de");
    report["nfd"]["local.label"] = json!({"attributes": "a=file\nd=file"});
    let spec = |value: &str| {
        let devices = json!({"pci.device": {"elements": [{"attributes": {"vendor": format!("{value} x")}}]}});
        let features =
            json!({"attributes": {"vendor.card": {"elements": {"v": value, value: "1"}}}, "instances": devices});
        json!({"labels": {"a": value, "b": value, "c": "@vendor.card.v"}, "features": features})
    };
    fleet.report(0..1, report).object("a/z", spec("third")).object("c/y", spec("second")).object("b/y", spec("first"));
    let template = "b={{ range .pci.device }}{{ .vendor | replace \" \" \"_\" }}.{{ end }}end";
    let terms = json!([term("pci.device", "vendor", "Exists", &[]), term("vendor.card", "first", "Exists", &[])]);
    fleet.feature_rule("r", json!([{"name": "r", "labelsTemplate": template, "matchFeatures": terms}]));
    assert_eq!(fleet.labels(), "a=third b=10de.first_x.second_x.third_x.end c=third d=file");
}

#[test]
fn a_deleted_object_counts_for_the_delay_also_through_a_restart_and_its_successor_need_not_wait() {
    for restarts in [false, true] {
        let mut fleet = with_rule();
        fleet.object("a/a", vendors()).delete_objects().wait(30);
        if restarts {
            fleet.restart();
        }
        assert_eq!(fleet.wait(29).labels(), "given=1 ruled=1");
        assert_eq!(fleet.wait(32).labels(), "");
    }
    let mut fleet = with_rule();
    fleet.object("a/z", vendors()).delete_objects();
    assert_eq!(fleet.object("a/a", json!({"labels": {"given": "2"}})).labels(), "given=2 ruled=1");
    assert_eq!(fleet.object("a/a", json!({})).wait(61).labels(), "");
}

#[test]
fn nothing_goes_while_the_crd_is_missing() {
    let mut fleet = with_rule();
    fleet.object("a/a", vendors()).delete_objects().world.objects = None;
    assert_eq!(fleet.wait(1000).restart().wait(1000).labels(), "given=1 ruled=1");
    assert_eq!(fleet.delete_objects().wait(59).labels(), "given=1 ruled=1");
    assert_eq!(fleet.wait(2).labels(), "");
}

#[test]
fn an_object_past_a_limit_keeps_what_it_gave_and_costs_the_others_nothing() {
    let mut fleet = with_rule();
    let mut large = vendors();
    large["labels"]["large"] = json!("x".repeat(70_000));
    fleet.object("a/a", vendors()).object("a/b", json!({"labels": {"old": "1"}})).object("a/a", large);
    assert_eq!(
        fleet.object("a/b", json!({"labels": {"new": "1"}})).restart().wait(100).labels(),
        "given=1 new=1 ruled=1"
    );
    for index in 0..16 {
        fleet.object(&format!("b/{index:02}"), json!({"labels": {format!("n{index}"): "1"}}));
    }
    assert!(fleet.labels().contains("n14=1") && !fleet.labels().contains("n15=1"));
    let problems = format!("{:?}", fleet.replica.cluster.feature_objects().problems());
    assert!(
        problems.contains("a/a is refused: its spec has 69 KiB") && problems.contains("b/15 is refused"),
        "{problems}"
    );
}

#[test]
fn a_node_with_no_agent_gets_and_loses_an_objects_keys_and_stays_unverified() {
    let mut fleet = Fleet::new(1);
    assert_eq!(fleet.object("a/a", vendors()).restart().labels(), "given=1");
    assert!(!fleet.replica.cluster.record(&name(0)).unwrap().is_verified());
    assert_eq!(fleet.delete_objects().restart().wait(61).labels(), "");
    assert_eq!(fleet.object("a/a", vendors()).delete_objects().report(0..1, card("1")).restart().wait(61).labels(), "");
}

#[test]
fn objects_that_go_together_meet_no_brake_but_narrowing_their_namespaces_does() {
    let mut fleet = Fleet::new(20);
    let put_all = |fleet: &mut Fleet| (0..20).for_each(|node| fleet.put_object(&format!("a/o{node}"), node, vendors()));
    put_all(&mut fleet);
    let given = "feature.node.kubernetes.io/given";
    assert_eq!(fleet.report(0..20, card("1")).count(given), 20);
    assert_eq!(fleet.delete_objects().wait(61).count(given), 0);
    put_all(&mut fleet);
    fleet.work().settings.nfd.as_mut().unwrap().config.feature_namespaces.insert("b".to_owned());
    assert_eq!(fleet.restart().wait(61).count(given), 20);
    assert_eq!(fleet.release("@config").count(given), 0);
}

#[test]
fn a_feature_that_the_config_does_not_publish_is_hidden_only_from_node_feature_rules() {
    let mut fleet = Fleet::new(1);
    let rule = |name: &str| json!({"name": name, "labels": {name: "1"}, "matchFeatures": [{"feature": "pci.device"}]});
    let config = &mut fleet.settings.nfd.as_mut().unwrap().config;
    (config.hidden_features, config.custom_rules) = (vec!["pci.*".to_owned()], vec![rule("custom")]);
    config.label_sources.insert("custom".to_owned());
    assert_eq!(fleet.restart().report(0..1, card("1")).feature_rule("r", json!([rule("hidden")])).labels(), "custom=1");
}

#[test]
fn one_nodes_objects_take_no_room_from_anothers_and_rewriting_one_takes_no_more() {
    let mut fleet = Fleet::new(2);
    for index in 0..60 {
        let flags: Value = (0..1500).map(|flag| (format!("f.{index}-{flag}"), json!({}))).collect();
        fleet.put_object(&format!("a/{index}"), 0, json!({"features": {"flags": flags}}));
    }
    fleet.work().put_object("b/other", 1, vendors());
    assert_eq!(fleet.work().count("feature.node.kubernetes.io/given"), 1);
    let refusals: Vec<_> = fleet.replica.cluster.feature_objects().refusals().map(|(_, why)| why).collect();
    assert!(refusals.len() == 16 && refusals.iter().all(|why| why.contains("1024 KiB")), "{refusals:?}");

    let mut objects = FeatureObjects::default();
    for version in 0..300 {
        fleet.put_object("c/c", 0, json!({"labels": {"large": format!("{version:060000}")}}));
        objects.add(fleet.world.objects.as_ref().unwrap()["c/c"].clone(), &Default::default());
    }
    assert!(format!("{objects:?}").len() < 10_000_000);
}
