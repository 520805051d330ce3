//! The category of a record, which is the only place that has the job's requests.

use crate::scheduler::gridengine::resource::Role;

/// The hard requests in `-q gpu.q -l gpu=1,h_rt=600 -soft -l gpu_type=a100` or `-scope slave -hard -l gpu=1`.
pub fn requests(category: &str) -> impl Iterator<Item = (Role, &str, &str)> {
    arguments(category, "-l").flat_map(|(role, list)| {
        list.split(',')
            .filter_map(move |request| request.split_once('=').map(|(name, value)| (role, name, value)))
    })
}

/// The words after a hard option, such as `-par` in `-scope master -par 1 -scope slave -par 4`.
/// A value with a space in it is several words.
pub fn arguments<'a>(category: &'a str, name: &'a str) -> impl Iterator<Item = (Role, &'a str)> {
    let (mut role, mut is_hard, mut option) = (Role::All, true, "");
    category.split(' ').filter_map(move |word| {
        match (option, word) {
            (_, "-soft") => (is_hard, option) = (false, word),
            (_, "-hard") => (is_hard, option) = (true, word),
            _ if word.starts_with('-') => option = word,
            ("-scope", "master") => role = Role::Master,
            ("-scope", "slave") => role = Role::Slave,
            ("-scope", _) => role = Role::All,
            _ if is_hard && option == name => return Some((role, word)),
            _ => {}
        }
        None
    })
}
