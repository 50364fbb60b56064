//! Compiles the kernel crate to PTX.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "cuda")]
    cuda_builder::embed(
        std::env::var("DEP_FERROWARP_KERNELS_SOURCE").expect("the kernel crate names its source"),
    );
}
