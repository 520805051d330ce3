//! The flags that choose the REST server.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Slurm's REST API")]
pub struct RestOptions {
    /// Read slurmrestd in place of Slurm's commands, as in https://ctl:6820
    #[arg(long = "slurm.rest-url", env = "HPC_GPU_SLURM_REST_URL", global = true)]
    #[arg(id = "rest_url", value_name = "URL", hide_env_values = true)]
    pub url: Option<String>,

    /// The file with the token, which is read anew for each request [default: the token in $SLURM_JWT]
    #[arg(long = "slurm.rest-token-file", env = "HPC_GPU_SLURM_REST_TOKEN_FILE", global = true)]
    #[arg(id = "rest_token_file", value_name = "FILE", hide_env_values = true)]
    pub token_file: Option<PathBuf>,

    /// The authority that signed the server's certificate, in PEM [default: the system's]
    #[arg(long = "slurm.rest-ca-file", env = "HPC_GPU_SLURM_REST_CA_FILE", global = true)]
    #[arg(id = "rest_ca_file", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,

    /// Vouch that PrivateData hides nothing from the token's user, who then need not be an operator
    #[arg(long = "slurm.rest-sees-all", env = "HPC_GPU_SLURM_REST_SEES_ALL", global = true)]
    #[arg(id = "rest_sees_all", value_parser = BoolishValueParser::new())]
    pub sees_all: bool,

    /// The token's user [default: the one that the token names]
    #[arg(long = "slurm.rest-user", env = "HPC_GPU_SLURM_REST_USER", global = true)]
    #[arg(id = "rest_user", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub user: Option<String>,

    /// ClusterName in slurm.conf, where the server is older than 23.11 [default: slurmdbd's only cluster]
    #[arg(long = "slurm.rest-cluster", env = "HPC_GPU_SLURM_REST_CLUSTER", global = true)]
    #[arg(id = "rest_cluster", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub cluster: Option<String>,
}
