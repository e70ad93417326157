//! `enroll --csv`

use serde_json::{Value, json};

const KEY: &str = "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

fn enroll(csv: impl AsRef<[u8]>) -> nodevouch_harness::process::Output {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kubectl-nodevouch"));
    nodevouch_harness::process::output(command.args(["enroll", "--csv", "-", "-o", "json"]), csv)
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_as_a_clean_one() {
    let clean = format!(
        "name,endorsement-key,node-uid,dns-names,addresses,asset tag\na,{KEY},,a.test b.test,192.0.2.1,007\nb,,5c1e,,,\n"
    );
    let list: Value = serde_json::from_str(&enroll(&clean).ok()).unwrap();
    let serving = json!({"dnsNames": ["a.test", "b.test"], "addresses": ["192.0.2.1"]});
    let first = json!({"endorsementKeys": [KEY], "attributes": {"asset tag": "007"}, "serving": serving});
    assert_eq!([0, 1].map(|index| &list["items"][index]["spec"]), [&first, &json!({"nodeUID": "5c1e"})]);
    let saved = format!(
        "\u{feff}Machines, March;;;;;;\r\n;;;;;;\r\n Name ;Endorsement Key;NODE_UID;DNSNames;Addresses; Asset Tag ;\r\n\r\n\
         a;{};;\"a.test;\nB.test\";192.0.2.1; 007 ;\r\n;;;\r\nb;;5C1E",
        KEY.to_uppercase()
    );
    let utf_16: Vec<_> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [saved.into_bytes(), utf_16, clean.replace('\n', "\r").into_bytes()] {
        assert_eq!(enroll(variant).ok(), enroll(&clean).ok());
    }
    assert!(enroll("name,rack\na,1\nb,2\n").stderr.contains("2 of the 2 entries demand no proof"));
}

#[test]
fn a_row_that_would_lose_or_weaken_something_is_refused_by_its_number() {
    for (csv, problem) in [
        (&b"Title\n\nname\na\n\n\"b\"\na\n"[..], "row 7: the name a is in row 4 too"),
        (b"name,endorsement-key\na,sha256:9f86\n", "row 2: \"sha256:9f86\" is not sha256:"),
        (b"name,endorsement-key,node-uid\r\na,,x\r\nb,,\r\n", "row 3: b has neither"),
        (b"name,rack\na,\"r1\nb,r2\n", "row 2: a quote is not closed"),
        (b"name,rack\na,r1,r2\n", "row 2: \"r2\" is in a column that has no header"),
        (b"name,bmc_password,rack,notes\na,hun,ter2,r12,\n", "row 2: its cell 5 has no header"),
        (b"name,password,revoked\na,hun,ter2,no\n", "row 2: its cell 4 has no header"),
        (b"name,rack,Rack\n", "row 1: the column \"Rack\" is there twice"),
        (b"name,rack\n,r1\n", "row 2: \"\" is no name"),
        (b"name,city\na,Z\xfcrich\n", "line 2 is not UTF-8"),
        (b"host,rack\na,r1\n", "no header with the column \"name\""),
    ] {
        let result = enroll(csv);
        assert!(result.answer() == (2, "") && result.stderr.contains(problem), "{problem}: {}", result.stderr);
    }
}

/// Gives each machine's name and spec, and the notes.
fn from_file(name: &str, flags: &[&str]) -> (Vec<(String, Value)>, String) {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kubectl-nodevouch"));
    command
        .args(["enroll", "-o", "json", "--csv"])
        .arg(nodevouch_harness::repository(&format!("tests/fixtures/enroll/{name}.csv")));
    let result = nodevouch_harness::process::output(command.args(flags), "");
    let list: Value = serde_json::from_str(&result.stdout).unwrap_or_default();
    let machine = |item: &Value| (item["metadata"]["name"].as_str().unwrap().to_owned(), item["spec"].clone());
    let items = if list["kind"] == "NodeMachine" { json!([list]) } else { list["items"].clone() };
    (items.as_array().into_iter().flatten().map(machine).collect(), result.stderr)
}

#[test]
fn exports_of_inventory_systems_are_read_with_a_note_on_all_that_is_left_out() {
    for (file, flags, names, note) in [
        ("password", &[][..], "metal-cp01 metal-wk01", "\"bmc_password\" is left out"),
        ("hostname", &[], "metal-cp01 metal-wk01", ""),
        ("upper-case", &[], "defra01-k8s-1 defra01-k8s-2", ""),
        ("long-comment", &[], "kube-w01 kube-w02", "for kube-w01: comments is left out"),
        ("bare-hash", &[], "kube-w01", "Keylime"),
        ("other-devices", &["--where=role=server"], "kube-w01 kube-w02", ""),
        ("other-devices", &["--where=Role=Server", "--where=position=5", "--where=position=42"], "kube-w02", ""),
        ("other-devices", &["--where=colour=red"], "", "there is no column \"colour\""),
        ("other-devices", &["--where=role=server", "--column=name=Position"], "3 5", ""),
    ] {
        let (machines, notes) = from_file(file, flags);
        assert_eq!(machines.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(" "), names, "{file}: {notes}");
        assert!(notes.contains(note) && !format!("{machines:?}{notes}").contains("made-up-word"), "{file}: {notes}");
    }
    let first = |file, flags| from_file(file, flags).0.remove(0).1;
    assert_eq!(first("revoked", &[])["revoked"], true);
    assert_eq!(first("bare-hash", &[])["endorsementKeys"], first("revoked", &[])["endorsementKeys"]);
    assert_eq!(first("prefix", &[])["serving"]["addresses"], json!(["192.0.2.21"]));
    let serving = json!({"dnsNames": ["metal-cp01"], "addresses": ["192.0.2.2"]});
    assert_eq!(first("hostname", &["--column=addresses=IP Address"])["serving"], serving);
    let (_, refusal) = from_file("other-devices", &[]);
    assert!(["row 3:", "row 4:", "row 5:"].iter().all(|row| refusal.contains(row)), "{refusal}");
}

#[test]
fn a_secret_is_told_by_a_word_of_its_header_and_a_blank_key_needs_a_flag() {
    let printed =
        enroll("name,iLO PW,ipmiPass,API-Key,root_passwd2,passthrough,bypass,keyboard\na,s1,s2,s3,s4,k1,k2,k3\n");
    let spec = serde_json::from_str::<Value>(&printed.ok()).unwrap().to_string();
    assert!(spec.contains(r#"{"bypass":"k2","keyboard":"k3","passthrough":"k1"}"#), "{spec}");
    assert!(enroll("name,revoked\na,maybe\n").stderr.contains("row 2: \"maybe\" under revoked"));
    assert!(enroll("name,dns-names\na,a.test.\n").stderr.contains("no address"));
    let mixed = format!("name,endorsement-key\na,{KEY}\nb,\n");
    assert!(enroll(&mixed).stderr.contains("--allow-missing-keys"));
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_kubectl-nodevouch"));
    let allowed =
        nodevouch_harness::process::output(command.args(["enroll", "--csv", "-", "--allow-missing-keys"]), mixed);
    assert!(allowed.status.success() && allowed.stderr.contains("1 of the 2 entries demand no proof"));
}
