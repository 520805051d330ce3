//! A made-up controller and database, whose records come late, twice and out of order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;

use crate::ledger::usage::{Moment, Usage};
use crate::model::Name;
use crate::scheduler::slurm::client::Slurm;
use crate::scheduler::slurm::config::SlurmConfig;
use crate::scheduler::slurm::limits::LimitsBuilder;
use crate::scheduler::slurm::run::RunRow;
use crate::scheduler::slurm::transport::*;
use crate::scheduler::{Context, History, Position, RecordCounts};
use crate::source::command::Runner;
use crate::source::{Backend, SourceError};
use crate::state::{Store, Totals};
use crate::testing::seeded;

const FIRST_START: i64 = 1_800_000_000;

#[derive(Debug, Clone)]
struct Record {
    index: u64,
    account: &'static str,
    gpus: u64,
    seconds: i64,
    end: i64,
}

#[derive(Default)]
struct World {
    clock: i64,
    /// Still in the controller's queue.
    unsent: Vec<Record>,
    /// Taken by slurmdbd at this time, visible 40 seconds later, and complete after 80.
    stored: Vec<(i64, Record)>,
    hidden: bool,
    widest_window: i64,
}

type Shared = Arc<Mutex<World>>;

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Transport for Shared {
    fn steps_of(&self, _: &[Name], _: &mut RecordCounts, _: TakeStep) -> Result<(), SourceError> {
        unreachable!("a poll never asks for steps")
    }

    fn config(&self) -> Result<SlurmConfig, SourceError> {
        Ok(SlurmConfig {
            has_database: true,
            accounts_gpus: true,
            checks_accounts: true,
            ..SlurmConfig::default()
        })
    }

    fn runs(&self, window: Window, counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        let mut world = self.lock().unwrap();
        world.widest_window = world.widest_window.max(window.to.as_second() - window.from.as_second());
        let visible = world.stored.iter().filter(|(at, _)| !world.hidden && at + 40 <= world.clock);
        for (at, record) in
            visible.filter(|(_, record)| (window.from..=window.to).contains(&time(record.end)))
        {
            let row = RunRow {
                index: record.index,
                account: record.account,
                partition: if at + 80 <= world.clock { "gpu" } else { "" },
                state: "COMPLETED",
                start: Some(time(record.end - record.seconds)),
                end: Some(time(record.end)),
                allocated_tres: &format!("gres/gpu={}", record.gpus),
                ..RunRow::default()
            };
            counts.count("a run", String::new, take(&row));
        }
        Ok(())
    }

    fn database_config(&self) -> Result<DatabaseConfig, SourceError> {
        Ok(DatabaseConfig { hides_runs: self.lock().unwrap().hidden, ..DatabaseConfig::default() })
    }

    fn limits(&self, _: &SlurmConfig, _: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
        Ok(())
    }

    fn backlog(&self) -> Result<Backlog, SourceError> {
        let world = self.lock().unwrap();
        Ok(Backlog { clock: time(world.clock), records: world.unsent.len() as u64 })
    }

    fn runs_of(&self, _: &[Name], _: &mut RecordCounts, _: TakeRun) -> Result<(), SourceError> {
        unreachable!()
    }

    fn accounts(&self) -> Result<Vec<Name>, SourceError> {
        unreachable!()
    }

    fn partitions(&self, _: &mut RecordCounts, _: TakePartition) -> Result<(), SourceError> {
        unreachable!()
    }

    fn nodes(&self, _: &mut RecordCounts, _: TakeNode) -> Result<(), SourceError> {
        unreachable!()
    }

    fn jobs(&self, _: &mut RecordCounts, _: TakeJob) -> Result<(), SourceError> {
        unreachable!()
    }

    fn reservations(&self, _: &mut RecordCounts, _: TakeReservation) -> Result<(), SourceError> {
        unreachable!()
    }
}

#[derive(Debug, Clone)]
enum Step {
    Wait(i64),
    End {
        account: &'static str,
        gpus: u64,
        seconds: i64,
    },
    /// One record reaches slurmdbd, and perhaps stays in the queue to be sent again.
    Send {
        which: usize,
        again: bool,
    },
    SendAll,
    Hide(bool),
    Poll,
    Save,
    /// Loses what was not saved.
    Kill,
    /// The controller's clock, which the exporter sees at its next poll.
    Rewind(i64),
}

struct Scene {
    world: Shared,
    folder: tempfile::TempDir,
    slurm: Slurm<Shared>,
    totals: Totals,
    ended: Vec<Record>,
}

fn connect(world: &Shared) -> Slurm<Shared> {
    let backend = Backend::Live(Runner { bin_dir: None, timeout: Duration::ZERO });
    Slurm::new(Arc::clone(world), &Context::new(backend), None)
}

impl Scene {
    fn new() -> Self {
        let world = Arc::new(Mutex::new(World { clock: FIRST_START, ..World::default() }));
        let (slurm, folder) = (connect(&world), tempfile::tempdir().unwrap());
        let mut scene = Self { world, folder, slurm, totals: Totals::default(), ended: Vec::new() };
        scene.play([Step::Poll, Step::Save]);
        scene
    }

