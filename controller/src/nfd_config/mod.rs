//! Reads `--nfd-config`, which is an `nfd-worker.conf`.

mod custom_rules;

use std::collections::BTreeSet;
use std::path::Path;

use nodevouch_api::nfd::{Config, DeviceLabels};
use nodevouch_process::files::read_text;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

/// It is published in a ConfigMap. NFD's sample, which is all comments, has 10 kB.
const MAX_BYTES: usize = 256 * 1024;
const PCI_FIELDS: [&str; 5] = ["class", "vendor", "device", "subsystem_vendor", "subsystem_device"];
const USB_FIELDS: [&str; 4] = ["class", "vendor", "device", "serial"];
const SECTIONS: [&str; 7] =
    ["core", "sources", "sources.cpu", "sources.cpu.cpuid", "sources.kernel", "sources.pci", "sources.usb"];

type List = Option<Vec<String>>;

#[derive(Default)]
struct Options {
    label_pattern: Option<String>,
    feature_sources: List,
    label_sources: List,
    /// The older name of `labelSources`. Where a file has both, NFD takes this.
    sources: List,
    hidden_features: List,
    denied_cpu_flags: List,
    allowed_cpu_flags: List,
    kernel_options: List,
    pci: Devices,
    usb: Devices,
    custom_rules: Option<Vec<Value>>,
    ignored: Vec<String>,
}

#[derive(Default)]
struct Devices {
    classes: List,
    fields: List,
}

/// Reads one map of the file as Go does: a key can be in any case, and of two that are alike the later counts.
struct Section<'a> {
    /// Empty, or with a dot at its end.
    path: String,
    options: &'a mut Options,
}

impl<'de> DeserializeSeed<'de> for Section<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Section<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map of options")
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let options = self.options;
        while let Some(key) = map.next_key::<String>()? {
            let path = self.path.clone() + &key;
            match path.to_lowercase().as_str() {
                "core.labelwhitelist" => options.label_pattern = map.next_value()?,
                "core.featuresources" => options.feature_sources = map.next_value()?,
                "core.labelsources" => options.label_sources = map.next_value()?,
                "core.sources" => options.sources = map.next_value()?,
                "core.nopublishfeatures" => options.hidden_features = map.next_value()?,
                "sources.cpu.cpuid.attributeblacklist" => options.denied_cpu_flags = map.next_value()?,
                "sources.cpu.cpuid.attributewhitelist" => options.allowed_cpu_flags = map.next_value()?,
                "sources.kernel.configopts" => options.kernel_options = map.next_value()?,
                "sources.pci.deviceclasswhitelist" => options.pci.classes = map.next_value()?,
                "sources.pci.devicelabelfields" => options.pci.fields = map.next_value()?,
                "sources.usb.deviceclasswhitelist" => options.usb.classes = map.next_value()?,
                "sources.usb.devicelabelfields" => options.usb.fields = map.next_value()?,
                "sources.custom" => options.custom_rules = map.next_value()?,
                name if SECTIONS.contains(&name) => map.next_value_seed(Section { path: path + ".", options })?,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    options.ignored.push(path);
                }
            }
        }
        Ok(())
    }
}

/// Gives the config, and the options that are ignored.
pub fn read(path: &Path) -> Result<(Config, Vec<String>), String> {
    let text = read_text(path, MAX_BYTES).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text)).map_err(|error| format!("--nfd-config {}: {error}", path.display()))
}

impl<'de> serde::Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut options = Self::default();
        Section { path: String::new(), options: &mut options }.deserialize(deserializer)?;
        Ok(options)
    }
}

fn parse(text: &str) -> Result<(Config, Vec<String>), String> {
    let is_blank = text.split(['\n', '\r']).all(|line| matches!(line.trim_start().chars().next(), None | Some('#')));
    let yaml = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let options = if is_blank { Ok(Options::default()) } else { serde_saphyr::from_str_with_options(text, yaml) };
    let options = options.map_err(|error| error.without_snippet().to_string())?;
    let (mut config, mut ignored) = (Config::default(), options.ignored);
    config.label_pattern = options.label_pattern.unwrap_or_default();
    config.feature_sources = enabled(options.feature_sources, "core.featureSources", &mut ignored);
    config.label_sources = enabled(options.sources.or(options.label_sources), "core.labelSources", &mut ignored);
    config.hidden_features = options.hidden_features.unwrap_or_default();
    config.allowed_cpu_flags = options.allowed_cpu_flags.unwrap_or_default();
    config.denied_cpu_flags = options.denied_cpu_flags.unwrap_or(config.denied_cpu_flags);
    config.kernel_options = options.kernel_options.unwrap_or(config.kernel_options);
    config.custom_rules = options.custom_rules.unwrap_or_default();
    config.custom_rules.iter_mut().for_each(custom_rules::write_out);
    options.pci.apply(&mut config.pci, ("sources.pci", &PCI_FIELDS), &mut ignored);
    options.usb.apply(&mut config.usb, ("sources.usb", &USB_FIELDS), &mut ignored);
    Ok((config, ignored))
}

