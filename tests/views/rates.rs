//! Rate cards, departments, and the filters of a bill.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::json;

use super::histories::{ZONE, midnight, month};
use super::support::run_on;
use super::*;

const HOUR: i64 = 3600;

/// Each account with its parent and its department.
const TREE: [[&str; 3]; 7] = [
    ["science", "root", "science"],
    ["physics", "science", "science"],
    ["optics", "physics", "science"],
    ["chem", "science", "science"],
    ["arts", "root", "arts"],
    ["music", "arts", "arts"],
    ["guests", "root", "guests"],
];

/// The keys of a rule, with names that the demo has. A job has one name of each, and the last may be empty.
const NAMES: [(&str, &[&str]); 6] = [
    ("account", &["science", "physics", "optics", "chem", "arts", "music", "guests"]),
    ("partition", &["gpu", "large", "viz"]),
    ("qos", &["normal", "scavenger", "sweep"]),
    ("outcome", &["completed", "failed", "node_failure"]),
    ("type", &["a100", "h100", "1g.10gb"]),
    ("reservation", &["course", "paper"]),
];

struct Job {
    names: [&'static str; 6],
    count: i64,
    weight: i64,
    start: i64,
    end: i64,
}

#[derive(Default)]
struct Rule {
    /// Empty for any.
    names: [Vec<&'static str>; 6],
    from: Option<i64>,
    until: Option<i64>,
    per_billing: bool,
    millionths: i64,
}

fn is_within(account: &str, ancestor: &str) -> bool {
    account == ancestor || TREE.iter().any(|[own, parent, _]| *own == account && is_within(parent, ancestor))
}

impl Rule {
    fn matches(&self, job: &Job, second: i64) -> bool {
        let mut lists = self.names.iter().zip(job.names);
        lists.all(|(listed, own)| listed.is_empty() || listed.iter().any(|name| is_within(own, name)))
            && self.from.is_none_or(|from| from <= second)
            && self.until.is_none_or(|until| second < until)
    }

