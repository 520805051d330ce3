//! Waits, costs and months, against sums over what was generated.

use serde_json::json;

use super::histories::{Job, PRICES, TYPES, ZONE, jobs, midnight, month, sacct};
use super::support::run_on;
use super::*;

const YEAR: [&str; 2] = ["--since=2025", "--until=2026"];

fn printed(text: &str, args: &[&str]) -> Printed {
    let mut command = exporter();
    command.env("TZ", ZONE).arg("report").args(args).arg("-");
    run_on(command, text.as_bytes())
}

fn report(text: &str, period: &[&str], args: &[&str]) -> Value {
    printed(text, &[period, args, &["--format=json"]].concat()).ok().rows().remove(0)
}

/// Each reaches beyond the year at both ends.
fn histories() -> impl Iterator<Item = (Vec<Job>, String)> {
    (0..3).map(|seed| jobs(seed, 400, [midnight(2024, 12, 1), midnight(2026, 1, 20)])).map(|jobs| {
        let text = sacct(&jobs);
        (jobs, text)
    })
}

fn whole_year() -> [i64; 2] {
    [month(1)[0], month(12)[1]]
}

fn period_of(row: &Value) -> [i64; 2] {
    row["month"]
        .as_str()
        .map_or(whole_year(), |name| month(name.strip_prefix("2025-").unwrap().parse().unwrap()))
}

fn is_in(job: &Job, row: &Value) -> bool {
    let size = ["1", "2-4", "5-8", "9-64", "65+"][[1, 4, 8, 64].partition_point(|&most| most < job.count)];
    let id = job.id.to_string();
    let own = [("account", job.account), ("gpu_type", TYPES[job.gpu_type].0), ("size", size), ("job", &id)];
    own.iter().all(|&(key, name)| row[key].is_null() || row[key] == name)
}

fn cents<'a>(rows: impl Iterator<Item = &'a Value>) -> i64 {
    rows.map(|row| (row["cost"].as_f64().unwrap() * 100.0).round() as i64).sum()
}

#[test]
fn waits_equal_a_sum_over_the_jobs() {
    for (jobs, text) in histories() {
        for by in [&[][..], &["--by=month,account"], &["--by=size"]] {
            let report = report(&text, &YEAR, &[&["--waits"], by].concat());
            for row in each(&report["rows"]).chain(each(&report["totals"])) {
                let period @ [since, until] = period_of(row);
                let own = || jobs.iter().filter(|job| is_in(job, row));
                let started =
                    || own().filter(|job| job.start.is_some_and(|start| (since..until).contains(&start)));
                let mut waits: Vec<_> = started().map(|job| job.start.unwrap() - job.eligible).collect();
                waits.sort_unstable();
                let reaching =
                    |share: f64| waits.get(((waits.len() as f64 * share - 1e-9).ceil() as usize).max(1) - 1);
                assert_eq!(row["jobs"], waits.len(), "{row}");
                assert_eq!(
                    row["wait_seconds"],
                    json!({"median": reaching(0.5), "p90": reaching(0.9), "max": waits.last()})
                );
                let waiting =
                    own().filter(|job| job.eligible < until && job.start.unwrap_or(job.end) >= until);
                assert_eq!(row["still_waiting"], waiting.count(), "{row}");

                for (unit, is_mig) in [("gpu", false), ("mig_instance", true)] {
                    let is_of_unit = |job: &&Job| (TYPES[job.gpu_type].1 > 0) == is_mig;
                    let held: i64 = started().filter(is_of_unit).map(|job| job.held([0, i64::MAX])).sum();
                    let waited: i64 = own().filter(is_of_unit).map(|job| job.waited(period)).sum();
                    assert_eq!(row["seconds"][unit], held, "{row}");
                    let mean = row["mean_waiting"][unit].as_f64().unwrap();
                    assert!((mean - waited as f64 / (until - since) as f64).abs() < 1e-6, "{row}");
                }
            }
            let in_rows: u64 = each(&report["rows"]).map(|row| row["jobs"].as_u64().unwrap()).sum();
            assert!(in_rows > 200 && report["totals"][0]["jobs"] == in_rows);
        }
    }
}

