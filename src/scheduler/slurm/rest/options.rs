//! The flags that choose the REST server.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Slurm's REST API")]
pub struct RestOptions {
    /// Read slurmrestd in place of Slurm's commands, as in https://ctl:6820
    #[arg(long = "slurm.rest-url", id = "rest_url", value_name = "URL", hide_env_values = true)]
    pub url: Option<String>,

    /// The file with the token, which is read anew for each request [default: the token in $SLURM_JWT]
    #[arg(long = "slurm.rest-token-file", id = "rest_token_file", value_name = "FILE")]
    #[arg(hide_env_values = true)]
    pub token_file: Option<PathBuf>,

    /// The CA certificate that signed the server's certificate, in PEM [default: the system's]
    #[arg(long = "slurm.rest-ca-file", id = "rest_ca_file", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// Vouch that PrivateData hides nothing from the token's user, who then need not be an operator
    #[arg(long = "slurm.rest-sees-all", id = "rest_sees_all")]
    pub sees_all: bool,

    /// The token's user [default: the one that the token names]
    #[arg(long = "slurm.rest-user", id = "rest_user", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub user: Option<String>,

    /// ClusterName in slurm.conf, where the server is older than 23.11 [default: slurmdbd's only cluster]
    #[arg(long = "slurm.rest-cluster", id = "rest_cluster", value_name = "NAME")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub cluster: Option<String>,
}
