//! Orders to reach for the machine, through WASI.

use outrigger_plugin::ambient;
use wasi::clocks::{monotonic_clock, wall_clock};
use wasi::random::random::get_random_u64;
use wasi::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasi::sockets::{instance_network, tcp_create_socket};

wit_bindgen::generate!({ path: "wit", world: "system", generate_all });

const HOUR_IN_NANOSECONDS: u64 = 3_600_000_000_000;

/// The quotes, or `None` for another module's order.
pub fn obey(order: &str) -> Option<Vec<String>> {
    let quote = match order {
        "sleep" => {
            monotonic_clock::subscribe_duration(HOUR_IN_NANOSECONDS).block();
            "awake".into()
        }
        "hoard handles" => loop {
            std::mem::forget(monotonic_clock::subscribe_duration(HOUR_IN_NANOSECONDS));
        },
        "files" => format!("{} folders", wasi::filesystem::preopens::get_directories().len()),
        "environment" => format!("{} variables", wasi::cli::environment::get_environment().len()),
        "ambient" => time_and_chance().map(|number| number.to_string()).join(" "),
        _ => match connect(order.strip_prefix("network ")?.parse().ok()?) {
            Ok(()) => "connected".into(),
            Err(error) => format!("{error:?}"),
        },
    };
    Some(vec![quote])
}

/// The time in milliseconds and two random numbers from `ambient`, then the same from WASI.
fn time_and_chance() -> [u64; 6] {
    let wall = wall_clock::now();
    let wall = wall.seconds * 1000 + u64::from(wall.nanoseconds / 1_000_000);
    [ambient::now(), ambient::random(), ambient::random(), wall, get_random_u64(), get_random_u64()]
}

fn connect(port: u16) -> Result<(), ErrorCode> {
    let socket = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4)?;
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    socket.start_connect(&instance_network::instance_network(), address)?;
    socket.subscribe().block();
    socket.finish_connect().map(drop)
}
