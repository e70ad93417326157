//! The features that are lists of devices. Only the attributes that a rule reads are reported, since some change often.

use std::io;

use nodevouch_api::Pairs;
use nodevouch_api::devices::DeviceKind;
use nodevouch_api::nfd::{Feature, SERIAL};

use super::filter::Filter;
use crate::collect::devices::{interfaces, read};
use crate::collect::host::Host;

const PCI: &str = "/sys/bus/pci/devices";
const USB: &str = "/sys/bus/usb/devices";
const NETWORK: &str = "/sys/class/net";
/// NFD leaves out a PCI device that lacks one of the first five attributes.
const PCI_REQUIRED: usize = 5;

fn columns(kind: DeviceKind, filter: &Filter) -> Vec<&'static str> {
    let serial = (kind == DeviceKind::Usb && filter.names(SERIAL)).then_some(SERIAL);
    kind.attributes().iter().copied().filter(|name| filter.passes(name)).chain(serial).collect()
}

fn feature(kind: DeviceKind, filter: &Filter, devices: &[Pairs]) -> Feature {
    let columns = columns(kind, filter);
    let row = |device: &Pairs| columns.iter().map(|name| device.get(name).unwrap_or_default().to_owned()).collect();
    filter.mark(Feature::of_devices(&columns, devices.iter().map(row)))
}

fn list(host: &Host, filter: &Filter, (kind, folder): (DeviceKind, &str), names: &[String]) -> io::Result<Feature> {
    let columns = columns(kind, filter);
    let devices = names.iter().map(|name| read(host, kind, folder, name, &columns));
    Ok(feature(kind, filter, &devices.collect::<io::Result<Vec<_>>>()?))
}

pub fn pci(host: &Host, filter: &Filter) -> io::Result<Feature> {
    let (required, mut devices) = (&DeviceKind::Pci.attributes()[..PCI_REQUIRED], Vec::new());
    let attributes = [required, &columns(DeviceKind::Pci, filter)].concat();
    for name in host.entries(PCI)? {
        let device = read(host, DeviceKind::Pci, PCI, &name, &attributes)?;
        if required.iter().all(|name| device.get(name).is_some()) {
            devices.push(device);
        }
    }
    Ok(feature(DeviceKind::Pci, filter, &devices))
}

/// Hubs count too, and a device with no class of its own counts once for each of its interfaces.
pub fn usb(host: &Host, filter: &Filter) -> io::Result<Feature> {
    let mut devices = Vec::new();
    for name in host.devices(USB)? {
        let read = |file: &str| host.optional(&format!("{USB}/{name}/{file}"));
        let Some(product) = read("idProduct")? else { continue };
        let (vendor, mut classes) = (read("idVendor")?.unwrap_or_default(), Vec::from_iter(read("bDeviceClass")?));
        if classes == ["00"] {
            classes.clear();
            for interface in host.entries(&format!("{USB}/{name}"))? {
                classes.extend(read(&format!("{interface}/bInterfaceClass"))?);
            }
        }
        let serial = if filter.names(SERIAL) { read(SERIAL)?.unwrap_or_default() } else { String::new() };
        let device = |class: &String| {
            Pairs::from_iter([("class", &**class), ("vendor", &vendor), ("device", &product), (SERIAL, &serial)])
        };
        devices.extend(classes.iter().map(device));
    }
    Ok(feature(DeviceKind::Usb, filter, &devices))
}

pub fn physical_interfaces(host: &Host, filter: &Filter) -> io::Result<Feature> {
    list(host, filter, (DeviceKind::Network, NETWORK), &interfaces(host, true)?)
}

pub fn virtual_interfaces(host: &Host, filter: &Filter) -> io::Result<Feature> {
    list(host, filter, (DeviceKind::Network, NETWORK), &interfaces(host, false)?)
}

/// Loop devices and volumes count too.
pub fn disks(host: &Host, filter: &Filter) -> io::Result<Feature> {
    list(host, filter, (DeviceKind::Storage, "/sys/block"), &host.entries("/sys/block")?)
}

pub fn persistent_memory(host: &Host, filter: &Filter) -> io::Result<Feature> {
    let folder = "/sys/bus/nd/devices";
    list(host, filter, (DeviceKind::Nvdimm, folder), &host.devices(folder)?)
}