/// `all` turns every source on, and `-NAME` turns one off.
fn enabled(list: List, option: &str, ignored: &mut Vec<String>) -> BTreeSet<String> {
    let mut enabled = BTreeSet::new();
    for item in list.unwrap_or_else(|| vec!["all".to_owned()]) {
        match item.strip_prefix('-') {
            None if item == "all" => enabled.extend(Config::SOURCES.map(str::to_owned)),
            None if Config::SOURCES.contains(&item.as_str()) => enabled.extend([item]),
            Some(name) => enabled.retain(|other| other != name),
            None => ignored.push(format!("{option}: {item}")),
        }
    }
    enabled
}

impl Devices {
    /// A label has its fields in NFD's order, whatever their order in the file.
    fn apply(self, labels: &mut DeviceLabels, (section, known): (&str, &[&str]), ignored: &mut Vec<String>) {
        let given = self.fields.unwrap_or_default();
        let unknown = given.iter().filter(|field| !known.contains(&field.as_str()));
        ignored.extend(unknown.map(|field| format!("{section}.deviceLabelFields: {field}")));
        let fields: Vec<_> =
            known.iter().map(|field| (*field).to_owned()).filter(|field| given.contains(field)).collect();
        if !fields.is_empty() {
            labels.fields = fields;
        }
        if let Some(classes) = self.classes {
            labels.classes = classes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_ends_with_any_kind_of_line_end() {
        for end in ["\n", "\r\n", "\r"] {
            let text = ["# Worker", "core:", "  labelWhiteList: a"].join(end);
            assert_eq!(parse(&text).unwrap().0.label_pattern, "a", "{end:?}");
        }
    }

    #[test]
    fn a_file_that_sets_nothing_gives_nfds_defaults() {
        for text in ["", "#core:\n#  noPublish: false\n", "---\n", "{}", "core:\nsources:\n  pci:\n"] {
            assert_eq!(parse(text), Ok((Config::default(), Vec::new())), "{text:?}");
        }
    }

    #[test]
    fn options_that_change_labels_are_read_and_the_rest_are_named() {
        let text = "core:\n  sleepInterval: 60s\n  labelSources: [all, -usb, fake]\nsources:\n  kernel:\n    \
                    kconfigFile: /x\n  pci:\n    deviceClassWhitelist: [\"02\", 0300]\n    deviceLabelFields: [vendor, \
                    class]\n  usb:\n    deviceLabelFields: [speed]\n";
        let (config, ignored) = parse(text).unwrap();
        assert_eq!(
            (config.pci.classes.join(" "), config.pci.fields.join(" ")),
            ("02 0300".into(), "class vendor".into())
        );
        assert_eq!((config.label_sources.len(), config.usb), (9, Config::default().usb));
        let expected = [
            "core.sleepInterval",
            "sources.kernel.kconfigFile",
            "core.labelSources: fake",
            "sources.usb.deviceLabelFields: speed",
        ];
        assert_eq!(ignored, expected);
        assert!(parse("sources:\n  pci:\n    deviceLabelFields: vendor\n").unwrap_err().contains("line 3"));
    }

    #[test]
    fn an_option_may_come_twice_in_any_case_and_under_its_older_name() {
        let sources = |text| Vec::from_iter(parse(text).unwrap().0.label_sources).join(" ");
        assert_eq!(sources("core: {sources: [pci], labelSources: [pci, usb]}"), "pci");
        assert_eq!(sources("core: {labelSources: [pci], LabelSources: [usb]}"), "usb");
        assert_eq!(sources("core: {labelSources: [pci]}\ncore: {labelSources: [cpu], sources: null}"), "cpu");
        let (config, _) = parse("core: {noPublishFeatures: [kernel.config, pci.*]}").unwrap();
        assert_eq!(
            ["kernel.config", "pci.device", "kernel.version"].map(|name| config.hides(name)),
            [true, true, false]
        );
    }
}