#[test]
fn invoices_and_their_items_equal_a_sum_over_the_jobs_and_add_up_to_the_cent() {
    for (jobs, text) in histories() {
        // In thousandths of the currency times seconds, of which 36,000 are a cent.
        let exact = |row: &Value| -> i64 {
            let own = jobs.iter().filter(|job| is_in(job, row));
            own.map(|job| job.held(period_of(row)) * TYPES[job.gpu_type].2).sum()
        };
        let invoices = report(&text, &YEAR, &["--by=month,account", PRICES]);
        let items = report(&text, &YEAR, &["--by=month,account,job", PRICES]);
        for invoice in each(&invoices["rows"]) {
            let own = each(&items["rows"])
                .filter(|item| ["month", "account"].iter().all(|key| item[key] == invoice[key]));
            assert_eq!([cents([invoice].into_iter()), cents(own)], [(exact(invoice) + 18_000) / 36_000; 2]);
        }
        for item in each(&items["rows"]) {
            let job = &jobs[item["job"].as_str().unwrap().parse::<usize>().unwrap() - 1];
            assert!(is_in(job, item), "{item}");
            let (held, slices) = (job.held(period_of(item)), TYPES[job.gpu_type].1);
            let expected = if slices == 0 { [held, 0, 0] } else { [0, held, held * slices] };
            assert_eq!(["gpu", "mig_instance", "mig_slice"].map(|unit| &item["seconds"][unit]), expected);
            assert!(
                (cents([item].into_iter()) * 36_000 - held * TYPES[job.gpu_type].2).abs() < 36_000,
                "{item}"
            );
        }
        let billed = (1..=12).flat_map(|number| jobs.iter().filter(move |job| job.held(month(number)) > 0));
        assert_eq!(each(&items["rows"]).count(), billed.count());

        let year = cents(each(&invoices["rows"]));
        for by in ["--by=type", "--by=week,outcome", "--by=day", "--by=job"] {
            let bill = report(&text, &YEAR, &[by, PRICES]);
            assert_eq!([cents(each(&bill["rows"])), cents(each(&bill["totals"]))], [year; 2], "{by}");
            assert_eq!(bill["totals"][0]["seconds"], invoices["totals"][0]["seconds"], "{by}");
        }
        let items = report(&text, &YEAR, &["--by=size,job", PRICES]);
        for row in each(&report(&text, &YEAR, &["--by=size", PRICES])["rows"]) {
            assert_eq!(
                cents(each(&items["rows"]).filter(|item| item["size"] == row["size"])),
                cents([row].into_iter())
            );
        }
        let alone = |number| {
            let [since, until] = month(number).map(|second| format!("@{second}"));
            cents(each(
                &report(&text, &["--since", &since, "--until", &until], &["--by=user", PRICES])["totals"],
            ))
        };
        assert_eq!((1..=12).map(alone).sum::<i64>(), year);
    }
}

#[test]
fn states_by_month_equal_a_sum_over_the_jobs_and_add_up_to_their_year() {
    let capacity = "--capacity=a100=5000,h100=5000,nvidia_a100_3g.20gb=5000";
    for (jobs, text) in histories() {
        let months = report(&text, &YEAR, &["--by=month", capacity]);
        assert_eq!(each(&months["rows"]).count(), 12 * TYPES.len());
        for row in each(&months["rows"]) {
            let (period, own) = (period_of(row), || jobs.iter().filter(|job| is_in(job, row)));
            // There is always room, so all that was waited for was idle.
            let expected = [
                5000 * (period[1] - period[0]),
                own().map(|job| job.held(period)).sum(),
                own().map(|job| job.waited(period)).sum(),
            ];
            assert_eq!(
                ["capacity", "allocated", "idle_wanted"].map(|state| &row["seconds"][state]),
                expected
            );
        }
        let seconds =
            |report: &Value| Vec::from_iter(each(&report["totals"]).map(|total| total["seconds"].clone()));
        assert_eq!(seconds(&months), seconds(&report(&text, &YEAR, &[capacity])));
    }
}

const HEADER: &str = "JobID|Account|State|Eligible|Start|End|AllocTRES|ReqTRES\n";

