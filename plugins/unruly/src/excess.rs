//! Orders to use too much of something.

use std::hint::black_box;

use outrigger_plugin::log;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The quotes, or `None` for another module's order.
pub fn obey(order: &str) -> Option<Vec<String>> {
    let line = "x".repeat(KIB);
    Some(match order {
        "loop" => loop {
            black_box(());
        },
        "allocate" => loop {
            black_box(vec![1_u8; MIB]).leak();
        },
        "overflow" => vec![descend(0).to_string()],
        "flood" => loop {
            let _refused = log::write(&line);
        },
        "flood a little" => {
            let refusals: Vec<_> = (0..MIB / KIB).filter_map(|_| log::write(&line).err()).collect();
            vec![refusals.first().map_or("logged".into(), |refusal| format!("{refusal:?}"))]
        }
        "return too much" => vec![line.repeat(MIB / KIB); 40],
        "return too many" => vec![String::new(); 20_000],
        _ => return None,
    })
}

/// It keeps nothing in linear memory, so it is the engine's stack that runs out, not the guest's own.
#[inline(never)]
fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 1 } else { descend(depth + 1).rotate_left(1) ^ depth }
}
