//! Keeps the configuration in step with its files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::{Config, ConfigError, Files};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    path: PathBuf,
    files: Files,
    current: watch::Sender<Arc<Config>>,
}

impl Reloader {
    pub fn load(path: PathBuf) -> Result<Self, ConfigError> {
        let mut files = Files::default();
        let config = Config::load(&path, &mut files)?;
        tracing::info!(file = %path.display(), requires = describe(&config), "read the web configuration");
        Ok(Self { path, files, current: watch::Sender::new(Arc::new(config)) })
    }

    pub fn current(&self) -> Arc<Config> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.current.subscribe()
    }

    /// Reloads changed files until the server is gone. Has its own thread, so that a hung mount holds up no scrape.
    pub fn follow(mut self) {
        while !self.current.is_closed() {
            std::thread::sleep(CHECK_INTERVAL);
            if !self.files.have_changed() {
                continue;
            }
            let result = self.reload();
            let file = self.path.display();
            match result {
                Ok(()) => {
                    let requires = describe(&self.current.borrow());
                    tracing::info!(%file, requires, "reloaded the web configuration");
                }
                Err(cause) => tracing::warn!(%file, "keeping the last good web configuration: {cause}"),
            }
        }
    }

    fn reload(&mut self) -> Result<(), ConfigError> {
        self.files = Files::default();
        let config = Config::load(&self.path, &mut self.files)?;
        // A file that is caught half written is often valid, and must not turn a protection off.
        let mut lost = self.current.borrow().protections();
        lost.retain(|protection| !config.protections().contains(protection));
        if !lost.is_empty() {
            let lost = lost.join(" and ");
            return Err(ConfigError(format!(
                "the new one turns off {lost}; restart the exporter if that is meant"
            )));
        }
        self.current.send_replace(Arc::new(config));
        Ok(())
    }
}

fn describe(config: &Config) -> String {
    let protections = config.protections();
    if protections.is_empty() { "nothing".into() } else { protections.join(", ") }
}
