//! The way back to the last release, with its chart. The tests of a release run its controller too.

use nodevouch_harness::cluster::Options;
use nodevouch_harness::last_release::LastRelease;
use nodevouch_harness::{Cluster, NAMESPACE, until};
use serde_json::{Value, json};

#[test]
fn the_manuals_way_back_keeps_the_newer_fields_that_a_plain_rollback_loses() {
    let cluster = Cluster::bare(&Options::default());
    let release = LastRelease::install_and_upgrade(&cluster);
    let newer = [
        ("NodeLabelRule", json!({"labels": {"k": "v"}, "brake": false})),
        ("NodeReport", json!({"nodeUID": "a", "nfd": {"local.label": {"partial": true}}})),
    ];
    let paths = newer.clone().map(|(kind, spec)| {
        let object = json!({"apiVersion": "nodevouch.io/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        until("the newer CRD is served", || cluster.admin.apply(&object).json()["spec"] == spec);
        nodevouch_harness::client::path_of(&object)
    });
    // A field is lost only once its object is written, as a controller does with each rule's status.
    let written_specs = || -> Vec<Value> {
        let patch = json!({"metadata": {"annotations": {"written": fastrand::u64(..).to_string()}}});
        paths.iter().map(|path| cluster.admin.merge(path, &patch).ok()["spec"].take()).collect()
    };
    let crds = || cluster.admin.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
    let (specs, newer_crds) = (newer.map(|(_, spec)| spec), crds());

    release.go_back();
    assert_eq!(written_specs(), specs);
    assert!(crds() == newer_crds, "the CRDs have changed");
    release.go_forward();
    assert_eq!(written_specs(), specs);

    cluster.run("helm", &["rollback", "nodevouch", "1", "--namespace", NAMESPACE], "").ok();
    until("the fields are lost", || written_specs().iter().zip(&specs).all(|(stored, spec)| stored != spec));
}
