//! Terms that compare a node with its NodeMachine, or read a condition or a module's version.

use nodevouch_api::machine::NodeMachineSpec;
use nodevouch_api::report::Fact;
use nodevouch_api::wanted::Wanted;
use nodevouch_engine::evidence::Listing;
use nodevouch_engine::rules::{Outcome, Subject, compile};
use serde_json::{Value, json};

use crate::fleet::{Fleet, name};
use crate::helpers::{node, record, refusal, report, set, settings};

/// On a node with this many cards of the model 2330. With no attributes, the inventory is unknown.
fn outcome(term: &Value, cards: u32, attributes: Option<Value>) -> Outcome {
    let items = Vec::from_iter((cards > 0).then(|| json!({"count": cards, "values": {"device": "2330"}})));
    let report = report(
        json!({"looked": [], "facts": {"kernel.version": "6.1"}, "devices": {"pci": {"attributes": ["device"], "items": items}}}),
    );
    let mut record = record(&node(&json!({"metadata": {"name": "a"}})), Some(&report));
    let entry =
        |attributes| NodeMachineSpec { attributes: serde_json::from_value(attributes).unwrap(), ..Default::default() };
    record.machine.listing =
        attributes.map_or(Listing::Unknown, |attributes| Listing::Present(entry(attributes).into()));
    compile(&json!({"match": [term], "labels": {"k": "x"}}), &settings()).unwrap().outcome(&Subject::of(&record))
}

#[test]
fn a_node_is_compared_with_its_entry_and_an_absent_attribute_fails_the_term() {
    let count = |operator| json!({"device": "pci", "operator": operator, "values": ["${inventory:gpus}"]});
    let no_model = json!({"device": "pci", "where": [{"attribute": "device", "operator": "In", "values": ["${inventory:model}"]}], "operator": "DoesNotExist"});
    let kernel = json!({"fact": "kernel.version", "operator": "NotIn", "values": ["6.${inventory:minor}"]});
    for (term, cards, attributes, holds) in [
        (count("Lt"), 8, json!({"gpus": "8"}), false),
        (count("Lt"), 7, json!({"gpus": "8"}), true),
        (count("Lt"), 0, json!({"gpus": "8"}), true),
        (count("Lt"), 0, json!({"gpus": "0"}), false),
        (count("Lt"), 0, json!({}), false),
        (count("Lt"), 1, json!({"gpus": "8 x H100"}), false),
        (count("NotIn"), 0, json!({"gpus": "0"}), false),
        (count("NotIn"), 4, json!({}), false),
        (no_model.clone(), 1, json!({"model": "2330"}), false),
        (no_model.clone(), 1, json!({"model": "20b0"}), true),
        (no_model, 1, json!({}), false),
        (kernel.clone(), 0, json!({"minor": "1"}), false),
        (kernel, 0, json!({"minor": "2"}), true),
    ] {
        assert_eq!(
            outcome(&term, cards, Some(attributes.clone())) == Outcome::Match,
            holds,
            "{term} {cards} {attributes}"
        );
        assert_eq!(outcome(&term, cards, None), Outcome::Unknown);
    }
}

#[test]
fn other_placeholders_are_refused_and_a_condition_is_a_claim() {
    let refused = |term: Value, key: &str| refusal(&set(&[json!({"match": [term], "labels": {key: "x"}})]));
    for (operator, value) in
        [("In", "${fact:os.id}"), ("In", "${inventory:x"), ("In", "${gpus}"), ("Matches", "${inventory:x}")]
    {
        assert_eq!(
            refused(json!({"fact": "a", "operator": operator, "values": [value]}), "k"),
            "InvalidRule",
            "{value}"
        );
    }
    let condition = |status| json!({"condition": "GPUReady", "operator": "In", "values": [status]});
    assert_eq!(refused(condition("true"), "k"), "InvalidRule");
    assert_eq!(refused(condition("True"), "node-restriction.kubernetes.io/k"), "NeedsTrustNodeClaims");
}

#[test]
fn the_cache_keeps_only_the_conditions_that_are_read_and_a_taint_that_they_lift_passes_the_brake() {
    let mut fleet = Fleet::new(20);
    let set_status = |fleet: &mut Fleet, status: &str| {
        for mut node in fleet.world.nodes.clone().into_values() {
            node.conditions = [("Broken", status), ("Other", status)].into_iter().collect();
            fleet.world.store_node(node);
        }
        fleet.work().tainted()
    };
    fleet.replica.cluster.keep_conditions(["Broken".to_owned()].into());
    let terms = json!([{"condition": "Broken", "operator": "In", "values": ["True"]}]);
    fleet.report(0..20, json!({})).label_rule(
        "r",
        json!({"match": terms, "trustNodeClaims": true, "taints": [{"key": "a.b/c", "effect": "NoSchedule"}]}),
    );
    assert_eq!([set_status(&mut fleet, "True"), set_status(&mut fleet, "False")], [20, 0]);
    assert_eq!(fleet.replica.cluster.record(&name(0)).unwrap().node.conditions.keys().collect::<Vec<_>>(), ["Broken"]);
}

#[test]
fn a_fact_that_an_agent_is_too_old_to_read_is_unknown() {
    let names = ["kernel.moduleversion.nvidia", "kernel.moduleversion.other", "system.secureboot"];
    let wanted = Wanted { facts: names.map(str::to_owned).into(), ..Wanted::default() };
    for (looked, facts) in [
        (json!(["kernel.both.nvidia*"]), [Fact::Unknown; 3]),
        (
            json!(["kernel.both.nvidia*", "kernel.moduleversion", "system.secureboot"]),
            [Fact::Absent, Fact::NotAsked, Fact::Absent],
        ),
    ] {
        let whole = report(json!({"looked": looked}));
        for report in [whole.narrowed(&wanted), whole] {
            assert_eq!(names.map(|name| report.fact(name)), facts);
        }
    }
}
