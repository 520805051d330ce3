//! Streams an XML answer, one element at a time, within limits.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::attributes::Attributes;
use quick_xml::events::{BytesRef, Event};
use quick_xml::{Reader, XmlVersion};

use crate::model::Name;
use crate::source::{Lines, MAX_LINE_BYTES, SourceError};

/// The deepest real answer, `qstat -j`, has about twelve levels.
const MAX_DEPTH: usize = 32;
const MAX_TEXT_BYTES: u64 = MAX_LINE_BYTES;

#[derive(Default)]
pub struct Tag {
    pub name: Name,
    attributes: String,
}

impl Tag {
    pub fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut attributes = Attributes::new(&self.attributes, 0);
        let found = attributes.with_checks(false).map_while(Result::ok).find(|found| found.key.0 == name)?;
        found.normalized_value(XmlVersion::Implicit1_0).ok()
    }
}

/// An element whose end tag has just been read. Its children were visited before it.
pub struct Element<'a> {
    pub tag: &'a Tag,
    /// The enclosing tags, from the root down.
    pub ancestors: &'a [Tag],
    /// Empty if the element has children.
    pub text: &'a str,
}

impl Element<'_> {
    pub fn name(&self) -> &str {
        &self.tag.name
    }

    pub fn parent(&self) -> &str {
        self.ancestors.last().map_or("", |tag| &tag.name)
    }

    /// The attribute's value, or an empty name if it is absent.
    pub fn attribute(&self, name: &str) -> Name {
        self.tag.attribute(name).unwrap_or_default().into()
    }
}

/// Gives `visit` each element of what `program` printed. An empty `roots` allows any.
pub fn read(
    input: &mut dyn BufRead,
    program: &str,
    roots: &[&str],
    mut visit: impl FnMut(&Element<'_>),
) -> Result<(), SourceError> {
    let refuse = |cause: &str| {
        let remedy =
            format!("check that {program} is Grid Engine's own, and that no wrapper changes its output");
        SourceError::unusable(format!("the output of {program} {cause}"), remedy)
    };
    let too_long =
        || SourceError::TooLarge { what: format!("a value from {program}"), limit: MAX_TEXT_BYTES };
    let mut reader =
        Reader::from_reader(Lossy { lines: Lines::new(input), line: Vec::new(), at: 0, taken: 0 });
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut tags: [Tag; MAX_DEPTH] = Default::default();
    let (mut buffer, mut text, mut depth) = (Vec::new(), String::new(), 0);
    loop {
        buffer.clear();
        reader.get_mut().taken = 0;
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(start)) => {
                let tag = (tags.get_mut(depth)).ok_or_else(|| {
                    refuse(&format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
                })?;
                tag.name = start.name().0.into();
                start.attributes_raw().clone_into(&mut tag.attributes);
                if depth == 0 && !roots.is_empty() && !roots.contains(&tag.name.as_str()) {
                    return Err(refuse(&format!("is not a <{}> document", roots[0])));
                }
                text.clear();
                depth += 1;
            }
            Ok(Event::End(_)) => {
                depth = depth.checked_sub(1).ok_or_else(|| refuse("is not XML"))?;
                visit(&Element { tag: &tags[depth], ancestors: &tags[..depth], text: text.trim() });
                text.clear();
                if depth == 0 {
                    return Ok(());
                }
            }
            Ok(Event::Text(piece)) => text.push_str(&piece),
            Ok(Event::CData(piece)) => text.push_str(&piece),
            Ok(Event::GeneralRef(reference)) => resolve(&reference, &mut text),
            Ok(Event::DocType(_)) => return Err(refuse("declares XML entities, which are refused")),
            Ok(Event::Eof) if depth == 0 => return Err(refuse("is not XML")),
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => {
                return Err(SourceError::CutOff { what: program.to_owned() });
            }
            Ok(_) => {}
            Err(_) if reader.get_ref().taken > MAX_TEXT_BYTES => return Err(too_long()),
            Err(quick_xml::Error::Io(cause)) => {
                return Err(SourceError::unusable(
                    format!("cannot read the output of {program}"),
                    cause.to_string(),
                ));
            }
            Err(_) => return Err(refuse(&format!("is not well-formed at byte {}", reader.error_position()))),
        }
        if text.len() as u64 > MAX_TEXT_BYTES {
            return Err(too_long());
        }
    }
}

/// An entity that XML does not predefine stays as it was written.
fn resolve(reference: &BytesRef<'_>, text: &mut String) {
    match (reference.resolve_char_ref(), resolve_xml_entity(reference)) {
        (Ok(Some(letter)), _) => text.push(letter),
        (_, Some(letter)) => text.push_str(letter),
        _ => text.extend(["&", reference, ";"]),
    }
}

/// Replaces invalid UTF-8.
/// Grid Engine copies any bytes from a job's environment into its XML, and one job must not spoil the answer.
struct Lossy<'a> {
    lines: Lines<&'a mut dyn BufRead>,
    line: Vec<u8>,
    at: usize,
    /// Bytes read since the last XML event. They are limited, as the reader holds a whole event in memory.
    taken: u64,
}

impl BufRead for Lossy<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken > MAX_TEXT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if self.at == self.line.len() {
            self.at = 0;
            self.line.clear();
            if let Some(line) = self.lines.next_line()? {
                self.line.extend_from_slice(String::from_utf8_lossy(line.bytes).as_bytes());
                self.line.push(b'\n');
            }
        }
        Ok(&self.line[self.at..])
    }

    fn consume(&mut self, length: usize) {
        self.at += length;
        self.taken += length as u64;
    }
}

impl Read for Lossy<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(mut input: impl BufRead) -> Result<Vec<String>, String> {
        let mut found = Vec::new();
        let read = read(&mut input, "qstat", &["a"], |element| found.push(element.text.to_owned()));
        read.map(|()| found).map_err(|error| error.to_string())
    }

    #[test]
    fn users_bytes_do_not_spoil_the_answer() {
        let found = texts(&b"<a><b>x\xff\x01&amp;&#65;&y; & z</b><><c/></></a>"[..]).unwrap();
        assert_eq!(found[0], "x\u{fffd}\u{1}&A&y; & z");
    }

    #[test]
    fn declared_entities_are_refused() {
        let bomb = br#"<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;&x;">]><a>&y;</a>"#;
        assert!(texts(&bomb[..]).unwrap_err().contains("declares XML entities"));
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(texts("<a>".repeat(100_000).as_bytes()).unwrap_err().contains("limit of 32 levels"));
    }

    #[test]
    fn endless_value_is_refused() {
        let line = "x".repeat(1 << 20);
        for piece in ["\n", "&amp;\n"] {
            let text = format!("<a>{}", format!("{line}{piece}").repeat(18));
            assert!(texts(text.as_bytes()).unwrap_err().contains("longer than the limit"));
        }
    }

    #[test]
    fn part_of_an_answer_never_passes_for_the_whole() {
        let whole = "<?xml version='1.0'?>\n<a><b c='d'>e</b></a>";
        for length in 0..whole.len() {
            assert!(texts(&whole.as_bytes()[..length]).is_err(), "{length}");
        }
        assert!(texts(&b"<other/>"[..]).unwrap_err().contains("not a <a> document"));
    }
}
