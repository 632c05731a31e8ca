// Two instances of a generic function, and two closures, that are mangled alike but for a hash.
#[inline(never)]
fn show<T: std::fmt::Debug>(value: T) {
    println!("{:?}", value);
}

#[inline(never)]
fn call(action: &dyn Fn()) {
    action();
    println!();
}

fn main() {
    show(1u8);
    show("two");
    call(&|| println!("first"));
    call(&|| println!("second"));
}
