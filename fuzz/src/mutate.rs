//! Puts extreme values where numbers stand, which changes to single bytes seldom do.

const EXTREMES: [&str; 16] = [
    "",
    "0",
    "-1",
    "7",
    "255",
    "65536",
    "1000000",
    "4294967295",
    "253402207200",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
    "1e308",
    "NaN",
    "é",
];

/// Gives the new length. Two times in three, libFuzzer makes the change.
pub fn mutate(data: &mut [u8], length: usize, longest: usize, seed: u32) -> usize {
    let mut chance = fastrand::Rng::with_seed(seed.into());
    if chance.u8(..3) == 0
        && let Some(start) = (chance.usize(..=length)..length).find(|&at| data[at].is_ascii_digit())
    {
        let start = start - data[..start].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let end = start + data[start..length].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let extreme = EXTREMES[chance.usize(..EXTREMES.len())];
        let changed = [&data[..start], extreme.as_bytes(), &data[end..length]].concat();
        if changed.len() <= longest {
            data[..changed.len()].copy_from_slice(&changed);
            return changed.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(data, length, longest)
}
