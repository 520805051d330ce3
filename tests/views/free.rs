use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};

use super::support::{Server, wait_for};
use super::*;

fn names(overview: &Value) -> Vec<&str> {
    each(&overview["nodes"]).map(|node| node["name"].as_str().unwrap()).collect()
}

fn serve(recording: &str) -> Server {
    let server = Server::start(exporter().arg(recording));
    let has_all = |overview: Value| {
        each(&overview["sources"]).all(|source| source["problem"] != "it has not answered yet")
    };
    wait_for("every source", || {
        has_all(serde_json::from_str(&server.get("/api/v1/gpus")?).unwrap()).then_some(())
    });
    server
}

#[test]
fn api_has_the_figures_of_the_metrics_on_each_scheduler() {
    let captures = [
        "tests/fixtures/slurm/26.05-typed-tres",
        "tests/fixtures/lsf/cluster",
        "tests/fixtures/gridengine/busy",
        "tests/fixtures/pbs/busy",
    ];
    for capture in captures {
        let server = serve(&format!("--replay={}", in_repository(capture).display()));
        let overview: Value = serde_json::from_str(&server.get("/api/v1/gpus").unwrap()).unwrap();
        let mut shown = BTreeMap::new();
        for node in each(&overview["nodes"]) {
            for stock in
                each(&node["types"]).filter(|stock| stock["unit"] == "gpu" || stock["unit"] == "mig_instance")
            {
                for (state, count) in stock["states"].as_object().unwrap() {
                    let [node, gpu_type, profile] =
                        [&node["name"], &stock["gpu_type"], &stock["mig_profile"]]
                            .map(|name| name.as_str().unwrap_or(""));
                    shown.insert([node, gpu_type, profile, state], count.as_f64().unwrap());
                }
            }
        }
        let metrics = server.scrape();
        let series = metrics.series("node_devices", &[]).into_iter();
        let measured = series.map(|(labels, count)| {
            (["node", "gpu_type", "mig_profile", "state"].map(|name| labels[name]), count)
        });
        assert!(!shown.is_empty());
        assert_eq!(shown, measured.collect(), "{capture}");
    }
}

#[test]
fn gpus_lists_the_nodes_that_fit_and_fails_if_there_is_none() {
    // The lab's jobs hold 6 and 5 of the 8 GPUs of h100-1 and h100-2.
    assert_eq!(names(&json(&["free", LAB, "--gpus=2", "--type=h100"])), ["h100-1", "h100-2"]);
    assert_eq!(names(&json(&["free", LAB, "--gpus=3", "--type=h100"])), ["h100-2"]);
    let none = command(&["free", LAB, "--gpus=4", "--type=h100"]).failed();
    assert!(none.stdout.contains("free is 3 h100"), "{}", none.stdout);
    let none = command(&["free", LAB, "--gpus=1", "--partition=busy", "--format=json"]).failed();
    assert_eq!(names(&none.rows()[0]), [""; 0]);
}

#[test]
fn time_is_measured_from_the_recordings_clock() {
    // plain1 has a reservation two days later.
    let lasting = |time| json(&["free", LAB, "--type=untyped", "--time", time]);
    assert_eq!(
        [names(&lasting("47h")), names(&lasting("2-01:00:00"))],
        [vec!["plain1", "plain2"], vec!["plain2"]]
    );
}

#[test]
fn misspelt_name_or_bad_number_is_refused_with_the_remedy() {
    for (flag, remedy) in [
        ("--type=h10", "a100, h100, l40s"),
        ("--partition=GPU", "cloud, gpu, mig"),
        ("--gpus=0", "1.."),
        ("--time=90", "such as 90m"),
        ("--memory=lots", "16G"),
    ] {
        assert_eq!(command(&["free", LAB, flag]).failed().saying(remedy).stdout, "");
    }
}

#[test]
fn from_gives_what_the_scheduler_would() {
    let server = serve(LAB);
    for flags in [&[][..], &["--nodes"], &["--gpus=2", "--time=3d"]] {
        let direct = command(&[&["free", LAB], flags].concat()).ok().stdout;
        let remote = run(exporter().env("HPC_GPU_FROM", &server.address).arg("free").args(flags)).ok().stdout;
        let extra = remote.strip_prefix(&direct).unwrap_or_else(|| panic!("{remote}\nis not\n{direct}"));
        assert!(extra.trim().starts_with("The exporter serves a recording from"), "{extra}");
    }
}

#[test]
fn from_says_what_is_wrong_at_the_other_end() {
    let (_folder, replay) = lab_where_it_fails("nodes");
    let server = serve(&replay);
    command(&["free", "--from", &server.address]).failed().saying("cannot read the nodes: scontrol failed");
    command(&["free", "--from", &format!("{}/elsewhere", server.address)]).failed().saying("404");

    let other = Server::start(exporter().args([LAB, "--web.telemetry-path=/other/api/v1/gpus"]));
    wait_for("the first poll", || other.get("/-/ready"));
    command(&["free", "--from", &format!("{}/other", other.address)])
        .failed()
        .saying("does not answer as hpc-gpu-exporter");
}

