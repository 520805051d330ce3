//! The formats in which archives are read.

use std::io::Read;

use super::gzip;

pub const ENDINGS: [&str; 4] = ["gz", "xz", "zst", "bz2"];

pub fn compress(ending: &str, bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut packer: Box<dyn Read> = match ending {
        "gz" => return gzip(bytes),
        "xz" => Box::new(liblzma::read::XzEncoder::new(bytes, 1)),
        "zst" => Box::new(zstd::stream::read::Encoder::new(bytes, 1).unwrap()),
        "bz2" => Box::new(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())),
        _ => panic!("no format ends in {ending}"),
    };
    packer.read_to_end(&mut packed).unwrap();
    packed
}
