//! A real boot: OVMF runs Debian's signed shim, GRUB and kernel, and the agent reads the kernel's own copy of the log.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nodevouch_api::labels::SECURE_BOOT;
use nodevouch_harness::boot::LOG;
use nodevouch_harness::nodes::REPORTS;
use nodevouch_harness::platform::{AMD64, Linking};
use nodevouch_harness::process::{Folder, Process};
use nodevouch_harness::tpm::Tpm;
use nodevouch_harness::{Cluster, repository};
use serde_json::json;

use crate::guest::{self, Kernel, LOOPBACK, PACK, shell};

const SCOPE: &str = "example.node-restriction.kubernetes.io/scope";
/// Set, it has the test write its logs to `tests/fixtures/boot`.
const RECORD: &str = "NODEVOUCH_TEST_RECORD_BOOT";

/// With Secure Boot off, plain `linux` would pass by the kernel's EFI stub, which is what copies the log.
const GRUB: &str = "linuxefi /vmlinuz console=ttyS0 quiet panic=-1\ninitrdefi /initrd\nboot\n";

/// `$1` to `$5` are the firmware's packages, the kernel, two of its modules, and the agent.
const GATHER: &str = r#"mkdir -p root/bin disk/EFI/BOOT
    cp "$1/usr/lib/shim/shimx64.efi.signed" disk/EFI/BOOT/BOOTX64.EFI
    cp "$1/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed" disk/EFI/BOOT/grubx64.efi
    cp "$2" disk/vmlinuz; cp "$1/bin/busybox" "$5" root/bin; cp "$3" "$4" root"#;

fn init(port: u16) -> String {
    format!(
        "#!/bin/busybox sh
        /bin/busybox --install -s /bin; mkdir -p /dev /proc /sys; insmod /e1000.ko; insmod /efivarfs.ko
        mount -t devtmpfs none /dev; mount -t proc none /proc; mount -t sysfs none /sys
        mount -t securityfs none /sys/kernel/security; mount -t efivarfs none /sys/firmware/efi/efivars
        ifconfig eth0 10.0.2.15 up
        until /bin/nodevouch-agent --once --tpm /dev/tpmrm0 --controller-url https://{LOOPBACK}:{port} \
            --tls-server-name 127.0.0.1 --ca-file /ca.crt --token-file /token; do sleep 1; done
        echo The log begins; base64 /{LOG}; echo The log ends; sleep 600"
    )
}

#[test]
fn a_machine_earns_the_label_by_booting_securely_and_another_kernel_changes_only_its_image() {
    let agent = AMD64.build("nodevouch-agent", Linking::Static);
    let firmware = guest::unpack("secure-boot", "ovmf shim-signed grub-efi-amd64-signed busybox-static");
    let (cluster, mut tpm) = (Cluster::start(), Tpm::start());
    let controller = cluster.controller(&["--measured-boot", "--attestation-max-age=1h", "--brake-nodes=0"]);
    let token = cluster.join("a");
    cluster.apply_machine("a", json!({"endorsementKeys": [tpm.key_hash("rsa")]}));
    cluster.apply_rule(
        "scope",
        json!({"match": [{"boot": "secure", "operator": "In", "values": ["true"]}], "labels": {SCOPE: "pci"}}),
    );

    let mut boot = |name: &str, flavour: &str, variables: &str| {
        let (folder, kernel, ovmf) = (Folder::default(), Kernel::of_debian(flavour), firmware.join("usr/share/OVMF"));
        let efivarfs = kernel.modules.join("fs/efivarfs/efivarfs.ko");
        shell(&folder, GATHER, &[&firmware, &kernel.image, &kernel.network_driver(), &efivarfs, &agent]);
        for (path, text) in
            [("root/init", init(controller.port)), ("root/ca.crt", cluster.bundle()), ("root/token", token.clone())]
        {
            folder.write(path, text);
        }
        folder.write("disk/EFI/debian/grub.cfg", GRUB);
        shell(&folder, &format!(r#"cp "$1" variables; {PACK}; mv ../initrd ../disk"#), &[&ovmf.join(variables)]);
        tpm.restart_for_qemu();
        let mut qemu = guest::qemu(&tpm);
        qemu.args([
            "-machine",
            "q35,smm=on",
            "-global",
            "driver=cfi.pflash01,property=secure,value=on",
            "-vga",
            "none",
        ]);
        for drive in [
            format!("if=pflash,format=raw,readonly=on,file={}", ovmf.join("OVMF_CODE_4M.secboot.fd").display()),
            format!("if=pflash,format=raw,file={}", folder.path("variables").display()),
            format!("if=virtio,format=raw,readonly=on,file=fat:{}", folder.path("disk").display()),
        ] {
            qemu.args(["-drive", &drive]);
        }
        let guest = Process::start(&mut qemu, &folder.path("nodevouch-guest.log"));
        guest.until_logged("The log ends");
        let spec = cluster.admin.get(&format!("{REPORTS}/a")).ok()["spec"].take();
        assert!(spec["boot"]["values"].is_object(), "{}", spec["boot"]);
        if std::env::var_os(RECORD).is_some() {
            let console = guest.log();
            let log = console.split_once("The log begins").unwrap().1.split_once("The log ends").unwrap().0;
            for (ending, text) in [("log", log), ("digest", spec["boot"]["pcrs"].as_str().unwrap())] {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap();
                std::fs::write(repository(&format!("tests/fixtures/boot/{name}.{ending}")), bytes).unwrap();
            }
        }
        (spec["boot"]["values"].clone(), json!([spec["facts"]["system.secureboot"], spec["facts"]["kernel.lockdown"]]))
    };

    let (first, claims) = boot("secure", "amd64", "OVMF_VARS_4M.ms.fd");
    cluster.until_label("a", SCOPE, "pci");
    assert_eq!((cluster.label("a", SECURE_BOOT), claims), ("true".into(), json!(["true", "integrity"])));
    assert!(cluster.plugin(&["explain", "a"], "").ok().contains("CN=Microsoft Corporation UEFI CA 2011"));

    let (second, _) = boot("other-kernel", "rt-amd64", "OVMF_VARS_4M.ms.fd");
    assert!(
        second["secure"] == true && second["keys"] == first["keys"] && second["image"] != first["image"],
        "{first} {second}"
    );

    let (_, claims) = boot("off", "amd64", "OVMF_VARS_4M.fd");
    cluster.until_label("a", SECURE_BOOT, "false");
    assert_eq!((cluster.label("a", SCOPE), claims), ("-".into(), json!([null, "none"])));
}
