//! Which changes the brake holds, for each kind of owner.

use nodevouch_api::nfd::Config;
use nodevouch_api::owned_keys::{Key, Output};
use serde_json::{Value, json};

use crate::fleet::{Fleet, card, has_card, name};

const KEY: &str = "example.com/k";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    LabelRule,
    FeatureRule,
}

const KINDS: [Kind; 2] = [Kind::LabelRule, Kind::FeatureRule];

impl Kind {
    /// `outputs` go to the nodes with a card of this vendor.
    fn apply<'a>(self, fleet: &'a mut Fleet, name: &str, vendor: &str, mut outputs: Value) -> &'a mut Fleet {
        if self == Self::LabelRule {
            outputs["match"] = json!([{"fact": "vendor", "operator": "In", "values": [vendor]}]);
            outputs["trustNodeClaims"] = json!(true);
            fleet.label_rule(name, outputs)
        } else {
            (outputs["name"], outputs["matchFeatures"]) = (json!("a"), has_card(vendor));
            fleet.feature_rule(name, json!([outputs]))
        }
    }

    fn brake(self, name: &str) -> String {
        if self == Self::LabelRule { name.to_owned() } else { format!("nodefeaturerule/{name}") }
    }
}

fn label() -> Value {
    json!({"labels": {KEY: "x"}})
}

fn taint(effect: &str) -> Value {
    json!({"taints": [{"key": KEY, "effect": effect}]})
}

/// 20 nodes have a card of the vendor `few`, and 80 one of `many`.
fn fleet() -> Fleet {
    let mut fleet = Fleet::new(100);
    fleet.report(0..20, card("few")).report(20..100, card("many")).wait(100);
    fleet
}

#[test]
fn a_typo_is_braked_although_another_rule_gives_the_key_to_many_more_nodes() {
    for kind in KINDS {
        let mut fleet = fleet();
        kind.apply(&mut fleet, "other", "many", label());
        kind.apply(&mut fleet, "r", "few", label());
        kind.apply(&mut fleet, "r", "typo", label());
        assert_eq!((fleet.count(KEY), fleet.braked()), (100, vec![&kind.brake("r")]), "{kind:?}");
        fleet.restart().wait(1000);
        assert_eq!((fleet.count(KEY), fleet.braked()), (100, vec![&kind.brake("r")]), "{kind:?}");
        assert_eq!(fleet.release(&kind.brake("r")).count(KEY), 80);
    }
}

#[test]
fn dropping_a_shared_key_from_a_rule_is_braked_through_a_restart() {
    for kind in KINDS {
        let mut fleet = fleet();
        kind.apply(&mut fleet, "other", "many", label());
        kind.apply(&mut fleet, "r", "few", label());
        kind.apply(&mut fleet, "r", "few", json!({"labels": {"example.com/new": "x"}})).wait(100).restart().wait(100);
        assert_eq!((fleet.count(KEY), fleet.braked()), (100, vec![&kind.brake("r")]), "{kind:?}");
    }
}

#[test]
fn a_typo_is_braked_although_its_object_or_its_rule_gives_other_keys_to_many_more_nodes() {
    let siblings = |vendor| {
        json!([
            {"name": "all", "labels": {"example.com/all": "x"}},
            {"name": "some", "labels": {KEY: "x"}, "matchFeatures": has_card(vendor)},
        ])
    };
    let template = |vendor| {
        let text = format!(
            "all=x\n{{{{ range .pci.device }}}}{{{{ if eq .vendor \"{vendor}\" }}}}{KEY}=x{{{{ end }}}}{{{{ end }}}}"
        );
        json!([{"name": "a", "labelsTemplate": text, "matchFeatures": [{"feature": "pci.device", "matchExpressions": {}}]}])
    };
    for [right, typo] in [["few", "typo"].map(siblings), ["few", "typo"].map(template)] {
        let mut fleet = fleet();
        fleet.feature_rule("r", right).feature_rule("r", typo).wait(100);
        assert_eq!((fleet.count(KEY), fleet.braked().len()), (20, 1));
    }
}

