//! A client that adds, decodes and hides nothing.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};

pub struct Response {
    pub status: u16,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// Whether it names a node of the demo.
    pub fn has_private_data(&self) -> bool {
        assert_eq!(self.status, 200, "{}", self.text());
        self.text().contains("gpu-a01")
    }

    pub fn assert_metrics(&self) {
        assert_eq!(self.status, 200, "{}", self.text());
        assert!(self.text().contains("\nhpc_gpu_devices{"), "{}", self.text());
    }
}

pub fn request(method: &str, path: &str, headers: &[&str]) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").into()
}

pub fn get(stream: &mut (impl Read + Write), path: &str, headers: &[&str]) -> io::Result<Response> {
    stream.write_all(&request("GET", path, headers))?;
    read(&mut BufReader::new(stream))
}

pub fn read(stream: &mut impl BufRead) -> io::Result<Response> {
    let mut response = read_head(stream)?;
    response.body = vec![0; response.headers["content-length"].parse().unwrap()];
    stream.read_exact(&mut response.body)?;
    Ok(response)
}

pub fn read_head(stream: &mut impl BufRead) -> io::Result<Response> {
    let mut lines = stream.lines();
    let status_line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(": ") {
        headers.insert(name.to_owned(), value.to_owned());
    }
    Ok(Response { status: status_line[9..12].parse().unwrap(), headers, body: Vec::new() })
}

/// Blocks until the server hangs up, and is false if the stream's timeout comes first.
pub fn is_hung_up(stream: &mut impl Read) -> bool {
    io::copy(stream, &mut io::sink()).err().is_none_or(|error| error.kind() != io::ErrorKind::WouldBlock)
}
