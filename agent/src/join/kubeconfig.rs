//! Writes the kubeconfig that `kubeadm join --discovery-file` takes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_process::files::FlagFile;
use serde_json::{Value, json};

use super::Credential;
use crate::flags::JoinFlags;

pub struct Output {
    path: PathBuf,
    /// It takes the place of `path` once it is whole.
    draft: PathBuf,
    file: File,
    cluster: Value,
}

impl Output {
    /// This fails before any request is made if the file cannot be written.
    pub fn prepare(flags: &JoinFlags) -> Result<Self, String> {
        let authority = FlagFile::new("--ca-file", &flags.ca_file).read(|text| Ok(BASE64_STANDARD.encode(text)));
        let server = format!("https://{}{}", flags.server.authority, flags.server.path_to(""));
        let cluster =
            json!({"server": server, "certificate-authority-data": authority.map_err(|error| error.to_string())?});
        let (path, draft) =
            (flags.output.clone(), flags.output.with_added_extension(format!("{:08x}", fastrand::u32(..))));
        let file = if path.is_dir() {
            Err(io::ErrorKind::IsADirectory.into())
        } else {
            File::options().write(true).create_new(true).mode(0o600).open(&draft)
        };
        Ok(Self { file: file.map_err(|error| format!("--output {}: {error}", path.display()))?, path, draft, cluster })
    }

    pub(super) fn write(mut self, Credential { name, certificate, key }: &Credential) -> Result<(), String> {
        let user = json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "kubernetes", "cluster": self.cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": "kubernetes", "user": name}}],
            "current-context": name,
        });
        let written = writeln!(self.file, "{config:#}").and_then(|()| self.file.sync_all());
        written
            .and_then(|()| fs::rename(&self.draft, &self.path))
            .map_err(|error| format!("--output {}: {error}", self.path.display()))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.draft);
    }
}