    fn yaml(&self) -> String {
        let mut text = "  - { ".to_owned();
        for ((key, _), listed) in NAMES.iter().zip(&self.names) {
            match &listed[..] {
                [] => {}
                [one] => write!(text, "{key}: {}, ", one.to_uppercase()).unwrap(),
                several => write!(text, "{key}: [{}], ", several.join(", ")).unwrap(),
            }
        }
        for (key, second) in [("from", self.from), ("until", self.until)] {
            let local =
                second.map(|second| jiff::Timestamp::from_second(second).unwrap().in_tz(ZONE).unwrap());
            local.inspect(|time| write!(text, "{key}: {}, ", time.strftime("%FT%R%:z")).unwrap());
        }
        let per = if self.per_billing { "per: billing, " } else { "" };
        format!("{text}{per}price: {}.{:06} }}\n", self.millionths / 1_000_000, self.millionths % 1_000_000)
    }
}

/// The jobs reach beyond February to April 2025, in which the prices change on whole hours.
fn draw(seed: u64) -> (Vec<Job>, Vec<Rule>) {
    let mut dice = fastrand::Rng::with_seed(seed);
    let job = |_| {
        let start = dice.i64(midnight(2025, 1, 20)..midnight(2025, 5, 3));
        let mut names = NAMES.map(|(_, names)| names[dice.usize(..names.len())]);
        names[5] = if dice.bool() { "" } else { names[5] };
        let end = start + 1 + (dice.i64(0..1 << 21) >> dice.u32(..12));
        Job { names, count: dice.i64(1..9), weight: dice.i64(1..200), start, end }
    };
    let jobs = (0..250).map(job).collect();
    let rule = |_| {
        let names = NAMES.map(|(_, names)| {
            let count = [0, 0, 0, 0, 1, 2][dice.usize(..6)];
            dice.choose_multiple(names.iter().copied(), count)
        });
        let from = month(2)[0] + HOUR * dice.i64(0..1500);
        let until = from + HOUR * dice.i64(1..900);
        Rule {
            names,
            from: dice.bool().then_some(from),
            until: dice.bool().then_some(until),
            per_billing: dice.u8(..5) == 0,
            millionths: [0, dice.i64(0..9_000_000), dice.i64(0..900) * 10_000][dice.usize(..3)],
        }
    };
    (jobs, (0..12).map(rule).chain([Rule { millionths: 1_234_567, ..Rule::default() }]).collect())
}

fn sacct(jobs: &[Job]) -> String {
    let mut text = "JobID|Account|Partition|QOS|State|Reservation|Start|End|AllocTRES\n".to_owned();
    for (id, Job { names, count, weight, start, end }) in jobs.iter().enumerate() {
        let [account, partition, qos, outcome, gpu_type, reservation] = names;
        let state = outcome.to_uppercase().replace("FAILURE", "FAIL");
        let tres = format!("billing={weight},gres/gpu:{gpu_type}={count},gres/gpu={count}");
        writeln!(text, "{id}|{account}|{partition}|{qos}|{state}|{reservation}|{start}|{end}|{tres}")
            .unwrap();
    }
    text
}

/// The demo with `TREE`, and the flag that replays it.
fn site() -> (TempDir, String) {
    let rows = TREE.map(|[account, parent, _]| format!("{account}|{parent}\n{account}|\n"));
    changed("demo", "account-parents.txt", |_| format!("root|\n{}", rows.concat()))
}

fn priced(card: impl AsRef<[u8]>, records: &str, args: &[&str]) -> Printed {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, card).unwrap();
    let mut command = exporter();
    command
        .env("TZ", ZONE)
        .arg("report")
        .arg("--rates")
        .arg(file.path())
        .args(args)
        .args((!records.is_empty()).then_some("-"));
    run_on(command, records.as_bytes())
}

/// The cents of a report's rows, added up by these fields.
fn cents_by(report: &Value, fields: &[&str]) -> BTreeMap<Vec<String>, i64> {
    let mut sums = BTreeMap::new();
    for row in each(&report["rows"]) {
        let key = fields.iter().map(|field| row[field].as_str().unwrap().to_owned()).collect();
        *sums.entry(key).or_default() += (row["cost"].as_f64().unwrap() * 100.0).round() as i64;
    }
    sums
}

#[test]
fn costs_equal_a_sum_hour_by_hour_and_add_up_to_the_cent() {
    const CENT: i64 = 10_000 * HOUR;
    let ((_folder, replay), mut split_jobs) = (site(), 0);
    for seed in 0..25 {
        let (jobs, rules) = draw(seed);
        // The amount and the device-seconds, by month, job and rule.
        let mut exact = BTreeMap::<(i8, usize, usize), [i64; 2]>::new();
        for (number, (id, job)) in
            (2..=4).flat_map(|number| jobs.iter().enumerate().map(move |job| (number, job)))
        {
            let [first, last] = month(number);
            for hour in (first.max(job.start - job.start % HOUR)..last.min(job.end)).step_by(HOUR as usize) {
                let seconds = job.end.min(hour + HOUR) - job.start.max(hour);
                let index = rules.iter().position(|rule| rule.matches(job, hour)).unwrap();
                let units = if rules[index].per_billing { job.weight } else { job.count };
                let [amount, held] = exact.entry((number, id, index)).or_default();
                *amount += rules[index].millionths * units * seconds;
                *held += job.count * seconds;
            }
        }
        let mut invoices = BTreeMap::<_, i64>::new();
        for (&(number, id, _), [amount, _]) in &exact {
            *invoices.entry(vec![format!("2025-{number:02}"), jobs[id].names[0].to_owned()]).or_default() +=
                amount;
        }
        invoices.values_mut().for_each(|amount| *amount = (*amount + CENT / 2) / CENT);
        let mut departments = BTreeMap::<_, i64>::new();
        for (key, cents) in &invoices {
            let [.., department] = TREE.iter().find(|[account, ..]| *account == key[1]).unwrap();
            *departments.entry(vec![department.to_string()]).or_default() += cents;
        }

        let (card, records) =
            (format!("rates:\n{}", String::from_iter(rules.iter().map(Rule::yaml))), sacct(&jobs));
        let report = |by| {
            let args = [&replay, "--since=2025-02", "--until=2025-05", "--format=json", by];
            priced(&card, &records, &args).ok().rows().remove(0)
        };
        assert_eq!(cents_by(&report("--by=month,account"), &["month", "account"]), invoices, "seed {seed}");
        assert_eq!(cents_by(&report("--by=department"), &["department"]), departments, "seed {seed}");
        let items = report("--by=department,account,month,job");
        assert_eq!(cents_by(&items, &["month", "account"]), invoices, "seed {seed}");
        assert_eq!(cents_by(&items, &["department"]), departments, "seed {seed}");
        assert_eq!(each(&items["rows"]).count(), exact.len(), "seed {seed}");
        for item in each(&items["rows"]) {
            let number =
                |field: &str, from| item[field].as_str().unwrap()[from..].split(':').next().unwrap().parse();
            let [month, id, line]: [usize; 3] =
                [number("month", 5), number("job", 0), number("rule", 5)].map(Result::unwrap);
            let [amount, held] = exact[&(month as i8, id, line - 2)];
            let seconds = ["gpu", "mig_instance"].map(|unit| item["seconds"][unit].as_i64().unwrap());
            assert_eq!(seconds[0] + seconds[1], held, "{item}");
            assert!(
                (item["cost"].as_f64().unwrap() * 100.0 - amount as f64 / CENT as f64).abs() < 1.0,
                "{item}"
            );
        }
        split_jobs += exact.len() - cents_by(&items, &["month", "job"]).len();
    }
    assert!(split_jobs > 100, "only {split_jobs} runs crossed a change of price");
}

/// One hour each, but the last, which runs for an hour on either side of the new year.
const RECORDS: &str = "\
Cluster|JobID|Account|Partition|QOS|State|Start|End|AllocTRES
alpha|1|smith|smith|normal|COMPLETED|2025-12-01T00:00:00|2025-12-01T01:00:00|billing=10,gres/gpu:a100=1,gres/gpu=1
alpha|2|007|smith|scavenger|COMPLETED|2025-12-01T00:00:00|2025-12-01T01:00:00|billing=20,gres/gpu:a100=2,gres/gpu=2
beta|3|no|a100|normal|COMPLETED|2025-12-31T23:00:00|2026-01-01T01:00:00|billing=40,gres/gpu:h100=4,gres/gpu=4
";

fn costs(card: &str, records: &str) -> Value {
    let report = priced(card, records, &["--by=job", "--format=json"]).ok().rows().remove(0);
    each(&report["rows"]).map(|row| row["cost"].clone()).collect()
}

fn unpriced(args: &[&str]) -> Printed {
    let mut command = exporter();
    command.arg("report").args(args).args(["--format=csv", "-"]);
    run_on(command, RECORDS.as_bytes())
}

#[test]
fn item_names_its_rule_in_the_last_column() {
    let card =
        "rates:\n- {qos: scavenger, price: 0}\n- type: h100\n  from: 2026\n  price: 4.50\n- {price: 1}\n";
    let csv = priced(card, RECORDS, &["--by=job", "--format=csv"]).ok().stdout;
    let ends = Vec::from_iter(csv.lines().map(|line| line.splitn(11, ',').last().unwrap()));
    let expected = [
        "cost,rule",
        "1.00,line 6: price=1",
        "0.00,line 2: qos=scavenger price=0",
        "18.00,line 3: type=h100 from=2026 price=4.5",
        "4.00,line 6: price=1",
    ];
    assert_eq!(ends, expected);
    assert!(unpriced(&["--by=job", "--price=a100=1.50,h100=4"]).ok().stdout.ends_with(",32.00,h100=4\n"));
}

#[test]
fn card_gives_the_same_bill_however_it_is_saved_and_keeps_names_that_look_like_other_things() {
    let card = "# Prices in €\nrates:\n  - &free {account: [007, no], price: 0}\n  - {<<: *free, account: smith, price: '2'}\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{card}").encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [card.into(), format!("\u{feff}{}", card.replace('\n', "\r\n")).into_bytes(), utf16] {
        let printed = priced(saved, RECORDS, &["--by=account", "--format=json"]).ok();
        assert_eq!(printed.rows()[0]["totals"][0]["cost"], 2.0);
    }
}

