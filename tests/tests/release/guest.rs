//! A whole machine under qemu: Debian's kernel and systemd, with a software TPM behind a real `/dev/tpmrm0`.

use std::path::{Path, PathBuf};
use std::process::Command;

use nodevouch_harness::cluster::API_SERVER_NAME;
use nodevouch_harness::debian::{self, Packages};
use nodevouch_harness::process::{Folder, Process, output};
use nodevouch_harness::tpm::Tpm;

/// What the guest calls this machine's loopback.
pub const LOOPBACK: &str = "10.0.2.2";

/// Packs the folder `root` into the file `initrd`.
pub const PACK: &str = "cd root; chmod +x init; find . | bin/busybox cpio -o -H newc -R 0:0 >../initrd";

/// It does udev's part too. systemd cannot make its sandboxes on the initial file system, so all is moved to a tmpfs.
const INIT: &str = r#"#!/bin/busybox sh
    b=/bin/busybox
    $b mkdir -p /new /dev /proc && $b mount -t proc none /proc && $b mount -t tmpfs -o mode=755 none /new
    $b insmod /e1000.ko && $b ifconfig eth0 10.0.2.15 up
    $b cp -a /system/. /new && $b mkdir -p /new/dev && $b mount -t devtmpfs none /new/dev
    $b chown 101:101 /new/dev/tpmrm0 && $b chmod 660 /new/dev/tpmrm0
    exec $b switch_root /new /lib/systemd/systemd --unit=test.service
"#;

/// Its output goes to the console, and so to the process's log.
const UNIT: &str = "[Unit]\nRequires=basic.target\nAfter=basic.target\n[Service]\nType=oneshot\n\
    ExecStart=/bin/busybox sh -e /work/script\nWorkingDirectory=/work\nStandardOutput=tty\nTTYPath=/dev/console\n";

fn only_entry(folder: &Path, prefix: &str) -> PathBuf {
    let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).unwrap()
}

pub fn unpack(name: &str, packages: &str) -> PathBuf {
    debian::unpack(name, &Packages { alternatives: &[packages], ..Packages::default() })
}

/// Runs a script in this folder, with these paths as its arguments.
pub fn shell(folder: &Folder, script: &str, paths: &[&Path]) {
    output(Command::new("sh").args(["-ec", script, "sh"]).args(paths).current_dir(folder.path("")), "").ok();
}

pub struct Kernel {
    pub image: PathBuf,
    pub modules: PathBuf,
}

impl Kernel {
    /// `flavour` is such as `amd64` or `rt-amd64`.
    pub fn of_debian(flavour: &str) -> Self {
        let root = unpack(&format!("kernel-{flavour}"), &format!("linux-image-{flavour}"));
        Self {
            image: only_entry(&root.join("boot"), "vmlinuz"),
            modules: only_entry(&root.join("lib/modules"), "").join("kernel"),
        }
    }

    pub fn network_driver(&self) -> PathBuf {
        self.modules.join("drivers/net/ethernet/intel/e1000/e1000.ko")
    }
}

/// With this TPM, and a network that reaches only this machine's loopback.
pub fn qemu(tpm: &Tpm) -> Command {
    let qemu = unpack("qemu-system", "qemu-system-x86");
    let mut guest = debian::command_in(&qemu, "qemu-system-x86_64");
    guest.env("QEMU_MODULE_DIR", qemu.join("usr/lib/x86_64-linux-gnu/qemu"));
    for firmware in ["usr/share/qemu", "usr/share/seabios", "usr/lib/ipxe/qemu"] {
        guest.arg("-L").arg(qemu.join(firmware));
    }
    guest.args([
        "-m",
        "1024",
        "-nographic",
        "-no-reboot",
        "-netdev",
        "user,id=net",
        "-device",
        "e1000,netdev=net,romfile=",
    ]);
    guest.args(["-chardev", &format!("socket,id=tpm,path={}.ctrl", tpm.socket)]);
    guest.args(["-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm"]);
    guest
}

/// Boots a machine that runs the file `script` of `work` in that folder.
pub fn boot(work: &Folder, tpm: &Tpm) -> Process {
    let packages = Packages {
        alternatives: &["systemd busybox-static coreutils grep dash"],
        is_whole_system: true,
        ..Packages::default()
    };
    let (system, kernel, folder) =
        (debian::unpack("systemd-and-shell", &packages), Kernel::of_debian("amd64"), Folder::default());
    shell(
        &folder,
        r#"mkdir -p root/bin; cp -a "$1" root/system; cp -a "$2" root/system/work; cp "$3" root; cp "$1/bin/busybox" root/bin"#,
        &[&system, &work.path(""), &kernel.network_driver()],
    );
    folder.write("root/init", INIT);
    folder.write("root/system/etc/systemd/system/test.service", UNIT);
    folder.write("root/system/etc/passwd", "root:x:0:0::/:/bin/false\ntss:x:101:101::/:/bin/false\n");
    folder.write("root/system/etc/group", "root:x:0:\ntss:x:101:\n");
    folder.write("root/system/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    folder.write("root/system/etc/hostname", "guest\n");
    folder.write("root/system/etc/hosts", format!("{LOOPBACK} {API_SERVER_NAME}\n"));
    folder.write("root/system/etc/nsswitch.conf", "hosts: files\n");
    folder.write("root/system/etc/os-release", "ID=debian\n");
    shell(&folder, PACK, &[]);

    let mut guest = qemu(tpm);
    guest.arg("-kernel").arg(&kernel.image).arg("-initrd").arg(folder.path("initrd"));
    guest.args(["-append", "console=ttyS0 quiet panic=-1 systemd.journald.forward_to_console=1"]);
    let guest = Process::start(&mut guest, &work.path("nodevouch-guest.log"));
    // Until then, qemu needs the folder.
    guest.until_logged("systemd");
    guest
}
