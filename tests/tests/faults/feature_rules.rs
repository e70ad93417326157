//! The suite's NodeFeatureRules, and what an administrator does to them on an ordinary day. Each operation ends with
//! the rules as they were.

use std::time::Duration;

use nodevouch_api::nfd::RULES_CRD;
use nodevouch_harness::nfd::{FEATURE_RULES, feature_rule};
use nodevouch_harness::process::Signal;
use nodevouch_harness::programs::leader;
use nodevouch_harness::{until, until_equal};
use serde_json::{Value, json};

use crate::world::{AGENTS, World, name};

/// NFD runs objects in the order of their names. A new name must sort as the old one did.
const SOURCE: &str = "a-source";
const READER: &str = "b-reader";
const FIRST: &str = "c-first";
const LAST: &str = "d-last";

fn rules_of(object: &str) -> Value {
    let on = |feature: &str, expressions: Value| json!([{"feature": feature, "matchExpressions": expressions}]);
    let debian = on("system.osrelease", json!({"ID": {"op": "In", "value": ["debian"]}}));
    let var = |op: &str| on("rule.matched", json!({"family": {"op": op}}));
    let giving = |labels: Value, terms: Value| json!({"name": "gives", "labels": labels, "matchFeatures": terms});
    match object {
        SOURCE => json!([{
            "name": "source", "labels": {"example.com/source": "x"}, "vars": {"family": "debian"},
            "matchFeatures": debian,
        }]),
        // The second label would show a moment at which the var counted as absent.
        READER => json!([
            giving(json!({"example.com/reader": "x"}), var("Exists")),
            {"name": "no var", "labels": {"example.com/no-var": "x"}, "matchFeatures": var("DoesNotExist")},
        ]),
        // Of two objects that share a key, the last wins.
        FIRST => json!([giving(json!({"example.com/first": "x", "example.com/shared": "first"}), debian)]),
        LAST => json!([giving(json!({"example.com/last": "x", "example.com/shared": "last"}), debian)]),
        _ => panic!("the suite has no NodeFeatureRule {object}"),
    }
}

impl World {
    pub fn apply_feature_rules(&self) {
        for object in [SOURCE, READER, FIRST, LAST] {
            self.cluster.admin.apply(&feature_rule(object, rules_of(object))).ok();
        }
    }

    /// A NodeFeatureRule has no status, so a metric tells whether the leader has read it.
    fn leader_knows(&self, object: &str) -> bool {
        let series = format!("nodefeaturerule/{object}\"");
        self.replicas[leader(&self.replicas)].find_metric("rule_accepted", &[&series]).is_some()
    }

    pub fn apply_feature_rule(&self, object: &str, rules: Value) {
        self.cluster.admin.apply(&feature_rule(object, rules)).ok();
        until("the leader has read the rule", || self.leader_knows(object));
    }

    /// Gives the leader every chance to remove what the rule gave.
    fn delete_feature_rule(&self, object: &str) {
        self.cluster.admin.delete(&format!("{FEATURE_RULES}/{object}")).ok();
        until("the leader has seen the rule go", || !self.leader_knows(object));
        self.cluster.flush(&name(0));
    }

    /// The label of a rule that is deleted now leaves when every delay that began earlier is over.
    fn until_feature_delays_are_over(&self) {
        let key = "example.com/round-timer";
        self.apply_feature_rule("timer", json!([{"name": "timer", "labels": {key: "x"}}]));
        until_equal(|| self.cluster.count(key), AGENTS);
        self.delete_feature_rule("timer");
        until_equal(|| self.cluster.count(key), 0);
    }

    fn rename_feature_rule_there_and_back(&self, object: &str) {
        let other_name = format!("{object}-renamed");
        for (from, to) in [(object, other_name.as_str()), (other_name.as_str(), object)] {
            self.delete_feature_rule(from);
            self.apply_feature_rule(to, rules_of(object));
            self.until_feature_delays_are_over();
        }
    }

    fn replace_feature_rule(&self, object: &str) {
        let manifest = feature_rule(object, rules_of(object)).to_string();
        self.cluster.run("kubectl", &["replace", "--force", "-f", "-"], &manifest).ok();
        self.until_feature_delays_are_over();
    }

    fn restore_feature_rules_after_their_crd(&self, early: &[&str]) {
        self.delete_crd(RULES_CRD);
        self.apply_crds();
        for object in early {
            self.apply_feature_rule(object, rules_of(object));
        }
        // The gap before the others is the fault.
        std::thread::sleep(Duration::from_secs(2));
        self.apply_feature_rules();
        self.until_feature_delays_are_over();
    }
}

pub fn rename_one_of_two(world: &mut World) {
    world.rename_feature_rule_there_and_back(LAST);
}

pub fn replace(world: &mut World) {
    world.replace_feature_rule(READER);
}

pub fn refused_successor(world: &mut World) {
    let (mut broken, successor) = (rules_of(FIRST), format!("{FIRST}-successor"));
    broken[0]["matchFeatures"][0]["matchExpressions"]["ID"] = json!({"op": "InRegexp", "value": ["("]});
    world.apply_feature_rule(&successor, broken);
    world.delete_feature_rule(FIRST);
    world.until_feature_delays_are_over();
    world.apply_feature_rule(FIRST, rules_of(FIRST));
    world.delete_feature_rule(&successor);
    world.until_feature_delays_are_over();
}

pub fn crd_returns(world: &mut World) {
    world.restore_feature_rules_after_their_crd(&[FIRST]);
}

pub fn rename_across_failover(world: &mut World) {
    let index = leader(&world.replicas);
    world.delete_feature_rule(LAST);
    world.replicas[index].process.stop(Signal::SIGTERM);
    world.cluster.restart(&mut world.replicas[index]);
    world.cluster.flush(&name(0));
    world.apply_feature_rule(LAST, rules_of(LAST));
    world.until_feature_delays_are_over();
}

pub fn rename_source(world: &mut World) {
    world.rename_feature_rule_there_and_back(SOURCE);
}

pub fn replace_source(world: &mut World) {
    world.replace_feature_rule(SOURCE);
}

pub fn reader_returns_first(world: &mut World) {
    world.restore_feature_rules_after_their_crd(&[READER]);
}