#[test]
fn bad_card_is_refused_with_its_line_before_any_job_is_read() {
    let (_folder, replay) = changed("demo", "runs.txt", |_| "garbage".to_owned());
    for (rule, message) in [
        ("{ qso: scavenger, price: 0 }", "\"qso\" is no key"),
        ("{ qos:scavenger, price: 0 }", "write `key: value`"),
        ("{ qos: , price: 0 }", "`qos` needs a name"),
        ("{ qos: [], price: 0 }", "`qos` needs a name"),
        ("{ qos: 'normal,sweep', price: 0 }", "a list such as"),
        ("{ qos: normal, qos: sweep, price: 0 }", "duplicate"),
        ("{ account: 1.10, price: 0 }", "in quotes"),
        ("{ type: h100 }", "no price"),
        ("{ type: h100, price: 4,50 }", "a comma stands before 50"),
        ("{ price: -1 }", "is no price"),
        ("{ price: $4 }", "is no price"),
        ("{ price: 0.0000001 }", "is no price"),
        ("{ price: [1, 2] }", "needs one value"),
        ("{ per: hour, price: 1 }", "write billing"),
        ("{ from: 01/07/2026, price: 1 }", "is no date"),
        ("{ from: 2026-07-01, until: 2026-07-01, price: 1 }", "is not before"),
        ("{ type: A100/big, price: 1 }", "no MIG profile"),
        ("{ outcome: NODE_FAIL, until: 2020, price: 0 }", "is no outcome"),
        ("{ qos: scavanger, price: 0 }", "has no qos \"scavanger\""),
        ("{ partition: [gpu, smith], price: 0 }", "has no partition \"smith\""),
        ("{ account: smithlab, until: 2027, price: 0 }", "has no account \"smithlab\""),
        ("{ type: v100, price: 0 }", "has no type \"v100\""),
        ("{ cluster: kampus, price: 0 }", "has no cluster \"kampus\""),
        ("just text", "a card is `rates:`"),
    ] {
        let card = format!("rates:\n  - {{ qos: sweep, price: 1 }}\n  - {rule}\n");
        let refused = priced(card, "", &[&replay, "--by=account"]).failed().saying(message).saying("line 3");
        assert_eq!(refused.stdout, "", "{rule}");
    }
    for card in ["", "rates:", "rates: []", "rate:\n- {price: 1}", "- {price: 1}"] {
        priced(card, "", &[&replay, "--by=account"]).failed().saying("a card is `rates:`");
    }
    let ended = "rates:\n- {partition: smith, type: v100, until: 2026-07, price: 0}\n- {price: 1}";
    priced(ended, "", &["--demo", "--by=account"]).ok();
}

