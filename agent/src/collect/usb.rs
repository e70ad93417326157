//! `usb.*`: a fact for each class and vendor, and one for each product too.

use std::io;

use super::{Facts, Host, fact};

const FOLDER: &str = "/sys/bus/usb/devices";
const HUB: &str = "09";
/// Such a device gives its classes in its interfaces.
const PER_INTERFACE: &str = "00";

pub fn devices(host: &Host) -> io::Result<Facts> {
    let entries = host.devices(FOLDER)?;
    let read = |entry: &str, attribute| host.text(&format!("{FOLDER}/{entry}/{attribute}"));
    let mut facts = Facts::new();
    // An interface is named after its device: 1-2:1.0 is of 1-2.
    for device in entries.iter().filter(|entry| !entry.contains(':')) {
        let classes = match read(device, "bDeviceClass")? {
            class if class == PER_INTERFACE => {
                let interfaces =
                    entries.iter().filter(|entry| entry.split_once(':').is_some_and(|(of, _)| of == device));
                interfaces.map(|interface| read(interface, "bInterfaceClass")).collect::<io::Result<_>>()?
            }
            class => vec![class],
        };
        let (vendor, product) = (read(device, "idVendor")?, read(device, "idProduct")?);
        for class in classes.iter().filter(|class| *class != HUB) {
            facts.extend([
                fact(format!("usb.{class}_{vendor}"), true),
                fact(format!("usb.{class}_{vendor}_{product}"), true),
            ]);
        }
    }
    Ok(facts)
}
