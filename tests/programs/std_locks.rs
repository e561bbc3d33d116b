// A contended Mutex of Rust's std, which does not know its holder.
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

static ACCOUNTS: Mutex<u64> = Mutex::new(0);

#[inline(never)]
fn audit() {
    let mut accounts = ACCOUNTS.lock().unwrap();
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(20) {
        *accounts = std::hint::black_box(*accounts + 1);
    }
}

#[inline(never)]
fn transfer() {
    *ACCOUNTS.lock().unwrap() += 1;
}

fn repeat(name: &str, step: fn()) -> thread::JoinHandle<()> {
    let work = move || {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(700) {
            step();
            thread::sleep(Duration::from_millis(1));
        }
    };
    thread::Builder::new().name(name.into()).spawn(work).unwrap()
}

fn main() {
    for thread in [repeat("auditor", audit), repeat("teller", transfer)] {
        thread.join().unwrap();
    }
}
