//! What an administrator does to rules on an ordinary day. Each ends with the rules as they were.

use std::time::Duration;

use nodevouch_api::rule::RULES_CRD;
use nodevouch_harness::nodes::{RULES, rule};
use nodevouch_harness::process::Signal;
use nodevouch_harness::programs::leader;
use nodevouch_harness::until;
use serde_json::{Value, json};

use crate::world::{World, every, half, name};

impl World {
    fn delete_rule(&self, name: &str) {
        self.cluster.admin.delete(&format!("{RULES}/{name}")).ok();
    }

    /// Gives the leader every chance to remove the labels of a rule that has just been deleted.
    fn until_departed(&self, rule: &str) {
        until("the leader has seen the rule go", || {
            self.cluster.owned_keys().contains(&format!("\"departed\":{{\"{rule}\""))
        });
        self.cluster.flush(&name(0));
    }

    fn until_delay_is_over(&self) {
        // A key of the suite's own checks can have gone with the CRD, and its delay then never ends.
        let waits = |(key, entry): (&String, &Value)| !key.contains("/round-") && !entry["departed"].is_null();
        until("the delay is over", || {
            let keys: Value = serde_json::from_str(&self.cluster.owned_keys()).unwrap();
            !keys.as_object().unwrap().iter().any(waits)
        });
        self.cluster.flush(&name(0));
        let braked = |rule: &Value| rule["status"]["conditions"][2]["status"] == "True";
        assert!(!self.cluster.admin.items(RULES).iter().any(braked), "a brake has engaged");
    }

    fn rename_there_and_back(&self, old: &str, new: &str, spec: &Value) {
        for (from, to) in [(old, new), (new, old)] {
            self.delete_rule(from);
            self.until_departed(from);
            assert_eq!(self.cluster.apply_rule(to, spec.clone()), "Accepted");
            self.until_delay_is_over();
        }
    }
}

pub fn rename(world: &mut World) {
    world.rename_there_and_back("every", "all", &every());
}

pub fn rename_one_of_two(world: &mut World) {
    // Where both match, the first by name wins. So the new name sorts as the old one did.
    world.rename_there_and_back("half-a", "half-also-a", &half("a"));
}

pub fn replace(world: &mut World) {
    world.cluster.run("kubectl", &["replace", "--force", "-f", "-"], &rule("every", every()).to_string()).ok();
    until("the new rule has a status", || world.cluster.rule_status("every")["observedGeneration"] == 1);
    world.until_delay_is_over();
}

pub fn refused_successor(world: &mut World) {
    let mut broken = every();
    broken["match"] = json!([{"fact": "a", "operator": "Matches", "values": ["("]}]);
    assert_eq!(world.cluster.apply_rule("successor", broken), "InvalidRule");
    world.delete_rule("every");
    world.until_departed("every");
    world.until_delay_is_over();
    assert_eq!(world.cluster.apply_rule("every", every()), "Accepted");
    world.delete_rule("successor");
    world.until_departed("successor");
    world.until_delay_is_over();
}

pub fn crd_returns(world: &mut World) {
    world.delete_crd(RULES_CRD);
    world.apply_crds();
    world.cluster.apply_rule("half-b", half("b"));
    // The gap between the two is the fault.
    std::thread::sleep(Duration::from_secs(2));
    world.apply_rules();
    world.until_delay_is_over();
}

pub fn rename_across_failover(world: &mut World) {
    let index = leader(&world.replicas);
    world.delete_rule("every");
    world.until_departed("every");
    world.replicas[index].process.stop(Signal::SIGTERM);
    world.cluster.restart(&mut world.replicas[index]);
    world.cluster.flush(&name(0));
    assert_eq!(world.cluster.apply_rule("every", every()), "Accepted");
    world.until_delay_is_over();
}