    /// Says whether there is more.
    fn poll(&mut self) -> bool {
        let position = self.totals.cursor.as_ref().map_or(Position::Now, Position::After);
        let Ok(batch) = self.slurm.finished_since(position, &mut RecordCounts::default()) else {
            return false;
        };
        batch.runs.iter().for_each(|run| self.totals.usage.add_run(run, false));
        self.totals.cursor = Some(batch.cursor);
        batch.more
    }

    fn play(&mut self, steps: impl IntoIterator<Item = Step>) {
        for step in steps {
            let store = || Store::open(self.folder.path(), "slurm", "c").unwrap();
            match step {
                Step::Poll => _ = self.poll(),
                Step::Save => store().0.save(&self.totals, true).unwrap(),
                Step::Kill => (self.totals, self.slurm) = (store().1, connect(&self.world)),
                step => self.change_world(step),
            }
        }
    }

    fn change_world(&mut self, step: Step) {
        let world = &mut *self.world.lock().unwrap();
        match step {
            Step::Wait(seconds) => world.clock += seconds,
            Step::Rewind(seconds) => {
                world.clock -= seconds;
                world.stored.iter_mut().for_each(|(at, _)| *at -= seconds);
            }
            Step::End { account, gpus, seconds } => {
                let record = Record {
                    index: u64::MAX - self.ended.len() as u64,
                    account,
                    gpus,
                    seconds,
                    end: world.clock,
                };
                self.ended.push(record.clone());
                world.unsent.push(record);
            }
            Step::Send { which, again } if !world.unsent.is_empty() => {
                let which = which % world.unsent.len();
                let record = if again { world.unsent[which].clone() } else { world.unsent.remove(which) };
                world.stored.push((world.clock, record));
            }
            Step::SendAll => world.stored.extend(world.unsent.drain(..).map(|record| (world.clock, record))),
            Step::Hide(hidden) => world.hidden = hidden,
            _ => {}
        }
    }

    fn assert_exact_once_all_is_well(mut self) -> Self {
        self.play([Step::SendAll, Step::Hide(false), Step::Wait(3600), Step::Save, Step::Kill]);
        for _ in 0..3 {
            while self.poll() {}
            self.play([Step::Wait(100)]);
        }
        let mut usage: Usage = self.totals.usage.clone();
        usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);
        for account in ["physics", "chem"] {
            let series = usage
                .account_seconds
                .shown()
                .filter(|((name, partition, _), _)| name == account && partition == "gpu");
            let counted: u64 = series.map(|(_, seconds)| seconds.unwrap()).sum();
            let runs = self.ended.iter().filter(|record| record.account == account);
            assert_eq!(
                counted,
                runs.map(|record| record.gpus * record.seconds as u64).sum::<u64>(),
                "{account}"
            );
        }
        self
    }
}

fn step() -> impl Strategy<Value = Step> {
    let account = prop::sample::select(&["physics", "chem"][..]);
    prop_oneof![
        4 => prop_oneof![0..3_i64, 0..200_i64, 0..100_000_i64, Just(6 * 3600)].prop_map(Step::Wait),
        4 => (account, 0..9_u64, 0..90_000_i64).prop_map(|(account, gpus, seconds)| Step::End { account, gpus, seconds }),
        3 => (0..100_usize, prop::bool::weighted(0.3)).prop_map(|(which, again)| Step::Send { which, again }),
        2 => Just(Step::SendAll),
        1 => prop::bool::weighted(0.3).prop_map(Step::Hide),
        6 => Just(Step::Poll),
        1 => Just(Step::Save),
        1 => Just(Step::Kill),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn late_repeated_and_disordered_runs_count_once_across_restarts(steps in prop::collection::vec(step(), 0..120)) {
        let mut scene = Scene::new();
        scene.play(steps);
        let scene = scene.assert_exact_once_all_is_well();
        prop_assert!(scene.world.lock().unwrap().widest_window <= 6 * 3600);
    }
}

const RUN: Step = Step::End { account: "chem", gpus: 2, seconds: 50 };

#[test]
fn cursor_forgets_runs_that_the_watermark_has_passed() {
    let mut scene = Scene::new();
    for _ in 0..500 {
        scene.play([RUN, Step::SendAll, Step::Wait(30), Step::Poll]);
    }
    let remembered = scene.totals.cursor.as_ref().unwrap()["counted"].as_object().unwrap().len();
    assert!((1..=10).contains(&remembered), "{remembered}");
    scene.assert_exact_once_all_is_well();
}

#[test]
fn clock_that_steps_back_neither_repeats_nor_skips_runs() {
    let mut scene = Scene::new();
    let traffic = || [RUN, Step::SendAll, Step::Wait(300), Step::Poll];
    (0..30).for_each(|_| scene.play(traffic()));
    scene.play([Step::Rewind(3600), Step::Poll]);
    (0..30).for_each(|_| scene.play(traffic()));
    scene.assert_exact_once_all_is_well();
}

#[test]
fn backlog_that_outlasts_a_window_marks_the_source_down() {
    let mut scene = Scene::new();
    scene.play([RUN, Step::Wait(7 * 3600)]);
    let position = Position::After(scene.totals.cursor.as_ref().unwrap());
    let error = scene.slurm.finished_since(position, &mut RecordCounts::default()).unwrap_err();
    assert!(error.to_string().contains("1 records that slurmdbd has not taken"), "{error}");
    scene.assert_exact_once_all_is_well();
}
