//! One seeded history.

use std::sync::Arc;
use std::time::Duration;

use nodevouch::Taint;
use nodevouch_api::Node;
use nodevouch_api::owned_keys::{Key, Output};
use nodevouch_api::rule::RELEASE_ANNOTATION;
use nodevouch_api::settings::{BrakeSettings, Settings, Writable};

use super::oracle::{DELAY, GRACE, LAG, Oracle, STARTUP_TAINT};
use super::rules::{Model, Nodes, ORPHANED};
use crate::replica::{EVERYTHING, Replica};
use crate::world::World;

const STEPS: usize = 40;
const NODES: [&str; 5] = ["n0", "n1", "n2", "n3", "n4"];
const RULES: [&str; 4] = ["a", "b", "c", "d"];

type Checked = Result<(), String>;

pub struct History {
    random: fastrand::Rng,
    settings: Arc<Settings>,
    world: World,
    leader: Replica,
    standby: Replica,
    /// Since the caches last caught up.
    lag: Duration,
    pub oracle: Oracle,
    pub log: Vec<String>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::new());
        let settings = Arc::new(Settings {
            name_label: false,
            fact_labels: Vec::new(),
            report_grace: GRACE,
            rule_removal_delay: DELAY,
            brake: BrakeSettings { enabled: random.bool(), nodes: 2, ..Settings::default().brake },
            writable: Writable::everything(),
            ..Settings::default()
        });
        for name in NODES {
            let taints = [STARTUP_TAINT, "example.com/theirs"].map(|key| Taint::new(key, "", "NoSchedule")).into();
            let labels = [("example.com/theirs", "")].into_iter().collect();
            world.create_node(Node { name: name.to_owned(), labels, taints, ..Node::default() });
            world.report(name, Some(random.bool()));
        }
        for name in &RULES[..3] {
            world.apply_rule(name, Model::random(&mut random));
        }
        let (mut leader, standby) = (Replica::start(&settings, &world), Replica::start(&settings, &world));
        leader.take_over(&world);
        Self {
            random,
            settings,
            world,
            leader,
            standby,
            lag: Duration::ZERO,
            oracle: Oracle::default(),
            log: Vec::new(),
        }
    }

    pub fn run(&mut self) -> Checked {
        self.log.push(format!("rules {:?}", self.world.rules.values().map(|(model, _)| model).collect::<Vec<_>>()));
        self.catch_up()?;
        self.wait(2 * LAG);
        for _ in 0..STEPS {
            self.disturb()?;
            self.work_a_little()?;
        }
        self.finish()
    }

    fn disturb(&mut self) -> Checked {
        let (node, rule) = (self.random.choice(NODES).unwrap(), self.random.choice(RULES).unwrap());
        let kind = self.random.u8(..20);
        self.log.push(format!("{:?}: kind {kind}, node {node}, rule {rule}", self.world.now));
        match kind {
            0..3 => {
                let model = Model::random(&mut self.random);
                self.log.push(format!("  {model:?}"));
                self.world.apply_rule(rule, model);
            }
            3 => drop(self.world.delete_rule(rule)),
            4 | 5 => self.rename(rule)?,
            6 => self.delete_or_restore_crd(),
            7 | 8 => self.world.report(node, self.random.choice([Some(true), Some(false), None]).unwrap()),
            9 | 10 => self.world.lose_report(node),
            11 => self.replace_by_copy(node)?,
            12 | 13 => self.fail_over(),
            14 => self.orphan_and_delete()?,
            15 => self.release_brakes(),
            16 => self.catch_up()?,
            _ => {
                let seconds = self.random.choice([1, 3, 30, 70, 400]).unwrap();
                self.wait(Duration::from_secs(seconds));
            }
        }
        Ok(())
    }

    fn rename(&mut self, rule: &str) -> Checked {
        if let Some(model) = self.world.delete_rule(rule) {
            self.work_a_little()?;
            let new = self.random.choice(RULES).unwrap();
            self.log.push(format!("  to {new}"));
            self.world.apply_rule(new, model);
        }
        Ok(())
    }

    fn delete_or_restore_crd(&mut self) {
        for name in RULES {
            self.world.delete_rule(name);
        }
        self.world.crd_uid = if self.world.crd_uid.is_some() { None } else { Some(self.world.unique()) };
    }

    /// The report may or may not have been collected, and no controller may be running.
    fn replace_by_copy(&mut self, name: &str) -> Checked {
        let copy = self.world.create_node(self.world.nodes[name].clone());
        self.oracle.copies.insert(copy.uid);
        if self.random.bool() {
            self.world.lose_report(name);
        }
        if self.random.bool() {
            self.fail_over();
        }
        self.catch_up()?;
        self.oracle.check_copy(&self.world, &self.world.nodes[name])
    }

    fn fail_over(&mut self) {
        self.log.push("  a failover".to_owned());
        let restarted = Replica::start(&self.settings, &self.world);
        self.leader = if self.random.bool() { restarted } else { std::mem::replace(&mut self.standby, restarted) };
        self.leader.take_over(&self.world);
    }

    fn orphan_and_delete(&mut self) -> Checked {
        let key = Key::new(Output::Label, ORPHANED);
        let model =
            Model { nodes: Nodes::All, key, value: 1, is_malformed: false, trusts_claims: false, orphans: false };
        self.world.apply_rule("orphan", model.clone());
        self.catch_up()?;
        self.world.apply_rule("orphan", Model { orphans: true, ..model });
        self.world.delete_rule("orphan");
        self.work_a_little()?;
        self.catch_up()
    }

    fn release_brakes(&mut self) {
        for (name, (_, object)) in &mut self.world.rules {
            let number = self.leader.leader.brakes.engaged(name).map(|engaged| engaged.number);
            object
                .metadata
                .annotations
                .extend(number.map(|number| (RELEASE_ANNOTATION.to_owned(), number.to_string())));
        }
    }

    fn wait(&mut self, time: Duration) {
        self.lag += time;
        if self.lag > LAG {
            self.lag = Duration::ZERO;
            self.leader.deliver(&self.world, EVERYTHING);
            self.standby.deliver(&self.world, EVERYTHING);
        }
        self.world.now += time;
    }

    /// A few of the leader's steps, in any order and on a cache that may be behind.
    fn work_a_little(&mut self) -> Checked {
        for _ in 0..self.random.usize(..6) {
            let counts = [(); 4].map(|()| self.random.usize(..3));
            match self.random.u8(..8) {
                0 => self.standby.deliver(&self.world, counts),
                1 => self.leader.deliver(&self.world, counts),
                2 | 3 => self.review_rules(),
                4 => self.world.checkpoint = Some(self.leader.cluster.checkpoint(self.world.now)),
                _ => {
                    let node = self.random.choice(NODES).unwrap();
                    self.reconcile(node)?;
                }
            }
        }
        Ok(())
    }

    fn review_rules(&mut self) {
        self.leader.review_rules(&mut self.world);
        self.oracle.leader_has_read_rules(&self.world);
    }

    /// Tells whether the Node was written.
    fn reconcile(&mut self, name: &str) -> Result<bool, String> {
        let Some((node, changes)) = self.leader.reconcile(&mut self.world, name) else { return Ok(false) };
        self.log.push(format!("  {name}: {changes}"));
        self.oracle.check_write(&self.world, &node, &changes).map(|()| true)
    }

    /// The leader works until there is nothing left to write.
    fn catch_up(&mut self) -> Checked {
        for _ in 0..5 {
            self.leader.deliver(&self.world, EVERYTHING);
            self.review_rules();
            let mut has_written = false;
            for name in NODES {
                has_written |= self.reconcile(name)?;
            }
            if !has_written {
                self.world.checkpoint = Some(self.leader.cluster.checkpoint(self.world.now));
                return self.oracle.check_namesakes(&self.world);
            }
        }
        Err("the writes never end".to_owned())
    }

    fn finish(&mut self) -> Checked {
        self.log.push("the end".to_owned());
        self.catch_up()?;
        self.wait(GRACE + DELAY);
        for _ in 0..2 {
            self.catch_up()?;
            self.release_brakes();
        }
        self.catch_up()?;
        self.oracle.check_end(&self.world)?;
        self.review_rules();
        let (stored, events) = (self.world.owned_keys.clone(), self.world.node_events.len());
        self.wait(GRACE);
        self.catch_up()?;
        let is_at_rest = (&stored, events) == (&self.world.owned_keys, self.world.node_events.len());
        if is_at_rest { Ok(()) } else { Err("something was written at rest".to_owned()) }
    }
}
