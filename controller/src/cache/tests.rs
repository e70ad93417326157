use serde_json::json;

use super::*;

fn cache() -> Cache {
    Cache::new(Selection { name: true, facts: vec!["hostname".to_owned()] })
}

fn node(name: &str, uid: &str, version: u32, verified: &str) -> Node {
    let labels = json!({VERIFIED: verified, "facts.nodevouch.io/hostname": "labelled"});
    let metadata = json!({"name": name, "uid": uid, "resourceVersion": version.to_string(), "labels": labels});
    serde_json::from_value(json!({"metadata": metadata})).unwrap()
}

fn report(name: &str, uid: &str, version: u32) -> NodeReport {
    let metadata = json!({"name": name, "resourceVersion": version.to_string()});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeUID": uid, "hostname": "reported"}})).unwrap()
}

fn list(cache: &mut Cache, nodes: &[Node]) {
    let events = [Event::Init].into_iter().chain(nodes.iter().cloned().map(Event::InitApply)).chain([Event::InitDone]);
    events.for_each(|event| drop(cache.on_node(event)));
}

fn vouched<'a>(cache: &'a Cache, name: &str) -> Option<&'a str> {
    cache.entry(name)?.vouched.as_ref()?.get("facts.nodevouch.io/hostname")
}

#[test]
fn only_the_first_list_or_a_report_for_its_uid_earns_a_node_the_grace() {
    let mut cache = cache();
    list(&mut cache, &["first", "restored", "replaced"].map(|name| node(name, "1", 1, "true")));
    cache.on_report(Event::Apply(report("restored", "0", 1)));
    cache.on_node(Event::Apply(node("replaced", "2", 2, "true")));
    cache.on_node(Event::Apply(node("later", "1", 3, "true")));
    let names = ["first", "restored", "replaced", "later"];
    assert_eq!(names.map(|name| vouched(&cache, name)), [Some("labelled"), None, None, None]);

    cache.on_report(Event::Apply(report("later", "1", 4)));
    cache.on_report(Event::Delete(report("later", "1", 5)));
    assert_eq!(vouched(&cache, "later"), Some("reported"));
    let (grace, new_leader) = (Duration::from_mins(15), Instant::now() + Duration::from_mins(14));
    assert_eq!(cache.entry("later").unwrap().grace_end(grace, new_leader), Some(new_leader + grace));
    cache.end_grace(&node("later", "1", 3, "true"));
    assert_eq!(vouched(&cache, "later"), None);
}

#[test]
fn a_list_that_fails_half_way_removes_nothing_and_a_whole_one_does() {
    let mut cache = cache();
    list(&mut cache, &[node("a", "1", 1, "false"), node("b", "2", 2, "false")]);
    cache.on_report(Event::Apply(report("b", "2", 3)));
    cache.on_node(Event::Init);
    cache.on_report(Event::Init);
    cache.on_node(Event::InitApply(node("a", "1", 1, "false")));
    assert!(cache.entry("b").unwrap().report.is_some());
    assert_eq!(cache.on_report(Event::InitDone), ["b"]);
    list(&mut cache, &[node("a", "1", 1, "false")]);
    assert_eq!(cache.names(), ["a"]);
}

#[test]
fn an_event_that_changes_nothing_we_read_or_is_stale_plans_nothing() {
    let mut cache = cache();
    list(&mut cache, &[node("a", "1", 1, "false")]);
    assert!(cache.on_node(Event::Apply(node("a", "1", 2, "false"))).is_empty());
    assert_eq!(cache.saw_node(node("a", "1", 10, "true")), ["a"]);
    assert!(cache.on_node(Event::Apply(node("a", "1", 9, "false"))).is_empty());
    cache.on_node(Event::Delete(node("a", "1", 12, "true")));
    assert!(cache.saw_node(node("a", "1", 11, "true")).is_empty() && cache.entry("a").is_none());
}

#[test]
fn a_report_that_we_wrote_is_not_taken_from_the_cache_until_it_has_come_back() {
    let mut cache = cache();
    cache.wrote_report("a", "7");
    cache.on_report(Event::Apply(report("a", "1", 6)));
    assert!(cache.current_report("a").is_none());
    cache.on_report(Event::Apply(report("a", "1", 7)));
    assert!(cache.current_report("a").is_some());
}
