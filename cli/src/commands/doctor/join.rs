//! The checks of the guard and of joining by TPM.

use k8s_openapi::api::certificates::v1::CertificateSigningRequestSpec;
use nodevouch_api::join::GROUP;
use nodevouch_api::machine::NodeMachine;
use nodevouch_api::settings::Settings;
use nodevouch_engine::signing_request::access_review;

use super::check::{Outcome, Snapshot, warning};
use super::controller::Controller;
use crate::error::Error;
use crate::input::Source;

const GUARD_POLICY: &str = "nodevouch-join-guard";

pub fn checks(snapshot: &Snapshot<'_>, controller: &Controller<'_>) -> Vec<(&'static str, Outcome)> {
    let Ok(status) = &controller.status else { return Vec::new() };
    let settings = &status.settings;
    let mut checks = vec![
        ("JoinGuardIncomplete", incomplete(settings, controller)),
        ("NamesNotGuarded", not_guarded(snapshot, settings)),
    ];
    checks.extend(settings.join.then(|| ("JoinTokenTooStrong", token_too_strong(snapshot))));
    checks
}

fn incomplete(settings: &Settings, controller: &Controller<'_>) -> Outcome {
    let fix = "set the chart's join.guard, which gives both or neither, or apply deploy/guarded";
    let message = match (settings.join_guard, controller.has_policy(GUARD_POLICY)?) {
        (true, false) => {
            "the controller runs with --join-guard, but the guard's admission policy is missing, so nothing is guarded"
        }
        (false, true) => {
            "the guard's admission policy is there, but the controller runs without --join-guard, so no kubelet can join or renew"
        }
        _ => return Ok(Vec::new()),
    };
    Ok(vec![warning(message, Vec::new(), fix)])
}

fn not_guarded(snapshot: &Snapshot<'_>, settings: &Settings) -> Outcome {
    let mut count = 0;
    if !settings.join_guard {
        match snapshot
            .source
            .visit(|machine: NodeMachine| count += usize::from(machine.spec.endorsement_keys.is_some()))
        {
            Ok(()) | Err(Error::Missing(_)) => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    let message = format!(
        "{count} NodeMachines list a TPM key, and any bootstrap token can still get a kubelet's credential for their names"
    );
    let fix = "where kube-controller-manager signs kubelets' certificates, set the chart's join.guard=true";
    Ok(Vec::from_iter((count > 0).then(|| warning(message, Vec::new(), fix).note())))
}

fn token_too_strong(snapshot: &Snapshot<'_>) -> Outcome {
    let Source::Cluster(cluster) = snapshot.source else { return Err("a file cannot show it".to_owned()) };
    let token = CertificateSigningRequestSpec {
        username: Some("system:bootstrap:abcdef".to_owned()),
        groups: Some([GROUP, "system:bootstrappers", "system:authenticated"].map(str::to_owned).into()),
        ..CertificateSigningRequestSpec::default()
    };
    let (api, review) = (cluster.client.api(""), access_review(&token, "nodeclient"));
    let answer =
        cluster.call("asking what the join token may do", api.create(&review)).map_err(|error| error.to_string())?;
    let message = "the join token's group may get a certificate for any name from kube-controller-manager, and only the guard stops that";
    let fix = "bind system:certificates.k8s.io:certificatesigningrequests:nodeclient to a narrower group than system:bootstrappers";
    Ok(Vec::from_iter(answer.status.is_some_and(|status| status.allowed).then(|| warning(message, Vec::new(), fix))))
}