#[test]
fn without_the_queue_there_is_still_an_answer_but_not_without_the_nodes() {
    let (_folder, replay) = lab_where_it_fails("jobs");
    assert!(each(&json(&["free", &replay])["types"]).all(|row| row["waiting"].is_null()));
    let (_folder, replay) = lab_where_it_fails("nodes");
    assert_eq!(command(&["free", &replay]).failed().saying("no answer").stdout, "");
}

/// The hidden partition `secret` has only hidden1, with four a100.
fn lab_with_idle_hidden_node(partitions: &str) -> TempDir {
    let folder = copy_capture("tests/fixtures/slurm/26.05-typed-tres");
    let idle = format!(
        "NodeName=hidden1 CPUTot=16 CoresPerSocket=16 RealMemory=64000 Gres=gpu:a100:4 GresUsed=gpu:a100:0 State=IDLE AllocTRES= Partitions={partitions}"
    );
    edit(&folder, "nodes.txt", |text| {
        regex::Regex::new("NodeName=hidden1 .*").unwrap().replace(&text, idle).into_owned()
    });
    edit(&folder, "partitions.txt", |text| text + "PartitionName=closed State=DOWN\n");
    folder
}

#[test]
fn hidden_partition_and_its_node_are_offered_only_to_those_who_ask() {
    let folder = lab_with_idle_hidden_node("secret");
    let server = serve(&replay_flag(&folder));
    let page = server.get("/").unwrap();
    assert!(!page.contains("secret") && !page.contains("hidden1"));
    let overview: Value = serde_json::from_str(&server.get("/api/v1/gpus").unwrap()).unwrap();
    let marked = |list: &str| {
        Vec::from_iter(each(&overview[list]).filter(|one| one["hidden"] == true).map(|one| &one["name"]))
    };
    assert_eq!([marked("partitions"), marked("nodes")], [["secret"], ["hidden1"]]);
    let free_gpus = |rows: &Value| -> u64 {
        each(rows).filter(|row| row["unit"] == "gpu").map(|row| row["states"]["free"].as_u64().unwrap()).sum()
    };
    let visible = free_gpus(&overview["types"]) - 4;
    assert_eq!(free_gpus(&overview["visible_types"]), visible);
    assert!(page.contains(&format!("Free now <span>{visible} of")));

    for source in [replay_flag(&folder), format!("--from={}", server.address)] {
        let free =
            |flags: &str| run(exporter().args(["free", &source]).args(flags.split_whitespace())).ok().stdout;
        for flags in ["", "--nodes", "--gpus=4", "--format=json"] {
            assert!(!free(flags).contains("secret") && !free(flags).contains("hidden1"), "{flags}");
            assert!(free(&format!("{flags} --all")).contains("secret"), "{flags}");
        }
        assert!(free("--partition=secret --gpus=4 --time=1m").contains("hidden1"));
        assert!(free("").contains(&format!("Free: {visible} of")));
        assert!(free("--all").contains(&format!("Free: {} of", visible + 4)));
        assert!(!command(&["free", &source, "--partition=secrets"]).failed().stderr.contains(" secret,"));
    }
}

#[test]
fn node_whose_only_open_partition_is_hidden_offers_nothing() {
    let folder = lab_with_idle_hidden_node("secret,closed");
    let replay = replay_flag(&folder);
    let free_on_it = |flags: &[&str]| {
        let overview = json(&[&["free", &replay], flags].concat());
        each(&overview["nodes"]).find(|node| node["name"] == "hidden1").unwrap()["types"][0]["states"]["free"]
            .clone()
    };
    assert_eq!([free_on_it(&[]), free_on_it(&["--all"])], [0, 4]);
    let page = serve(&replay).get("/").unwrap();
    let card = page.split("id=\"node:").find(|card| card.starts_with("hidden1")).unwrap();
    assert!(card.contains("4 unavailable") && !card.contains("secret"), "{card}");
}

/// Gives the address of a server that answers one request with `body`.
fn answering_once(body: String) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    address
}

#[test]
fn from_says_when_the_exporter_is_too_old() {
    for (object, field) in [("", "withheld"), ("/nodes/0", "cpu_step"), ("/partitions/0", "sharing")] {
        let mut overview = json(&["free", LAB]);
        overview.pointer_mut(object).unwrap().as_object_mut().unwrap().remove(field).unwrap();
        command(&["free", "--from", &answering_once(overview.to_string())]).failed().saying("is too old");
    }
}

#[test]
fn servers_text_cannot_reach_the_terminal_as_control_characters() {
    let mut overview = json(&["free", LAB]);
    overview["nodes"][0]["name"] = "n\u{1b}[2J\u{9b}2J\u{7}".into();
    let good = overview.to_string();
    let bad = good.replace("\"unit\":\"gpu\"", "\"unit\":\"\\u001b[2J\\u009b\"");
    for (body, flag, shown) in
        [(&good, "--nodes", r"\u{9b}"), (&good, "--format=json", r"\u009b"), (&bad, "--nodes", r"\u{1b}[2J")]
    {
        let printed = command(&["free", "--from", &answering_once(body.clone()), flag]);
        let all = printed.stdout.clone() + &printed.stderr;
        assert!(all.contains(shown) && !all.contains(|c: char| c.is_control() && c != '\n'), "{all:?}");
    }
}
