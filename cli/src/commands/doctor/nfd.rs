//! The checks of NFD mode.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use nodevouch_api::Node;
use nodevouch_api::nfd::{API_VERSION, Owner, PREFIX};
use nodevouch_api::node_report::NodeReport;
use nodevouch_api::owned_keys::Key;
use nodevouch_api::status::{NfdProblem, Status};
use nodevouch_client::Kind;
use nodevouch_engine::evidence::{CachedReport, NodeRecord};
use nodevouch_engine::nfd::Evaluation;
use nodevouch_engine::ownership::{Fate, NodeState};
use nodevouch_engine::plan::rule_set;
use serde::Deserialize;

use super::check::{Finding, Outcome, Snapshot, warning};
use crate::error::{Error, Result};
use crate::nfd::{TRACKING, set_by_nfd};
use crate::output::some_of;
use crate::rules::ClusterRules;

const OLD_OPENSHIFT: &str = "nfd.openshift.io/v1alpha1";
const NOT_READ: &str = "they are not read, as OpenShift's own NFD does not read them since 4.19";
/// How the names start of the labels that NFD 0.19 added.
const NEWER_LABELS: [&str; 2] = ["cpu-cpuid.X86_64_V", "cpu-model.hypervisor"];

/// NFD's objects that we neither read nor write, and what follows from that.
const UNSUPPORTED: [(Kind, &str); 4] = [
    (Kind::new(OLD_OPENSHIFT, "NodeFeatureRule", "nodefeaturerules"), NOT_READ),
    (Kind::new(OLD_OPENSHIFT, "NodeFeature", "nodefeatures"), NOT_READ),
    (Kind::new(API_VERSION, "NodeFeatureGroup", "nodefeaturegroups"), "their status is not kept up to date"),
    (
        Kind::new("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", "noderesourcetopologies"),
        "nodevouch has no topology updater, so keep NFD's",
    ),
];

/// The nodes of which each sentence holds.
type Differences = BTreeMap<String, Vec<String>>;

#[derive(Default)]
struct Comparison {
    /// What we would change.
    changed: Differences,
    /// What NFD has set, and we would not.
    left_alone: Differences,
    /// The nodes that have none of NFD's keys, and would get ours at the switch.
    without_nfd: Vec<String>,
    /// The nodes that lack labels which only a newer NFD would have given them.
    with_older_nfd: BTreeSet<String>,
}

pub struct Nfd<'a> {
    snapshot: &'a Snapshot<'a>,
    status: &'a Status,
    compared: Result<Comparison>,
}

impl<'a> Nfd<'a> {
    /// None unless NFD mode is on.
    pub fn read(snapshot: &'a Snapshot<'a>, status: &'a Status, rules: impl FnOnce() -> ClusterRules) -> Option<Self> {
        status.settings.nfd.as_ref()?;
        Some(Self { snapshot, status, compared: compare(snapshot, status, rules()) })
    }

