//! The category of a record, which is the only place that has the job's requests.

use crate::scheduler::gridengine::resource::Role;

/// The hard requests in `-q gpu.q -l gpu=1,h_rt=600 -soft -l gpu_type=a100` or `-scope slave -hard -l gpu=1`.
pub fn requests(category: &str) -> impl Iterator<Item = (Role, &str, &str)> {
    let (mut role, mut is_hard, mut option) = (Role::All, true, "");
    let lists = category.split(' ').filter_map(move |word| {
        match (option, word) {
            (_, "-soft") => (is_hard, option) = (false, word),
            (_, "-hard") => (is_hard, option) = (true, word),
            _ if word.starts_with('-') => option = word,
            ("-scope", "master") => role = Role::Master,
            ("-scope", "slave") => role = Role::Slave,
            ("-scope", _) => role = Role::All,
            // A value with a space in it leaves the rest of the list in the next word.
            ("-l", _) if is_hard => return Some((role, word)),
            _ => {}
        }
        None
    });
    lists.flat_map(|(role, list)| {
        list.split(',')
            .filter_map(move |request| request.split_once('=').map(|(name, value)| (role, name, value)))
    })
}

/// The word after an option such as `-par`.
pub fn option<'a>(category: &'a str, name: &str) -> Option<&'a str> {
    category.split(' ').skip_while(|word| *word != name).nth(1)
}
