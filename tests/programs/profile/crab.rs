// Fills maps on the main thread and on another, for as many milliseconds as its argument says.
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[inline(never)]
fn count_words(end: Instant) -> usize {
    let mut total = 0;
    while Instant::now() < end {
        let mut counts = BTreeMap::new();
        for number in 0..5000u64 {
            *counts
                .entry(format!("{}", number * 7919 % 1009))
                .or_insert(0) += 1;
        }
        total += counts.len();
        total += (0..100).filter(|_| std::fs::metadata("/").is_ok()).count();
    }
    total
}

fn main() {
    let length = Duration::from_millis(std::env::args().nth(1).unwrap().parse().unwrap());
    let start = Instant::now();
    let first = count_words(start + length / 2);
    let second = std::thread::spawn(move || count_words(start + length))
        .join()
        .unwrap();
    assert!(first + second > 0);
}
