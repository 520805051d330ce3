use super::*;

fn totals(cursor: u64) -> Totals {
    Totals { cursor: Some(cursor.into()), ..Totals::default() }
}

#[test]
fn each_cluster_has_its_own_totals_inside_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["a", "../a", "a/b", "a%2Fb", ""];
    for (number, name) in (0..).zip(names) {
        Store::open(folder.path(), "slurm", name).unwrap().0.save(&totals(number)).unwrap();
    }
    for (number, name) in (0..).zip(names) {
        assert_eq!(Store::open(folder.path(), "slurm", name).unwrap().1, totals(number));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), names.len());
}

#[test]
fn failed_write_leaves_the_old_totals() {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = Store::open(folder.path(), "slurm", "a").unwrap();
    store.save(&totals(1)).unwrap();
    std::os::unix::fs::symlink("/dev/full", store.folder.join("state.json.new")).unwrap();
    assert!(store.save(&totals(2)).unwrap_err().to_string().contains("No space left"));
    assert_eq!(store.load().unwrap(), totals(1));
}
