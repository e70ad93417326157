//! A TPM in software, and tpm2-tools as a peer that shares no code with us.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use nodevouch_api::text::hex;

use crate::archive::sha256;
use crate::boot::{LOG, Log};
use crate::process::{Folder, Process, Signal, output};
use crate::{debian, until};

/// The SHA-256 form, from the TCG's EK Credential Profile.
const POLICY_B: [u8; 32] = [
    0xca, 0x3d, 0x0a, 0x99, 0xa2, 0xb9, 0x39, 0x06, 0xf7, 0xa3, 0x34, 0x24, 0x14, 0xef, 0xcf, 0xb3, 0xa3, 0x85, 0xd4,
    0x4c, 0xd1, 0xfd, 0x45, 0x90, 0x89, 0xd1, 0x9b, 0x50, 0x71, 0xc0, 0xb7, 0xa0,
];

pub struct Tpm {
    pub process: Process,
    pub socket: String,
    pub folder: Folder,
}

impl Tpm {
    pub fn start() -> Self {
        Self::start_in(Folder::default())
    }

    /// As its maker would leave it, with these flags of `swtpm_setup`.
    pub fn made_with(flags: &str) -> Self {
        let (folder, mut setup) = (Folder::default(), debian::command("swtpm_setup"));
        setup.args(["--tpm2", "--config=/dev/null", "--tpm-state"]).arg(folder.path("")).args(flags.split(' '));
        setup.arg(format!("--tpm={} socket", debian::path("swtpm").display()));
        output(&mut setup, "").ok();
        Self::start_in(folder)
    }

    fn start_in(folder: Folder) -> Self {
        Self { process: Self::start_process(&folder), socket: folder.path("tpm").display().to_string(), folder }
    }

    fn start_process(folder: &Folder) -> Process {
        let socket = folder.path("tpm").display().to_string();
        let mut swtpm = debian::command("swtpm");
        swtpm.args(["socket", "--tpm2", "--flags=not-need-init,startup-clear"]).args([
            format!("--tpmstate=dir={}", folder.path("").display()),
            format!("--server=type=unixio,path={socket}"),
            format!("--ctrl=type=unixio,path={socket}.ctrl"),
        ]);
        let process = Process::start(&mut swtpm, &folder.path("swtpm.log"));
        until("swtpm listens", || folder.path("tpm").exists() && folder.path("tpm.ctrl").exists());
        process
    }

    /// Starts the machine again, and measures these digests, each as `PCR:sha256=HEX`.
    pub fn reboot(&mut self, measurements: &[String]) {
        self.process.stop(Signal::SIGTERM);
        for socket in ["tpm", "tpm.ctrl"] {
            let _ = std::fs::remove_file(self.folder.path(socket));
        }
        self.process = Self::start_process(&self.folder);
        if !measurements.is_empty() {
            self.tool(&format!("pcrextend {}", measurements.join(" ")));
        }
    }

    /// The same for a log, which it leaves under the folder `host`. Gives that folder.
    pub fn boot(&mut self, log: &Log) -> String {
        self.reboot(
            &log.0.iter().map(|event| format!("{}:sha256={}", event.pcr, hex(&event.digest))).collect::<Vec<_>>(),
        );
        self.folder.write(&format!("host/{LOG}"), log.bytes());
        self.folder.path("host").display().to_string()
    }

    /// The same TPM, as it is before a machine starts. qemu hands it the channel for commands.
    pub fn restart_for_qemu(&mut self) {
        self.process.stop(Signal::SIGTERM);
        let _ = std::fs::remove_file(self.folder.path("tpm.ctrl"));
        let mut swtpm = debian::command("swtpm");
        swtpm.args(["socket", "--tpm2", &format!("--tpmstate=dir={}", self.folder.path("").display())]);
        swtpm.arg(format!("--ctrl=type=unixio,path={}.ctrl", self.socket));
        self.process = Process::start(&mut swtpm, &self.folder.path("swtpm.log"));
        until("swtpm listens", || self.folder.path("tpm.ctrl").exists());
    }

    /// Runs one of tpm2-tools in the TPM's folder. The line's words are separated by spaces.
    pub fn tool(&self, line: &str) -> String {
        let mut tool: Command = debian::command("tpm2");
        tool.args(line.split(' ')).env("TPM2TOOLS_TCTI", format!("swtpm:path={}", self.socket));
        output(tool.current_dir(self.folder.path("")), "").ok()
    }

    /// Runs a shell script in the TPM's folder, with tpm2-tools.
    pub fn script(&self, script: &str) {
        let (tools, mut shell) = (debian::command("tpm2"), Command::new("sh"));
        let script = script.replace("tpm2_", &format!("{} ", tools.get_program().display()));
        shell.args(["-ec", &script]).envs(tools.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("TPM2TOOLS_TCTI", format!("swtpm:path={}", self.socket));
        output(shell.current_dir(self.folder.path("")), "").ok();
    }

    /// Gives the path of a socket that passes each command on. `edit` is given the command's code, and may wait or
    /// change the answer.
    pub fn relay(&self, mut edit: impl FnMut(u32, &mut Vec<u8>) + Send + 'static) -> String {
        let (path, socket) = (self.folder.path(&format!("relay-{}", fastrand::u32(..))), self.socket.clone());
        let listener = UnixListener::bind(&path).unwrap();
        std::thread::spawn(move || {
            for mut client in listener.incoming().map_while(Result::ok) {
                let Ok(mut tpm) = UnixStream::connect(&socket) else { return };
                while let Some(command) = read_message(&mut client) {
                    let Some(mut answer) = tpm.write_all(&command).ok().and_then(|()| read_message(&mut tpm)) else {
                        return;
                    };
                    edit(u32::from_be_bytes(command[6..10].try_into().unwrap()), &mut answer);
                    let _ = client.write_all(&answer);
                }
            }
        });
        path.display().to_string()
    }

    /// The key in PKIX DER. It stays loaded, as tpm2-tools leave it. `algorithm` is one of `tpm2_createek`'s, such as
    /// `rsa` or `ecc`, or `high-rsa2048` or `high-ecc256` for the two templates of the high range that it lacks.
    pub fn key(&self, algorithm: &str) -> Vec<u8> {
        if let Some(kind) = algorithm.strip_prefix("high-") {
            self.folder.write("policy-b", POLICY_B);
            let attributes = "fixedtpm|fixedparent|sensitivedataorigin|userwithauth|adminwithpolicy|restricted|decrypt";
            self.tool(&format!(
                "createprimary -C e -G {kind}:aes128cfb -a {attributes} -L policy-b -c {algorithm}.ctx -f der -o {algorithm}.der"
            ));
        } else {
            self.tool(&format!("createek -c {algorithm}.ctx -G {algorithm} -f der -u {algorithm}.der"));
        }
        std::fs::read(self.folder.path(&format!("{algorithm}.der"))).unwrap()
    }

    pub fn key_hash(&self, algorithm: &str) -> String {
        format!("sha256:{}", sha256(&self.key(algorithm)))
    }
}

/// A command or an answer.
fn read_message(stream: &mut UnixStream) -> Option<Vec<u8>> {
    let mut message = vec![0; 10];
    stream.read_exact(&mut message).ok()?;
    message.resize(u32::from_be_bytes(message[2..6].try_into().ok()?) as usize, 0);
    stream.read_exact(&mut message[10..]).ok().map(|()| message)
}