    pub fn checks(&self) -> [(&'static str, Outcome); 9] {
        let (braked, dropped, fails) = (NfdProblem::BRAKED, NfdProblem::DROPPED, NfdProblem::FAILS);
        let refused = self.problems(
            |code| ![braked, dropped, fails].contains(&code),
            "change that rule; the other rules in the same object still apply",
        );
        let left_out = self.problems(
            |code| code == dropped,
            "if you want this key set, add it to the chart's writable values. If it is a taint, note that NFD sets \
             none by default, so allowing it may evict pods that NFD left alone",
        );
        let has_switched = self.status.settings.writes_nfd_keys();
        let differs = if has_switched {
            "see `kubectl nodevouch explain NAME`"
        } else {
            "give nfd.config the options of NFD's worker, and see `kubectl nodevouch explain NAME`"
        };
        let left_alone = "the key stays on these nodes, but new nodes will not get it; check the chart's writable values, \
             the agent's mounts and nfd.config, and move any rules in NFD's custom.d folder into nfd.config";
        let notes = |outcome: Outcome, are_notes: bool| {
            outcome.map(|all| all.into_iter().map(|finding| if are_notes { finding.note() } else { finding }).collect())
        };
        [
            ("NfdRuleRefused", refused),
            ("NfdObjectRefused", self.object_problems()),
            ("NfdAnnotationsLeft", self.annotations_left()),
            ("NfdRuleFails", self.problems(|code| code == fails, "what the rule had set there stays; change the rule")),
            (
                "NfdRuleBraked",
                self.problems(|code| code == braked, "undo the edit, or release the brake with that command"),
            ),
            ("NfdOutputDropped", notes(left_out, true)),
            ("NfdDiffers", self.changes(differs)),
            ("NfdKeyLeftAlone", notes(self.compared().map(|all| findings(&all.left_alone, left_alone)), has_switched)),
            ("NfdUnsupported", notes(self.unsupported(), has_switched)),
        ]
    }

    fn problems(&self, is_shown: impl Fn(&str) -> bool, fix: &str) -> Outcome {
        let finding = |NfdProblem { rule, code, message, .. }: &NfdProblem| {
            let name =
                if rule == Owner::CONFIG { "--nfd-config".to_owned() } else { nodevouch_api::nfd::rule_name(rule) };
            warning(format!("{name}: {code}: {message}"), Vec::new(), fix)
        };
        let of_rules = self.status.nfd.iter().filter(|problem| problem.rule != Owner::OBJECTS);
        Ok(of_rules.filter(|problem| is_shown(&problem.code)).map(finding).collect())
    }

    fn object_problems(&self) -> Outcome {
        let fix = "the labels that they had set stay; upgrade the chart's CRDs and RBAC, or see docs/limits.md";
        let of_objects = self.status.nfd.iter().filter(|problem| problem.rule == Owner::OBJECTS);
        Ok(of_objects.map(|problem| warning(&problem.message, Vec::new(), fix)).collect())
    }

    /// An NFD that is installed again would remove every key that its old annotations list.
    fn annotations_left(&self) -> Outcome {
        let is_annotated = |node: &&Node| TRACKING.iter().any(|(_, name)| node.annotations.get(name).is_some());
        let nodes = self.snapshot.nodes.iter().filter(|_| self.status.settings.writes_nfd_keys()).filter(is_annotated);
        let removals = TRACKING.map(|(_, name)| format!("{name}-")).join(" ");
        let fix = format!(
            "once NFD is removed, and before you install it again, run `kubectl annotate nodes --all {removals}`"
        );
        let message =
            "NFD's annotations are still on these nodes, and a new NFD would remove the labels that they list";
        warning(message, nodes.map(|node| node.name.clone()).collect(), &fix).note().if_any()
    }

    fn compared(&self) -> std::result::Result<&Comparison, String> {
        self.compared.as_ref().map_err(ToString::to_string)
    }

    fn changes(&self, fix: &str) -> Outcome {
        let Comparison { changed, without_nfd, with_older_nfd, .. } = self.compared()?;
        let without_nfd = warning(
            "NFD has not labelled these nodes, and nodevouch would",
            without_nfd.clone(),
            "NFD's worker stays off tainted nodes by default, such as control planes; check that no DaemonSet would \
             start there by mistake when they get NFD's labels",
        );
        let newer = warning(
            "nodevouch would add the labels cpu-cpuid.X86_64_V* or cpu-model.hypervisor, which are newer than your NFD",
            with_older_nfd.iter().cloned().collect(),
            "nothing needs doing: NFD sets them too, since 0.19",
        );
        Ok(findings(changed, fix)
            .into_iter()
            .chain(without_nfd.note().if_any()?)
            .chain(newer.note().if_any()?)
            .collect())
    }

    fn unsupported(&self) -> Outcome {
        #[derive(Deserialize)]
        struct Named {
            #[serde(default, rename = "apiVersion")]
            api_version: String,
            metadata: kube::core::ObjectMeta,
        }
        let mut findings = Vec::<Finding>::new();
        for (kind, consequence) in UNSUPPORTED {
            let mut names = Vec::new();
            let is_other_group = |object: &Named| object.api_version != kind.api_version;
            let add = |object: Named| names.extend(object.metadata.name.clone().filter(|_| !is_other_group(&object)));
            match self.snapshot.source.visit_as(kind, add) {
                // NFD's worker names its own object after the Node.
                Ok(()) | Err(Error::Missing(_)) => {
                    names.retain(|name| kind.kind != "NodeFeature" || self.snapshot.node(name).is_none());
                }
                Err(error) => return Err(error.to_string()),
            }
            if !names.is_empty() {
                let message = format!(
                    "the cluster has the {} objects {} of {}: {consequence}",
                    kind.kind,
                    some_of(&names, 8),
                    kind.api_version
                );
                findings.push(warning(message, Vec::new(), "see \"What is not supported\" in docs/nfd.md"));
            }
        }
        Ok(findings)
    }
}

/// Differences that hold for the same nodes make one finding.
fn findings(differences: &Differences, fix: &str) -> Vec<Finding> {
    let mut by_nodes = BTreeMap::<_, Vec<_>>::new();
    for (sentence, nodes) in differences {
        by_nodes.entry(nodes).or_default().push(sentence.as_str());
    }
    by_nodes.into_iter().map(|(nodes, sentences)| warning(sentences.join("; "), nodes.clone(), fix)).collect()
}

fn compare(snapshot: &Snapshot<'_>, status: &Status, mut rules: ClusterRules) -> Result<Comparison> {
    rules.read_feature_rules(snapshot.source)?;
    let (mut found, now) = (Comparison::default(), SystemTime::now());
    let set = rule_set(&rules.catalog(now)?, &rules.stored.keys, &[], &[], now);
    let Some(nfd) = &set.nfd else { return Ok(found) };
    let mut unreported: BTreeSet<_> = snapshot.nodes.iter().map(Node::name).collect();
    let mut without_agent = Vec::new();
    let mut add = |node: &Node, stored| {
        let mut record = NodeRecord::new(Arc::new(node.clone()), stored, Duration::ZERO, now);
        record.objects = rules.objects.of(node.name());
        let Some(evaluation) = nfd.evaluate(&record) else { return };
        let state = NodeState::new(&record, Some(Arc::clone(&evaluation)));
        found.add(node, &set.resolve(&state, node, |_| true).fates, &evaluation, status.settings.writes_nfd_keys());
    };
    snapshot.source.visit(|stored: NodeReport| {
        let Some(node) = snapshot.node(stored.name()).filter(|node| stored.spec.is_for(node)) else { return };
        if stored.spec.report.nfd.is_empty() || !stored.spec.report.answers(&nfd.wanted) {
            return;
        }
        unreported.remove(node.name());
        add(node, Some(CachedReport::whole(&stored).into()));
    })?;
    for node in unreported.into_iter().filter_map(|name| snapshot.node(name)) {
        add(node, None);
        without_agent.extend(set_by_nfd(node).next().map(|_| node));
    }
    for node in without_agent {
        let sentence = "NFD has labelled the node, and no agent has reported its features yet";
        found.left_alone.entry(sentence.to_owned()).or_default().push(node.name.clone());
    }
    Ok(found)
}

impl Comparison {
    fn add(&mut self, node: &Node, fates: &[Fate<'_>], evaluation: &Evaluation, has_switched: bool) {
        let is_given = |fate: &&Fate<'_>| fate.winner.as_ref().is_some_and(|winner| winner.owner.on_node().is_some());
        let (given, mut of_nfd): (Vec<_>, BTreeSet<_>) =
            (fates.iter().filter(is_given).collect(), set_by_nfd(node).collect());
        if !has_switched && of_nfd.is_empty() && !given.is_empty() && given.iter().all(|fate| fate.current.is_none()) {
            self.without_nfd.push(node.name.clone());
            return;
        }
        for Fate { key, current, winner, hold, .. } in given.into_iter().filter(|fate| fate.differs()) {
            let name = key.name.strip_prefix(PREFIX).unwrap_or_default();
            if !has_switched && current.is_none() && NEWER_LABELS.iter().any(|start| name.starts_with(start)) {
                self.with_older_nfd.insert(node.name.clone());
                continue;
            }
            let (current, value) = (current.unwrap_or("absent"), winner.as_ref().map_or("", |winner| &winner.value));
            let held = hold.as_ref().map(|hold| format!(", but {hold}")).unwrap_or_default();
            let sentence = format!("{key} is {current}, and nodevouch would make it {value}{held}");
            self.changed.entry(sentence).or_default().push(node.name.clone());
        }
        // These keys are nodevouch's own, whether they stay or go.
        for fate in fates {
            of_nfd.remove(fate.key);
        }
        for key in of_nfd {
            self.left_alone.entry(left_alone(&key, evaluation)).or_default().push(node.name.clone());
        }
    }
}

fn left_alone(key: &Key, evaluation: &Evaluation) -> String {
    match evaluation.summary.problems.iter().find(|problem| problem.key.as_ref() == Some(key)) {
        Some(problem) => format!("NFD has set {key}, which nodevouch leaves out: {}", problem.why),
        None if evaluation.could_give(key) => {
            format!("NFD has set {key}, which depends on something that is unknown or refused")
        }
        None => format!("NFD has set {key}, and nodevouch would not"),
    }
}
