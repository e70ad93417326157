//! Programs that conda-forge lacks. Each is the one on the PATH, or the distribution's, unpacked into the cache.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{Folder, output};
use crate::tools::cache;

/// apt gets package lists of its own, so this needs no root and changes nothing on the machine. Of the alternatives in
/// its arguments it takes the first that exists, with the packages that this needs and the machine lacks.
const UNPACK: &str = r#"set -e; mkdir -p lists/partial archives/partial
    apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o APT::Sandbox::User=$(id -un)"
    apt="$apt -o Debug::NoLocking=1 $APT_OPTIONS"
    $apt update || true
    for packages in "$@"; do
        if $apt install --yes --download-only --no-install-recommends $packages; then break; fi
    done
    if [ -n "$ALONE" ]; then (cd archives && $apt download $ALONE); fi
    rm -rf "$0.part"
    for package in archives/*.deb; do dpkg-deb --extract "$package" "$0.part"; done
    mv "$0.part" "$0""#;

#[derive(Default)]
pub struct Packages<'a> {
    /// Each is a list of packages, with spaces between them. The first list that apt knows is taken.
    pub alternatives: &'a [&'a str],
    /// Take all that they depend on, even what the machine has, to make a whole root file system.
    pub is_whole_system: bool,
    /// A package of another architecture, as `NAME:ARCHITECTURE`, without what it depends on.
    pub foreign: Option<&'a str>,
}

/// Gives the folder that holds the packages' files.
pub fn unpack(name: &str, packages: &Packages<'_>) -> PathBuf {
    let (cache, _lock) = cache();
    let root = cache.join(format!("debian-{name}"));
    if root.exists() {
        return root;
    }
    eprintln!("Unpacking {name} from the distribution's packages into {}", root.display());
    let mut options = Vec::new();
    if packages.is_whole_system {
        options.push("-o Dir::State::status=/dev/null".to_owned());
    }
    if packages.foreign.is_some() {
        options.extend(["amd64", "arm64"].map(|architecture| format!("-o APT::Architectures::={architecture}")));
    }
    let (folder, mut shell) = (Folder::default(), Command::new("sh"));
    shell.args(["-c", UNPACK]).arg(&root).args(packages.alternatives).current_dir(folder.path(""));
    shell.env("APT_OPTIONS", options.join(" ")).env("ALONE", packages.foreign.unwrap_or_default());
    let result = output(&mut shell, "");
    assert!(result.status.success(), "install {name} yourself; apt could not get it: {}", result.stderr.trim());
    root
}

fn packages(program: &str) -> &'static [&'static str] {
    match program {
        "docker-registry" => &["docker-registry"],
        "lua5.1" => &["lua5.1"],
        "promtool" => &["promtool", "prometheus"],
        "qemu-aarch64" | "qemu-x86_64" => &["qemu-user"],
        "swtpm" => &["swtpm"],
        "swtpm_setup" => &["swtpm-tools"],
        "tpm2" => &["tpm2-tools libtss2-tcti-swtpm0"],
        _ => panic!("no package is known for {program}"),
    }
}

pub fn is_on_path(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

pub fn command(program: &str) -> Command {
    if is_on_path(program) {
        return Command::new(program);
    }
    command_in(&unpack(program, &Packages { alternatives: packages(program), ..Packages::default() }), program)
}

/// It is a script, which looks for its modules where the package would install them.
pub fn luacheck() -> Command {
    if is_on_path("luacheck") {
        return Command::new("luacheck");
    }
    let root = unpack("lua-check", &Packages { alternatives: &["lua-check"], ..Packages::default() });
    let (mut lua, modules) = (command("lua5.1"), root.join("usr/share/lua/5.1").display().to_string());
    lua.env("LUA_PATH", format!("{modules}/?.lua;{modules}/?/init.lua;;"));
    lua.env("LUA_CPATH", format!("{}/lua/5.1/?.so;;", library_folders(&root)[1].display()));
    lua.arg(root.join("usr/bin/luacheck"));
    lua
}

pub fn path(program: &str) -> PathBuf {
    command(program).get_program().into()
}

/// A program of packages that are unpacked in this folder.
pub fn command_in(root: &Path, program: &str) -> Command {
    let mut command = Command::new(root.join("usr/bin").join(program));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(library_folders(root)).unwrap());
    command
}

pub fn library_folders(root: &Path) -> [PathBuf; 3] {
    let own = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    [root.join("usr").join(&own).join("swtpm"), root.join("usr").join(&own), root.join(own)]
}