#[test]
fn use_that_no_rule_matches_is_an_error_that_names_a_job() {
    let card = "rates: [{type: a100, price: 1}, {qos: normal, until: 2026, price: 4}]";
    let refused = priced(card, RECORDS, &["--by=account"]).failed();
    assert_eq!(refused.saying("h100 in job 3 at 2026-01-01 00:00 CET, qos \"normal\"").stdout, "");
}

#[test]
fn rule_that_does_nothing_gets_a_note_and_one_that_the_file_cannot_answer_is_an_error() {
    let card = "rates:\n- {qos: scavanger, price: 0}\n- {price: 1}\n- {qos: scavenger, price: 0}\n";
    priced(card, RECORDS, &["--by=account", "--format=csv"])
        .ok()
        .saying("Nothing matched the rule on line 2: qos=scavanger")
        .saying("Earlier rules took all that matched the rule on line 4");
    let refused = priced(card, &RECORDS.replace("QOS", "Group"), &["--by=account"]).failed();
    assert_eq!(
        refused.saying("line 2: qos=scavanger price=0 may match job 1").saying("the column qos").stdout,
        ""
    );
    let by_reservation =
        |gpu_type| format!("rates: [{{reservation: course, type: {gpu_type}, price: 0}}, {{price: 1}}]");
    priced(by_reservation("h100"), RECORDS, &["--by=job"])
        .failed()
        .saying("job 3, but its file does not tell the reservation");
    assert_eq!(costs(&by_reservation("v100"), RECORDS), json!([1.0, 2.0, 8.0]));
}

#[test]
fn billing_weight_is_priced_once_and_shown_only_then() {
    let card = "rates: [{cluster: beta, per: billing, price: 0.5}, {price: 1}]";
    assert_eq!(costs(card, RECORDS), json!([1.0, 2.0, 40.0]));
    let has_column = |card| priced(card, RECORDS, &["--by=account"]).ok().stdout.contains("BILLING");
    assert!(has_column(card) && !has_column("rates: [{price: 1}]"));

    let two_types = RECORDS.replace("gres/gpu:h100=4", "gres/gpu:a100=1,gres/gpu:h100=3");
    assert_eq!(costs(card, &two_types), json!([1.0, 2.0, 40.0]));
    let divided = card.replace("[{", "[{type: a100, price: 1}, {");
    priced(divided, &two_types, &["--by=job"]).failed().saying("billing weight of job 3");
    priced(card, &RECORDS.replace("billing=40,", ""), &["--by=job"])
        .failed()
        .saying("billing weight of job 3");
}

#[test]
fn share_never_takes_the_price_of_a_device() {
    let records = RECORDS.replace("gres/gpu:a100=2,gres/gpu=2", "gres/mps=50");
    priced("rates: [{price: 2}]", &records, &["--by=job"]).failed().saying("matches mps in job 2");
    assert_eq!(costs("rates: [{price: 2}, {type: mps, price: 0.01}]", &records), json!([2.0, 0.5, 16.0]));
    assert_eq!(costs("rates: [{qos: scavenger, price: 0}, {price: 2}]", &records), json!([2.0, 0.0, 16.0]));
}

