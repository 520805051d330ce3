//! Finds a byte that is frequent, such as the space between the words of a line.

/// The positions of `byte`. A library's search starts anew after each find, which takes twice as long on short fields.
pub fn positions(text: &[u8], byte: u8) -> impl Iterator<Item = usize> {
    text.chunks(64).enumerate().flat_map(move |(number, chunk)| {
        let mut flags = [0; 64];
        flags.iter_mut().zip(chunk).for_each(|(flag, &other)| *flag = u8::from(other == byte));
        let mut found = 0_u64;
        for (word, eight) in flags.as_chunks().0.iter().enumerate() {
            // The product has the eight flags as the bits of its top byte.
            found |= (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * word);
        }
        std::iter::from_fn(move || {
            let bit = (found != 0).then(|| found.trailing_zeros() as usize)?;
            found &= found - 1;
            Some(number * 64 + bit)
        })
    })
}

#[test]
fn positions_are_those_of_a_plain_search() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..300 {
        let text: Vec<u8> = (0..length).map(|_| [b' ', !b' ', 0, b'x'][random.usize(..4)]).collect();
        assert!(positions(&text, b' ').eq(memchr::memchr_iter(b' ', &text)), "{text:?}");
    }
}
