// Leaks 100,000 bytes, and allocates and frees 800,000.
use std::hint::black_box;

#[no_mangle]
#[inline(never)]
fn leak_boxes() {
    for _ in 0..100 {
        black_box(Box::leak(Box::new([1u8; 1000])));
    }
}

#[no_mangle]
#[inline(never)]
fn drop_vectors() {
    for _ in 0..100 {
        black_box(vec![0u64; 1000]);
    }
}

fn main() {
    leak_boxes();
    drop_vectors();
}
