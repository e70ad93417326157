//! The OpenAPI document, from the routes and the types that they answer with.

use nodevouch::Verdict;
use nodevouch_api::attestation::{CHALLENGE_PATH, ChallengeRequest, Challenges, PROOF_HEADER};
use nodevouch_api::boot::QUOTE_HEADER;
use nodevouch_api::report::{MAX_REPORT_BYTES, PROVISIONAL_HEADER};
use nodevouch_engine::answers::VerdictList;
use nodevouch_engine::facts::{Comparison, NodeFacts};
use nodevouch_engine::machine_list::MachineList;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::queries::{ENDPOINTS, FACTS, FACTS_OF_ONE, LISTS, MACHINES, ONE, OWN};
use crate::ingest::Refusal;
use crate::ingest::report::Accepted;

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut types = settings.for_serialize().into_generator();
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let refusal = json!({"description": "A refusal. 429 and 503 come with Retry-After", "content": content(json!(types.subschema_for::<Refusal>()))});
    let operation = |summary: &str, schema, parameters: &[&Value]| {
        let answer = json!({"description": summary, "content": content(json!(schema))});
        json!({"summary": summary, "parameters": parameters, "responses": {"200": answer, "4XX": refusal, "503": refusal}})
    };
    let parameter = |name, place, kind, text| json!({"name": name, "in": place, "required": place == "path", "description": text, "schema": {"type": kind}});
    let trusted = &parameter("trusted", "query", "boolean", "Ignore the role markers that a node could have set");
    let selector = &parameter("labelSelector", "query", "string", "Only Nodes whose labels match, as with kubectl -l");
    let name = &parameter("name", "path", "string", "The Node's name");

    let mut paths = json!({});
    for (path, summary, _) in LISTS {
        paths[path]["get"] = operation(summary, types.subschema_for::<VerdictList>(), &[trusted, selector]);
    }
    let service =
        &parameter("service", "query", "string", "NAMESPACE/NAME of a Service, for whose NodePort to give addresses");
    let port = &parameter("port", "query", "string", "That Service's port, by name or number, if not its first");
    let mut list = types.subschema_for::<VerdictList>();
    let addresses =
        json!({"type": "array", "items": {"type": "string"}, "description": "With service: each ADDRESS:PORT"});
    list.insert("properties".to_owned(), json!({"addresses": addresses}));
    paths[ENDPOINTS]["get"] = operation(LISTS[2].1, list, &[trusted, selector, service, port]);
    let fact = &parameter("fact", "query", "string", "Names or dotted prefixes of facts, separated by commas");
    paths[FACTS]["get"] =
        operation("How the nodes differ in some facts", types.subschema_for::<Comparison>(), &[fact, selector]);
    paths[FACTS_OF_ONE]["get"] =
        operation("One node's facts and devices", types.subschema_for::<NodeFacts>(), &[name, fact]);
    paths[MACHINES]["get"] =
        operation("Each NodeMachine, and what it has proven", types.subschema_for::<MachineList>(), &[selector]);
    paths[ONE]["get"] = operation("One node", types.subschema_for::<Verdict>(), &[name, trusted]);
    paths[OWN]["get"] = operation("The node of the caller's pod", types.subschema_for::<Verdict>(), &[trusted]);
    let mut report = operation("Report the credential's own node", types.subschema_for::<Accepted>(), &[]);
    let schema = nodevouch_api::crds::report_schema();
    report["requestBody"] = json!({"description": format!("At most {MAX_REPORT_BYTES} bytes"), "required": true, "content": content(schema)});
    report["security"] = json!([{"token": []}, {"kubeletCertificate": []}]);
    let proof = "For each challenge: its ticket, a space, and in base64 the HMAC-SHA256 of the body under its secret";
    let quote = "JSON with a quote's attest and signature in base64. Its logBytes counts the bytes of the firmware's log, \
                 which follow the report in the body";
    let provisional = "With this header, a report that lacks some of what the rules read is not stored";
    let headers = [(PROOF_HEADER, proof), (QUOTE_HEADER, quote), (PROVISIONAL_HEADER, provisional)];
    report["parameters"] = json!(headers.map(|(name, text)| parameter(name, "header", "string", text)));
    let mut challenge = operation("Get challenges for a TPM's keys", types.subschema_for::<Challenges>(), &[]);
    challenge["requestBody"] =
        json!({"required": true, "content": content(json!(types.subschema_for::<ChallengeRequest>()))});
    challenge["security"] = report["security"].clone();
    (paths["/v1/report"]["post"], paths[CHALLENGE_PATH]["post"]) = (report, challenge);

    let token = json!({"type": "http", "scheme": "bearer", "description": "A service account token for the audience nodevouch"});
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {"title": "nodevouch", "version": "v1", "description": "Fields and codes may be added. None is removed."},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": types.take_definitions(true),
            "securitySchemes": {"token": token, "kubeletCertificate": {"type": "mutualTLS"}},
        },
    });
    document.sort_all_objects();
    document
}
