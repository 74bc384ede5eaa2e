//! A refusal that comes before the body is read leaves the connection usable.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::client::PATIENCE;
use super::process::serve;

const KEY: (&str, &str) = ("x-api-key", "secret");
const OTHER_PAGE: (&str, &str) = ("origin", "https://example.com");
const EARLY_ANSWERS: [(&str, (&str, &str), u16); 4] = [
    ("/api/tokenize", ("x-api-key", "wrong"), 401),
    ("/api/tokenize", OTHER_PAGE, 403),
    ("/api/nothing", KEY, 404),
    ("/api/health", KEY, 405),
];

/// Reads a whole answer.
fn next_status(connection: &mut BufReader<TcpStream>) -> u16 {
    let head: Vec<_> = connection.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let body_len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).expect("an answer");
    connection.read_exact(&mut vec![0; body_len.parse().unwrap()]).unwrap();
    head[0].split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_connection_goes_on_after_a_refusal_that_came_before_the_body() {
    let server = serve("qwen3", "--api-key secret --api-prefix /api");
    let mut connection = BufReader::new(TcpStream::connect(server.address()).unwrap());
    connection.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
    for (path, (name, value), status) in EARLY_ANSWERS {
        let head = format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{name}: {value}\r\nContent-Length: 2\r\n\r\n");
        connection.get_mut().write_all(head.as_bytes()).unwrap();
        assert_eq!(next_status(&mut connection), status);
        connection.get_mut().write_all(b"{}GET /api/health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert_eq!(next_status(&mut connection), 200, "after {status}");
    }
}

#[test]
fn a_client_that_sends_a_large_body_before_it_reads_gets_its_refusal() {
    let server = serve("qwen3", "--api-key secret --api-prefix /api");
    let body = " ".repeat(12 << 20);
    for (path, header, status) in EARLY_ANSWERS {
        server.send("POST", path.trim_start_matches("/api"), &[header], &body).refused(status, &[]);
    }
}
