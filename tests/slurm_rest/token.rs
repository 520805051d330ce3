//! Where the token comes from, and where it never goes.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::restd::{Restd, SIGNATURE, token, token_with};
use crate::support::{Printed, Server, exporter, read, run, wait_for};

fn with_file(restd: &Restd, content: impl AsRef<[u8]>) -> Printed {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    run(restd.exporter().arg("free").arg("--slurm.rest-token-file").arg(file.path()))
}

#[track_caller]
fn assert_secret_kept(printed: &Printed) {
    assert!(!printed.stdout.contains(SIGNATURE) && !printed.stderr.contains(SIGNATURE), "{}", printed.stderr);
}

#[test]
fn file_is_read_as_people_save_it_and_outranks_the_variable() {
    let (restd, token) = (Restd::start("24.11"), token("root"));
    for content in [
        token.clone(),
        format!("SLURM_JWT={token}\n"),
        format!("\u{feff}# renewed daily\r\nexport SLURM_JWT=\"{token}\" \r\n\r\n"),
    ] {
        with_file(&restd, content).ok();
    }
    let header = format!("x-slurm-user-token: {token}");
    assert!(restd.state().requests.iter().all(|head| head.lines().any(|line| line == header)));
}

#[test]
fn file_without_one_token_is_named_and_not_quoted() {
    let (restd, token) = (Restd::start("24.11"), token("root"));
    let utf_16 = token.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let wrapped = token.replace('.', ".\n").into();
    for content in [Vec::new(), SIGNATURE.into(), format!("{token}\n{token}").into(), utf_16, wrapped] {
        assert_secret_kept(&with_file(&restd, content).failed().saying("does not hold exactly one token"));
    }
    assert_eq!(restd.paths(), [""; 0]);
}

#[test]
fn token_in_place_of_a_path_or_none_at_all_stops_the_start() {
    let restd = Restd::start("24.11");
    let printed = run(restd.exporter().args(["metrics", "--slurm.rest-token-file", &token("root")]));
    assert_secret_kept(&printed.failed().saying("holds a token, not a path"));
    run(restd.exporter().env_remove("SLURM_JWT").arg("metrics")).failed().saying("slurmrestd needs a token");
}

#[test]
fn token_file_without_a_url_is_not_ignored() {
    let flags = ["metrics", "--scheduler=slurm", "--slurm.rest-token-file=token"];
    run(exporter().args(flags)).failed().saying("give --slurm.rest-url");
}

#[test]
fn file_may_appear_late_and_change() {
    let (restd, folder) = (Restd::start("24.11"), TempDir::new().unwrap());
    let file = folder.path().join("token");
    let mut command = restd.exporter();
    command.args(["--interval=1s", "--log.level=debug", "--state-dir"]).arg(folder.path().join("state"));
    let server = Server::start(command.arg("--slurm.rest-token-file").arg(&file));
    wait_for("the complaint", || {
        server.log().contains(&format!("cannot read {}", file.display())).then_some(())
    });
    for user in ["monitor", "root"] {
        fs::write(&file, token(user)).unwrap();
        server.scrape_until("the new token", |metrics| {
            metrics.is_up("jobs") && restd.state().requests.iter().any(|head| head.contains(&token(user)))
        });
    }
    assert!(!server.log().contains(SIGNATURE) && !server.get("/").unwrap().contains(SIGNATURE));
}

#[test]
fn expiry_is_named_where_slurm_only_says_unspecified() {
    let restd = Restd::start("22.05");
    restd.set("diag", "500 INTERNAL ERROR", r#"{"errors": [{"error": "Unspecified error", "errno": -1}]}"#);
    let expired = token_with(json!({"sun": "monitor", "exp": 1_700_000_000}));
    run(restd.metrics_command().env("SLURM_JWT", expired)).failed().saying("expired at 2023-11-14T22:13:20Z");
    assert!(!restd.metrics().failed().stderr.contains("expired"));
}

#[test]
fn token_that_the_server_quotes_is_in_no_log_or_capture() {
    let (restd, token, folder) = (Restd::start("24.11"), token("monitor"), TempDir::new().unwrap());
    let complaint = json!({"errors": [{"description": format!("bad header {token}"), "error": "refused"}]});
    restd.set("reservations", "403 Forbidden", complaint.to_string());
    restd.edit_record("jobs", "p-held", |job| job["comment"] = format!("SLURM_JWT={token}").into());
    let printed = run(restd.exporter().args(["--log.level=debug", "capture"]).arg(folder.path()));
    assert_secret_kept(&printed.ok().saying("bad header <token>"));
    assert!(read(folder.path().join("rest-jobs.txt")).contains("SLURM_JWT=<token>"));
    for file in folder.path().read_dir().unwrap() {
        assert!(!read(file.unwrap().path()).contains(SIGNATURE));
    }
}

#[test]
fn help_shows_no_secret_of_the_environment() {
    let mut command = exporter();
    command
        .env("HPC_GPU_SLURM_REST_URL", format!("https://a:{SIGNATURE}@ctl"))
        .env("SLURM_JWT", token("root"));
    let help = run(command.args(["serve", "--help"])).ok();
    assert!(help.stdout.contains("HPC_GPU_SLURM_REST_URL"));
    assert_secret_kept(&help);
}