#[test]
fn a_node_that_refuses_its_patches_keeps_no_release_and_no_deletion_open_for_a_later_mistake() {
    let stuck = |fleet: &mut Fleet, key| fleet.world.denied.insert((name(0), key));
    for kind in KINDS {
        let mut fleet = fleet();
        stuck(&mut fleet, Key::taint(KEY, "NoExecute"));
        kind.apply(&mut fleet, "r", "few", taint("NoExecute")).release(&kind.brake("r"));
        assert_eq!(fleet.report(20..55, card("few")).tainted(), 19, "{kind:?}");
        assert_eq!(kind.apply(&mut fleet, "r", "many", taint("NoExecute")).tainted(), 19, "{kind:?}");

        let mut fleet = self::fleet();
        kind.apply(&mut fleet, "deleted", "few", label());
        kind.apply(&mut fleet, "r", "many", label());
        stuck(&mut fleet, Key::new(Output::Label, KEY));
        assert_eq!(fleet.delete("deleted").wait(100).count(KEY), 81, "{kind:?}");
        fleet.restart().report(20..100, card("gone"));
        assert!(fleet.count(KEY) > 60 && fleet.braked() == [&kind.brake("r")], "{kind:?}");
    }
}

#[test]
fn a_deleted_rules_keys_skip_the_brake_only_where_it_had_set_them() {
    for kind in KINDS {
        let mut fleet = fleet();
        kind.apply(&mut fleet, "deleted", "few", label());
        kind.apply(&mut fleet, "r", "many", label()).delete("deleted");
        assert_eq!(kind.apply(&mut fleet, "r", "typo", label()).wait(100).count(KEY), 80, "{kind:?}");

        let mut fleet = self::fleet();
        kind.apply(&mut fleet, "deleted", "many", label());
        kind.apply(&mut fleet, "r", "few", label());
        fleet.world.delete_rule("deleted");
        fleet.world.feature_rules.remove("deleted");
        assert_eq!(fleet.restart().wait(100).count(KEY), 20, "{kind:?}, deleted while no controller ran");
    }
}

#[test]
fn a_taint_goes_at_once_when_the_nodes_own_reports_cause_that_and_is_braked_when_an_edit_does() {
    for kind in KINDS {
        let mut fleet = fleet();
        assert_eq!(kind.apply(&mut fleet, "r", "many", taint("NoSchedule")).tainted(), 80);
        assert_eq!(fleet.report(20..45, card("loaded")).tainted(), 55, "{kind:?}");
        assert_eq!(fleet.restart().report(45..70, card("loaded")).tainted(), 30, "{kind:?}");
        assert_eq!(kind.apply(&mut fleet, "r", "typo", taint("NoSchedule")).tainted(), 30, "{kind:?}");
        let mut with_news = card("many");
        with_news["hostname"] = json!("other");
        assert_eq!(fleet.report(70..100, with_news).restart().tainted(), 30, "{kind:?}");
    }
}

#[test]
fn labels_that_reports_take_away_are_braked_unless_the_rule_has_its_brake_off() {
    for (kind, is_off) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let (mut fleet, mut outputs) = (fleet(), label());
        if is_off && kind == Kind::LabelRule {
            outputs["brake"] = json!(false);
        }
        kind.apply(&mut fleet, "r", "many", outputs);
        for object in fleet.world.feature_rules.values_mut().filter(|_| is_off) {
            object.metadata.annotations.insert("nodevouch.io/brake".to_owned(), "false".to_owned());
        }
        fleet.work().report(20..100, card("gone"));
        assert_eq!(fleet.count(KEY) == 0, is_off, "{kind:?}");
    }
}

#[test]
fn nfds_own_labels_are_braked_only_when_an_edit_to_the_config_takes_them_away() {
    let custom = json!({"name": "a", "labels": {KEY: "x"}});
    let config = Config { custom_rules: vec![custom], ..Config::default() };
    let with_file = |lines: &str| json!({"looked": [], "nfd": {"local.label": {"attributes": lines}, "memory.swap": {"attributes": "enabled=true"}}});
    let edits = [
        Config::default(),
        Config { label_pattern: "typo".to_owned(), ..config.clone() },
        Config { label_sources: ["custom", "local"].map(str::to_owned).into(), ..config.clone() },
        Config { feature_sources: ["memory"].map(str::to_owned).into(), ..config.clone() },
    ];
    for edit in edits {
        let mut fleet = Fleet::new(20);
        fleet.settings.nfd.as_mut().unwrap().config = config.clone();
        fleet.restart().report(0..20, with_file("a=1\nb=1")).wait(100).report(0..20, with_file("a=1"));
        let before = fleet.labels();
        assert_eq!(before, "example.com/k=x a=1 memory-swap=true");
        fleet.settings.nfd.as_mut().unwrap().config = edit;
        assert_eq!(fleet.restart().wait(100).restart().wait(1000).labels(), before);
        assert!(fleet.problems().contains("kubectl annotate configmap nodevouch.io/release-brake="));
        assert_ne!(fleet.release("@config").labels(), before);
    }
}
