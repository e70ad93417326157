//! What the controller has said about the rules and about itself.

use nodevouch_api::owned_keys::CONFIG_MAP;
use nodevouch_api::rule::RuleObject;
use nodevouch_api::status::PendingRequest;
use nodevouch_api::status::{DeniedKey, Status};
use nodevouch_client::Kind;
use serde::de::IgnoredAny;

use super::check::{Outcome, Snapshot, warning};
use crate::error::{Error, Result};
use crate::flags::Flags;
use crate::input::Source;
use crate::installation::Installation;
use crate::rules::ClusterRules;

const POLICY: &str = "nodevouch-controller";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const POLICIES: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const BINDINGS: Kind = Kind::new(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");

pub struct Controller<'a> {
    source: &'a Source,
    installation: Installation<'a>,
    rules: Result<Vec<RuleObject>>,
    pub status: Result<Status>,
}

impl<'a> Controller<'a> {
    pub fn read(flags: &Flags, Snapshot { source, .. }: &Snapshot<'a>) -> Self {
        let installation = Installation::find(flags, source);
        Self { source, status: installation.status(), installation, rules: source.list("", "") }
    }

    pub fn cluster_rules(&self, status: &Status) -> ClusterRules {
        let rules = self.rules.clone().unwrap_or_default();
        ClusterRules::new(&self.installation, self.source, status.settings.clone(), rules, |rule| {
            rule.is_accepted() == Some(true)
        })
    }

    pub fn pending_requests(&self) -> Outcome {
        let finding = |PendingRequest { name, node, cause, fix }: &PendingRequest| {
            warning(format!("the request {name} for a certificate stays pending: {cause}"), vec![node.clone()], fix)
        };
        Ok(self.status.as_ref().map_err(ToString::to_string)?.pending_requests.iter().map(finding).collect())
    }

    pub fn lost_inventory(&self) -> Outcome {
        let message =
            "the NodeMachines were deleted with their CRD, so what they said of each node is unknown and stays";
        let fix = "apply the NodeMachines again; the removal delay for those that you leave out starts with the first";
        let is_lost = self.status.as_ref().map_err(ToString::to_string)?.inventory_lost;
        Ok(is_lost.then(|| warning(message, Vec::new(), fix)).into_iter().collect())
    }

    pub fn refused_rules(&self) -> Outcome {
        self.rules_with("Accepted", false, "fix it, and check it with `kubectl nodevouch rules preview -f FILE`")
    }

    pub fn braked_rules(&self) -> Outcome {
        self.rules_with("Braked", true, "fix the rule, or release the brake with that command")
    }

    fn rules_with(&self, kind: &str, holds: bool, fix: &str) -> Outcome {
        let finding = |rule: &RuleObject| {
            let found = rule.status.condition(kind).filter(|condition| condition.is_true() == holds)?;
            Some(warning(
                format!("the rule {}: {}: {}", rule.metadata.name, found.reason, found.message),
                Vec::new(),
                fix,
            ))
        };
        Ok(self.rules.as_ref().map_err(ToString::to_string)?.iter().filter_map(finding).collect())
    }

    pub fn broken_owned_keys(&self) -> Outcome {
        let broken = match self.installation.stored_keys() {
            Ok(stored) => stored.err(),
            // It is made along with the first rule.
            Err(Error::Missing(_)) if self.installation.is_claimed => None,
            Err(error) => return Err(error.to_string()),
        };
        let fix = format!(
            "correct the JSON with `kubectl -n {} edit configmap {CONFIG_MAP}`, or see \"Broken owned keys\" in \
             docs/troubleshooting.md",
            self.installation.namespace
        );
        let finding = |error| {
            warning(format!("{error}. Rules are not applied, and new nodes keep the startup taint"), Vec::new(), fix)
        };
        Ok(broken.map(finding).into_iter().collect())
    }

    pub fn denied_changes(&self) -> Outcome {
        let fix = "allow the change in that admission webhook or policy, or take the key out of the rules";
        let finding = |DeniedKey { key, count, nodes, cause }| {
            warning(format!("{key} cannot be changed on {count} nodes: {cause}"), nodes, fix)
        };
        Ok(self.status.clone().map_err(|error| error.to_string())?.denied.into_iter().map(finding).collect())
    }

    pub fn not_confined(&self) -> Outcome {
        if self.has_policy(POLICY)? {
            return Ok(Vec::new());
        }
        let message =
            "no admission policy confines the controller, so its token can change anything on a Node, or delete one";
        let fix = "on Kubernetes 1.30 or later, set the chart's policy.confine=true, or apply deploy/confined";
        Ok(vec![warning(message, Vec::new(), fix).note()])
    }

    /// Whether the admission policy of this name is there, with a binding that denies.
    pub fn has_policy(&self, name: &str) -> std::result::Result<bool, String> {
        #[derive(serde::Deserialize)]
        struct Binding {
            spec: BindingSpec,
        }
        #[derive(serde::Deserialize)]
        struct BindingSpec {
            #[serde(rename = "validationActions", default)]
            actions: Vec<String>,
        }
        if !self.installation.is_claimed || matches!(self.source, Source::Files(_)) {
            return Err("no controller is known to run in this cluster".to_owned());
        }
        let policy = self.source.get_as::<IgnoredAny>(POLICIES, "", name);
        match policy.and_then(|_| self.source.get_as::<Binding>(BINDINGS, "", name)) {
            Ok(binding) => Ok(binding.spec.actions.iter().any(|action| action == "Deny")),
            Err(Error::Missing(_)) => Ok(false),
            Err(error) => Err(error.to_string()),
        }
    }
}
