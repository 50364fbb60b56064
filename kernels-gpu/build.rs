//! Tells the build scripts of dependents where this crate's source lies.

fn main() {
    let source = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    println!("cargo::metadata=source={source}");
    println!("cargo::rerun-if-changed=build.rs");
}
