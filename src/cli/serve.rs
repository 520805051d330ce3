//! `serve`: polls in the background and answers scrapes until it is told to stop.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::mpsc::unbounded_channel;

use super::flags::Flags;
use super::signals;
use crate::poller::{self, LatestPoll, Settings};
use crate::source::command::kill_all;
use crate::source::lock;
use crate::web::{self, Server};

/// The server that the flags describe, not yet bound. Tells `settings` whether it has readers to withhold from.
pub fn server(flags: &Flags, settings: &mut Settings) -> anyhow::Result<Server> {
    let default_address = if flags.demo { "127.0.0.1:10077" } else { ":10077" };
    let server = Server::new(web::WebOptions {
        listen_addresses: if flags.listen_addresses.is_empty() {
            vec![default_address.to_owned()]
        } else {
            flags.listen_addresses.clone()
        },
        telemetry_path: flags.telemetry_path.clone(),
        page_title: flags.page_title.clone().filter(|title| !title.is_empty()),
        public_page: flags.public_page,
        config_file: flags.web_config_file.clone(),
    })?;
    settings.withholds = server.has_anonymous_readers() && !flags.ignore_private_data;
    Ok(server)
}

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let context = flags.context()?;
    let mut settings = flags.settings(&context)?;
    if settings.recorded.is_none() {
        settings.state_dir = Some(flags.state_dir()?);
    }
    let (stop, mut stopped) = unbounded_channel();
    let on_signal = stop.clone();
    let reload = move || {
        lock(&context.poll).reloads += 1;
        tracing::info!("SIGHUP: the next poll reads the scheduler's configuration again");
    };
    signals::on_stop_or_reload(move || _ = on_signal.send(()), reload)?;

    let server = server(flags, &mut settings)?.bind()?;
    let web_gap = server.open_gap(flags.ignore_private_data);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), scheduler = settings.scheduler, "started");

    let latest_poll = Arc::new(LatestPoll::default());
    let (failure, failed) = std::sync::mpsc::channel();
    let published_to = Arc::clone(&latest_poll);
    std::thread::spawn(move || {
        // Exit when the poller ends, or its last figures would be served as current for ever.
        let error = match catch_unwind(AssertUnwindSafe(|| poller::run(settings, web_gap, &published_to))) {
            Ok(Err(error)) => error.into(),
            Err(_) => anyhow!("the poller stopped on a bug; please report it, with the output of `capture`"),
        };
        _ = failure.send(error);
        _ = stop.send(());
    });

    let served = server.run(latest_poll, async move { _ = stopped.recv().await });
    kill_all();
    served?;
    failed.try_recv().map_or(Ok(()), Err)
}
