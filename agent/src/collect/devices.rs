//! Lists of devices, for rules with device terms. Only the attributes that a rule reads are read.

use std::collections::BTreeSet;
use std::io;

use nodevouch_api::Pairs;
use nodevouch_api::devices::{Device, DeviceKind, DeviceList};

use super::host::Host;
use super::reading::Reading;
use super::{storage, usb};

/// The source of facts whose name in `--disable-sources` turns this kind of device off too.
pub fn source_of(kind: DeviceKind) -> &'static str {
    if kind == DeviceKind::Nvdimm { "memory" } else { kind.name() }
}

pub fn list(host: &Host, kind: DeviceKind, wanted: &BTreeSet<String>) -> io::Result<DeviceList> {
    // The names come from our own table, so nothing that the controller says becomes a path.
    let attributes: Vec<_> = kind.attributes().iter().copied().filter(|name| wanted.contains(*name)).collect();
    let each = |folder: &str, names: Vec<String>| {
        names.iter().map(|name| read(host, kind, folder, name, &attributes)).collect::<io::Result<Vec<_>>>()
    };
    let devices = match kind {
        DeviceKind::Pci => each("/sys/bus/pci/devices", host.devices("/sys/bus/pci/devices")?)?,
        DeviceKind::Usb => usb::all(host)?.iter().map(usb::UsbDevice::attributes).collect(),
        DeviceKind::Network => each("/sys/class/net", interfaces(host, true)?)?,
        DeviceKind::Storage => each("/sys/block", storage::disk_names(host)?)?,
        DeviceKind::Nvdimm => each("/sys/bus/nd/devices", host.devices("/sys/bus/nd/devices")?)?,
    };
    Ok(DeviceList::new(wanted.clone(), devices.into_iter().map(|values| Device { count: 1, values })))
}

/// Bridges and pods' interfaces have no device behind them. They come and go, and each change would be a write.
pub fn interfaces(host: &Host, are_physical: bool) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for name in host.entries("/sys/class/net")? {
        if name != "bonding_masters" && host.exists(&format!("/sys/class/net/{name}/device"))? == are_physical {
            names.push(name);
        }
    }
    Ok(names)
}

/// Leaves out attributes, the most varied first, until the list fits. Only the rules that read those then suffer.
pub fn fit(mut list: DeviceList, fits: impl Fn(&DeviceList) -> bool) -> Reading<DeviceList> {
    let mut left_out = Vec::new();
    while !fits(&list) {
        let variety = |name: &&String| list.narrowed(&[(*name).clone()].into()).items.len();
        let Some(widest) = list.attributes.iter().max_by_key(variety).cloned() else { break };
        list = list.narrowed(&(&list.attributes - &[widest.clone()].into()));
        left_out.push(widest);
    }
    let too_large = || io::Error::other(format!("the report has no room for {}", left_out.join(", ")));
    Reading { found: list, gap: (!left_out.is_empty()).then(too_large) }
}

pub fn read(host: &Host, kind: DeviceKind, folder: &str, name: &str, attributes: &[&'static str]) -> io::Result<Pairs> {
    let mut values = Vec::new();
    for attribute in attributes {
        let file = match (kind, *attribute) {
            (_, "name") => {
                values.push((*attribute, name.to_owned()));
                continue;
            }
            (DeviceKind::Network, "sriov_numvfs" | "sriov_totalvfs") => format!("device/{attribute}"),
            (DeviceKind::Storage, _) => format!("queue/{attribute}"),
            _ => (*attribute).to_owned(),
        };
        let text = match host.optional(&format!("{folder}/{name}/{file}")) {
            // The kernel answers so for the speed of a link that is down.
            Err(error) if *attribute == "speed" && error.kind() == io::ErrorKind::InvalidInput => None,
            text => text?,
        };
        values.extend(
            text.map(|text| (*attribute, if kind == DeviceKind::Pci { pci_value(attribute, &text) } else { text })),
        );
    }
    Ok(values.into_iter().collect())
}

/// Hexadecimal with no `0x`. The last byte of a class is its programming interface, which is left out.
fn pci_value(attribute: &str, text: &str) -> String {
    let length = if attribute == "class" { 4 } else { usize::MAX };
    text.strip_prefix("0x").unwrap_or(text).chars().take(length).collect()
}
