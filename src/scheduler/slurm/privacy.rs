//! What `PrivateData` hides from an ordinary user.

use super::syntax::list;
use crate::model::{Name, Privacy, Subject};
use crate::source::SourceError;

/// What slurmdbd's `PrivateData` can hide. It knows nothing of the present state of nodes and partitions.
const OF_DATABASE: &[Subject] = &[Subject::Accounts, Subject::Users, Subject::Jobs, Subject::Reservations];

/// The setting in slurm.conf or in slurmdbd.conf.
#[derive(Debug, Clone, Default)]
pub enum PrivateData {
    #[default]
    Unread,
    /// Such as `jobs,usage` or `none`.
    Words(Name),
    NotShownBy(&'static str),
}

/// `database` is `None` for a cluster without slurmdbd.
pub fn privacy(controller: &PrivateData, database: Option<&PrivateData>) -> Privacy {
    let mut privacy = Privacy::default();
    let of_database = database.map(|setting| ("slurmdbd.conf", setting, OF_DATABASE));
    for (file, setting, all) in [("slurm.conf", controller, &Subject::ALL[..])].into_iter().chain(of_database)
    {
        match setting {
            PrivateData::Unread => privacy.hide(all, &format!("PrivateData in {file} has not been read")),
            PrivateData::NotShownBy(program) => {
                privacy.hide(all, &format!("{program} does not show PrivateData in {file}"));
            }
            PrivateData::Words(words) => {
                let cause = format!("{file} has PrivateData={words}");
                list(words).for_each(|word| privacy.hide(hidden_by(word).unwrap_or(all), &cause));
            }
        }
    }
    privacy
}

/// What one word of `PrivateData` hides. `None` for a word of a later Slurm, which may hide anything.
fn hidden_by(word: &str) -> Option<&'static [Subject]> {
    Some(match word {
        "accounts" => &[Subject::Accounts],
        "users" => &[Subject::Users],
        "usage" => &[Subject::Accounts, Subject::Users],
        "jobs" => Privacy::OF_JOBS,
        "reservations" => &[Subject::Reservations],
        "nodes" => &[Subject::Nodes],
        "partitions" => &[Subject::Partitions],
        // Nothing that is served comes from events, and 22.05's `cloud` shows more nodes, not fewer.
        "none" | "events" | "cloud" => &[],
        _ => return None,
    })
}

/// The error for records that `PrivateData` hides. `what` names them, such as `other users' jobs`.
pub fn hidden(what: &str, file: &str) -> SourceError {
    SourceError::hidden(
        format!("PrivateData in {file} hides {what} from this user"),
        "make it an operator with `sacctmgr add user NAME Account=ACCOUNT AdminLevel=Operator`, which slurmdbd is asked about every ten minutes",
    )
}
