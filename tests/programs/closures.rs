// Four closures with the same work: two are inlined, and two called.
use std::hint::black_box;

#[inline(always)]
fn spin(rounds: u64) {
    for i in 0..rounds {
        black_box(i);
    }
}

fn main() {
    let (first, second) = (|| spin(60_000_000), || spin(60_000_001));
    first();
    second();
    let others: [&dyn Fn(); 2] = [&|| spin(60_000_002), &|| spin(60_000_003)];
    for other in black_box(others) {
        other();
    }
}
