//! Keeps each Node's record in step with its NodeFeatures. Each method gives the Nodes to plan again.

use std::time::SystemTime;

use nodevouch_api::nfd::object::FeatureObject;

use super::Cluster;
use crate::evidence::event::Event;
use crate::evidence::feature_objects::{Affected, FeatureObjects};

impl Cluster {
    pub fn feature_objects(&self) -> &FeatureObjects {
        &self.objects
    }

    pub fn on_feature_object(&mut self, event: Event<FeatureObject>, now: SystemTime) -> Vec<String> {
        let Some(nfd) = &self.settings.nfd else { return Vec::new() };
        let affected = self.objects.on_event(event, &nfd.config, self.settings.rule_removal_delay, now);
        self.join_objects(affected)
    }

    pub fn lose_feature_objects(&mut self) -> Vec<String> {
        let affected = self.objects.lose();
        self.join_objects(affected)
    }

    pub fn end_object_delays(&mut self, now: SystemTime) -> Vec<String> {
        let affected = self.objects.see_time(now);
        self.join_objects(affected)
    }

    fn join_objects(&mut self, affected: Affected) -> Vec<String> {
        let names = match affected {
            Affected::Nodes(names) => names,
            Affected::All => self.names(),
        };
        for name in &names {
            let objects = self.objects.of(name);
            if let Some(record) = self.record_mut(name) {
                record.objects = objects;
            }
        }
        names
    }
}