#[test]
fn price_that_names_no_type_is_refused_or_noted() {
    for (name, key) in [("scavenger", "qos"), ("Smith", "partition"), ("007", "account")] {
        let refused = unpriced(&["--by=account", &format!("--price=a100=1.5,h100=4,{name}=0")]).failed();
        assert_eq!(refused.saying(&format!("--rates a card with the rule `- {{ {key}: {name},")).stdout, "");
    }
    // No job of the demo's has ended in the QOS `low`.
    let prices = "--price=a100=1,h100=1,l40s=1,1g.10gb=1,3g.40gb=1,low=0";
    command(&["report", "--demo", "--by=account", prices]).failed().saying("--rates");
    // `a100` is also a partition, and the filter leaves out the jobs that show that it is a type.
    let noted = unpriced(&["--by=account", "--account=no", "--price=a100=1.5,h100=4,v100=1"]).ok();
    assert_eq!(noted.saying("\"v100\", which is no known type").stderr.matches("no known type").count(), 1);
}

#[test]
fn bill_goes_by_cluster_year_and_quarter_and_keeps_some_partitions_or_qos() {
    let rows = |args: &[&str], cells: usize| {
        let csv = unpriced(args).ok().stdout;
        Vec::from_iter(
            csv.lines().skip(1).map(|line| Vec::from_iter(line.split(',').skip(2).take(cells)).join(" ")),
        )
    };
    assert_eq!(
        rows(&["--by=cluster,year,quarter"], 4),
        ["alpha 2025 2025-Q4 3", "beta 2025 2025-Q4 4", "beta 2026 2026-Q1 4"]
    );
    assert_eq!(rows(&["--by=account", "--partition=SMITH"], 2), ["007 2", "smith 1"]);
    assert_eq!(rows(&["--by=account", "--partition=smith,a100", "--qos=normal"], 2), ["no 8", "smith 1"]);
    unpriced(&["--by=account", "--qos=high"]).ok().saying("No run has the qos \"high\"");
    for flag in ["--qos=high2", "--partition=smith"] {
        command(&["report", "--demo", "--by=account", flag]).failed().saying("the scheduler has no");
    }
    assert_eq!(json(&["report", "--demo", "--by=cluster"])["rows"][0]["cluster"], "campus");
}

#[test]
fn department_that_cannot_be_known_fails_the_bill() {
    unpriced(&["--by=department"]).failed().saying("--scheduler slurm");
    let (_folder, replay) = changed("demo", "account-parents.txt", |_| "vision|\n".to_owned());
    for args in [&["--by=department"][..], &["--by=user", "--account=vision"]] {
        command(&[&["report", &replay], args].concat()).failed().saying("hides the tree of accounts");
    }
    let card = "rates: [{account: computing, price: 0}, {price: 1}]";
    priced(card, "", &[&replay, "--by=account"]).failed().saying("hides the tree of accounts");
    command(&["report", &replay, "--by=account", "--price=a100=1,h100=1,l40s=1,1g.10gb=1,3g.40gb=1,v100=1"])
        .ok();
    assert_eq!(command(&["metrics", &replay]).ok().sum("account_info", &[]), None);
}

#[test]
fn account_info_has_each_account_with_its_parent_and_department() {
    let (_folder, replay) = site();
    let metrics = command(&["metrics", &replay]).ok().stdout;
    let mut expected = Vec::from_iter(TREE.iter().chain([&["root", "", "root"]]).map(|[account, parent, department]| {
        format!("hpc_gpu_account_info{{account=\"{account}\",parent=\"{parent}\",department=\"{department}\"}} 1")
    }));
    expected.sort();
    assert_eq!(
        Vec::from_iter(metrics.lines().filter(|line| line.starts_with("hpc_gpu_account_info"))),
        expected
    );
}

#[test]
fn example_card_bills_the_demo_and_leaves_owners_and_scavengers_free() {
    let card = read(in_repository("examples/rates.yml"));
    let printed =
        priced(&card, "", &["--demo", "--by=department,account,partition,qos", "--format=json"]).ok();
    let bill = printed.rows().remove(0);
    for row in each(&bill["rows"]) {
        let is_free = row["qos"] == "scavenger" || row["account"] == "radiology" && row["partition"] == "viz";
        assert_eq!(row["cost"] == 0.0, is_free, "{row}");
    }
    assert_eq!(
        Vec::from_iter(cents_by(&bill, &["department"]).into_keys().flatten()),
        ["computing", "medicine", "science"]
    );
    assert_eq!(cents_by(&bill, &["qos"])[&vec!["scavenger".to_owned()]], 0);
    let may_change =
        |until| priced(&card, "", &["--demo", "--by=qos", until]).ok().stdout.contains("not over and");
    assert!(may_change("--until=now") && !may_change("--until=2026-12"));
}
