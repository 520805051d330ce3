//! Signals, the log, and flags that do not apply.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::Signal;

use crate::cluster::{Cluster, Fault, Scheduler};
use crate::support::Server;

pub fn hangup_stops_nothing_and_is_logged(cluster: Cluster) {
    let server = cluster.serve(&[]);
    server.all_up();
    server.signal(Signal::HUP);
    server.scrape_until("the log line", |_| server.log().contains("SIGHUP"));
    server.poll_again();
    server.all_up();
}

pub fn full_pipe_on_standard_error_stops_no_poll(cluster: Cluster) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = cluster.exporter();
    command.args(["--web.listen-address=127.0.0.1:0", "--log.format=json"]);
    let mut server = Server::adopt(command.stderr(Stdio::from(writer.try_clone().unwrap())).spawn().unwrap());
    let address = |line: String| Some(line.split_once("\"address\":\"")?.1.split('"').next()?.to_owned());
    server.address = BufReader::new(&reader).lines().map(Result::unwrap).find_map(address).unwrap();
    std::thread::spawn(move || writer.write_all(&vec![b'\n'; 1 << 22]));
    server.all_up();

    let [.., reservations] = cluster.scheduler.listings();
    cluster.set_fault(reservations.query, Fault::Fails);
    server.source_is("reservations", false);
}

pub fn flag_that_has_no_effect_is_named(cluster: Cluster) {
    assert_eq!(cluster.run(&["metrics", "--no-accounting"]).stderr.matches("has no effect").count(), 0);
    let flags: &[&str] = match cluster.scheduler {
        Scheduler::Slurm | Scheduler::SlurmRest => &["--accounting.file=/x", "--lsf.mig=static"],
        Scheduler::Lsf => &["--mig-type=small=1g.5gb", "--gridengine.no-job-details"],
        Scheduler::GridEngine => &["--lsf.gpus-per-task", "--slurm.rest-sees-all"],
        Scheduler::Pbs => &["--gpu-numbering=pci", "--gridengine.no-job-details"],
    };
    for flag in flags {
        let name = flag.split('=').next().unwrap();
        cluster.run(&["metrics", flag]).ok().saying(&format!("{name} has no effect"));
    }
}
