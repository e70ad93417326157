//! `kubectl get nodes -o json | cargo run --example roles`

#[derive(serde::Deserialize)]
struct List {
    items: Vec<nodevouch::Node>,
}

fn main() -> Result<(), serde_json::Error> {
    let list: List = serde_json::from_reader(std::io::stdin().lock())?;
    for verdict in list.items.iter().map(nodevouch::classify) {
        let role = verdict.control_plane_trust.map_or("worker".to_owned(), |trust| format!("control plane ({trust})"));
        let reasons: Vec<_> = verdict.reasons.iter().map(|reason| reason.code).collect();
        println!("{:?}: {role}, endpoint: {} {reasons:?}", verdict.name, verdict.endpoint);
    }
    Ok(())
}