#[test]
fn weeks_are_iso_weeks_and_a_day_may_have_25_hours() {
    let text = format!("{HEADER}1|a|COMPLETED||2024-12-29T23:00:00|2025-11-01T00:00:00|gres/gpu=1|\n");
    let hours = |key: &str, name: &str| {
        let report = report(&text, &[], &[&format!("--by=account,{key}")]);
        each(&report["rows"]).find(|row| row[key] == name).unwrap()["hours"]["gpu"].clone()
    };
    assert_eq!(
        [hours("week", "2024-W52"), hours("week", "2025-W01"), hours("day", "2025-10-26")],
        [1.0, 168.0, 25.0]
    );
}

#[test]
fn type_that_has_no_price_is_an_error_and_an_instance_never_takes_that_of_its_card() {
    let row = |id, tres| format!("{id}|a|COMPLETED||2025-01-01T00:00:00|2025-01-01T01:00:00|{tres}|\n");
    let text = [HEADER.into(), row(1, "gres/gpu=2,gres/gpu:a100_1g.10gb=2"), row(2, "gres/shard=3")].concat();
    let refused = printed(&text, &["--by=job", "--price=a100=9"])
        .failed()
        .saying("1g.10gb, shard, which --price lacks");
    assert_eq!(refused.stdout, "");
    let csv =
        printed(&text, &["--by=job", "--price=a100=9,1g.10gb=0.25,shard=0", "--format=csv"]).ok().stdout;
    let ends = csv.lines().map(|line| line.rsplitn(4, ',').skip(1).take(2).collect::<Vec<_>>());
    assert_eq!(Vec::from_iter(ends), [["cost", "mig_instance_hours"], ["0.50", "2"], ["0.00", "0"]]);

    for price in
        ["a100", "a100=", "a100=-1", "a100=1e3", "a100=1.2345678", "=1", "a100=1,50", "a100=.", "a100=+1"]
    {
        printed(&text, &["--by=job", "--price", price]).saying("write a type and its price");
    }
    printed(&text, &["--by=job", "--price=a100=1,A100=2"]).failed().saying("twice");
    printed(&text, &["--by=job", "--capacity=4"]).failed().saying("only for the report by state");
}

#[test]
fn jobs_that_still_wait_are_counted_apart_and_each_task_is_a_job() {
    let asks = "gres/gpu=2,gres/gpu:h100=2";
    let text = format!(
        "{HEADER}1|a|COMPLETED|2025-01-01T00:00:00|2025-01-01T01:00:00|2025-01-01T04:00:00|{asks}|{asks}\n\
        2_[1-10]|a|PENDING|2025-01-01T02:00:00|Unknown|Unknown||{asks}\n\
        3|a|PENDING|2025-01-01T04:00:00|Unknown|Unknown||{asks}\n\
        4|a|PENDING|Unknown|Unknown|Unknown||{asks}\n"
    );
    let report = report(&text, &[], &["--waits", "--by=size"]);
    let [row] = &report["rows"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&row["jobs"], &row["still_waiting"], &row["wait_seconds"]["max"]], [1, 11, 3600]);
    assert_eq!(
        (&row["size"], &row["mean_waiting"]["gpu"]),
        (&json!("2-4"), &json!((2.0 + 20.0 * 2.0) / 4.0))
    );
}

#[test]
fn table_over_time_has_a_bar_for_each_row() {
    let text = format!(
        "{HEADER}1|a|COMPLETED|2025-01-31T22:00:00|2025-01-31T23:00:00|2025-02-01T04:00:00|gres/gpu=1|\n\
        2|a|COMPLETED|2025-02-01T00:00:00|2025-02-01T02:00:00|2025-02-01T02:00:00|gres/gpu=1|\n"
    );
    for (args, expected) in [
        (&["--by=month,account"][..], [2, 8]),
        (&["--by=month", "--waits"], [4, 8]),
        (&["--by=month", "--capacity=2"], [2, 4]),
    ] {
        let table = printed(&text, args).ok().stdout;
        let bars = table.lines().map(|line| line.matches('█').count()).filter(|&cells| cells > 0);
        assert_eq!(Vec::from_iter(bars), expected, "{table}");
    }
}
