//! Child processes. None outlives us, whether we return, panic or are interrupted.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use nix::sys::signal::Signal;
use nix::sys::signal::{kill, killpg};
use nix::sys::wait::waitpid;
use nix::time::ClockId;
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

#[derive(Default)]
struct Started {
    groups: BTreeSet<Pid>,
    folders: BTreeSet<PathBuf>,
}

fn started() -> MutexGuard<'static, Started> {
    static STARTED: LazyLock<Mutex<Started>> = LazyLock::new(|| {
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP]).unwrap();
        std::thread::spawn(move || signals.forever().next().map(|signal| end_all_and_exit(128 + signal)));
        // The benchmark is a release build, in which a panic drops nothing.
        if cfg!(panic = "abort") {
            let print = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                print(panic);
                end_all_and_exit(101)
            }));
        }
        Mutex::default()
    });
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lock is kept, so that nothing new starts meanwhile.
pub fn end_all_and_exit(status: i32) -> ! {
    let started = started();
    for group in &started.groups {
        let _ = killpg(*group, Signal::SIGKILL);
        let _ = waitpid(*group, None);
    }
    started.folders.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    std::process::exit(status)
}

/// Each child leads a group of its own, so that ending it ends its children too.
fn spawn(command: &mut Command) -> Child {
    let mut started = started();
    let child = command.process_group(0).spawn();
    started.groups.extend(child.iter().map(|child| Pid::from_raw(child.id() as i32)));
    drop(started);
    child.unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// A temporary folder that an interrupt removes too.
pub struct Folder(tempfile::TempDir);

impl Default for Folder {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("nodevouch-").tempdir().unwrap();
        started().folders.insert(folder.path().to_owned());
        Self(folder)
    }
}

impl Folder {
    /// For tokens and keys.
    pub fn private() -> Self {
        let folder = Self::default();
        fs::set_permissions(folder.path(""), Permissions::from_mode(0o700)).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces a file in one step, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let (path, draft) = (self.path(name), self.path(&format!("{name}.draft")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, contents).and_then(|()| fs::rename(&draft, &path)).unwrap();
        path.to_str().unwrap().to_owned()
    }
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        Self {
            child: spawn(command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file)),
            log: log.to_owned(),
        }
    }

    pub fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        let mut started = started();
        self.child.try_wait().unwrap().inspect(|_| _ = started.groups.remove(&self.id()))
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    pub fn wait(&mut self) -> ExitStatus {
        crate::until("the process has ended", || self.status().is_some());
        self.status().unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        crate::until(&format!("{text:?} is logged"), || self.log().contains(text));
    }

    /// The most memory that it has had resident, or 0 once it has ended.
    pub fn peak_mib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("0");
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    /// That of its threads that have ended too.
    pub fn cpu_seconds(&self) -> f64 {
        Duration::from(ClockId::pid_cpu_clock_id(self.id()).and_then(ClockId::now).unwrap()).as_secs_f64()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended_by_itself = self.status().is_some();
        if !ended_by_itself {
            let mut started = started();
            let _ = killpg(self.id(), Signal::SIGKILL);
            let _ = self.child.wait();
            started.groups.remove(&self.id());
        }
        let ours = self.log.file_name().is_some_and(|name| name.to_string_lossy().starts_with("nodevouch"));
        if std::thread::panicking() && (ours || ended_by_itself) {
            let log = self.log();
            let tail: Vec<_> = log.lines().rev().take(15).collect();
            eprintln!("--- {}\n{}", self.log.display(), tail.into_iter().rev().collect::<Vec<_>>().join("\n"));
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// Its exit status and standard output.
    pub fn answer(&self) -> (i32, &str) {
        (self.status.code().unwrap_or(-1), self.stdout.trim())
    }
}

/// Runs a command to its end, with this on its standard input.
pub fn output(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let (id, mut stdin, input) = (Pid::from_raw(child.id() as i32), child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    });
    started().groups.remove(&id);
    let (output, text) = (output.unwrap(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
    Output { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A port on loopback. It is below the range from which the kernel picks, so it stays free until it is used.
///
/// Test programs run side by side. Each takes ports only from blocks whose first port it keeps bound.
pub fn free_port() -> u16 {
    const BLOCK: u16 = 100;
    struct Blocks {
        first_ports: Vec<TcpListener>,
        unused: Range<u16>,
    }
    static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { first_ports: Vec::new(), unused: 0..0 });

    let bind = |port| TcpListener::bind(("127.0.0.1", port));
    let mut blocks = BLOCKS.lock().unwrap();
    loop {
        if let Some(port) = blocks.unused.find(|port| bind(*port).is_ok()) {
            return port;
        }
        let first = BLOCK * fastrand::u16(10_000 / BLOCK..32_000 / BLOCK);
        if let Ok(listener) = bind(first) {
            blocks.first_ports.push(listener);
            blocks.unused = first + 1..first + BLOCK;
        }
    }
}
