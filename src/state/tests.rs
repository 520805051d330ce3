use super::*;

fn totals(cursor: u64) -> Totals {
    Totals { cursor: Some(cursor.into()), ..Totals::default() }
}

#[test]
fn each_cluster_has_its_own_totals_inside_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["a", "../a", "a/b", "a%2Fb", ""];
    for (number, name) in (0..).zip(names) {
        Store::open(folder.path(), "slurm", name).unwrap().0.save(&totals(number), false).unwrap();
    }
    for (number, name) in (0..).zip(names) {
        assert_eq!(Store::open(folder.path(), "slurm", name).unwrap().1, totals(number));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), names.len());
}

#[test]
fn folder_keeps_the_name_that_releases_gave_it() {
    assert_eq!(folder(Path::new(""), "lsf", "Aa-1_.~/% é"), Path::new("lsf-Aa-1_.%7E%2F%25%20%C3%A9"));
}

#[test]
fn failed_write_leaves_the_old_totals() {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = Store::open(folder.path(), "slurm", "a").unwrap();
    store.save(&totals(1), false).unwrap();
    std::os::unix::fs::symlink("/dev/full", store.folder.join("state.json.new")).unwrap();
    assert!(store.save(&totals(2), false).unwrap_err().to_string().contains("No space left"));
    assert_eq!(Store::read(folder.path(), "slurm", "a").unwrap(), totals(1));
}

#[test]
fn large_state_reopens_whole_after_every_save_and_quiet_saves_are_small() {
    let folder = tempfile::tempdir().unwrap();
    let add = |totals: &mut Totals, user: u64| {
        let key = (format!("user{user}").into(), "gpu".into(), crate::model::GpuKind::whole("a100"));
        *totals.usage.user_seconds.total_mut(key) += 1;
    };
    let mut expected = totals(0);
    (0..2000).for_each(|user| add(&mut expected, user));
    let mut whole_writes = 0;
    for poll in 0..24 {
        let (store, _) = Store::open(folder.path(), "slurm", "a").unwrap();
        let (before, has_new_runs) = (fs::read(store.path()).ok(), poll % 2 == 0);
        (0..50).filter(|_| has_new_runs).for_each(|user| add(&mut expected, poll * 100 + user));
        expected.cursor = Some(poll.into());
        store.save(&expected, has_new_runs).unwrap();
        if fs::read(store.path()).ok() == before {
            assert!(store.folder.join(CHANGES).metadata().unwrap().len() < 64_000);
        } else {
            assert!(has_new_runs);
            whole_writes += 1;
        }
        assert_eq!(Store::read(folder.path(), "slurm", "a").unwrap(), expected);
    }
    assert!((2..=4).contains(&whole_writes), "{whole_writes}");
}

#[test]
fn forgotten_series_stays_forgotten_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let key = |user: u64| (format!("user{user}").into(), "gpu".into(), crate::model::GpuKind::whole("a100"));
    let forget_at = |totals: &mut Totals, second| {
        totals.usage.forget(Timestamp::from_second(second).unwrap(), std::time::Duration::from_secs(100));
    };
    let (store, mut totals) = Store::open(folder.path(), "slurm", "a").unwrap();
    *totals.usage.user_seconds.total_mut(key(0)) += 7;
    forget_at(&mut totals, 0);
    (1..=2000).for_each(|user| *totals.usage.user_seconds.total_mut(key(user)) += 1);
    forget_at(&mut totals, 50);
    store.save(&totals, true).unwrap();

    // A new series takes its place, so that their number stays the same.
    *totals.usage.user_seconds.total_mut(key(2001)) += 1;
    forget_at(&mut totals, 101);
    for _ in 0..2 {
        store.save(&totals, false).unwrap();
        let mut saved = Store::read(folder.path(), "slurm", "a").unwrap();
        assert_eq!(saved, totals);
        assert_eq!(*saved.usage.user_seconds.total_mut(key(0)), 0);
    }
    assert!(store.folder.join(CHANGES).exists());
}
