//! The attributes of `ferrowarp-std`. Use them through that crate.

mod address_space;
mod kernel;
mod options;
mod parameters;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes a function a GPU kernel.
///
/// On the GPU it emits one entry point for each instance. On the host it replaces the function
/// with one of the same name and generics that takes no arguments and returns the kernel's typed
/// descriptor, which a launch takes.
///
/// | option | meaning | default |
/// |---|---|---|
/// | `threads = N` | the most threads in a block, and the block size of a launch that names none | no limit; 256 |
/// | `block = [X, Y]` | exactly these threads along one to three axes, known to the compiler | |
/// | `resident = N` | blocks that must fit one multiprocessor, which caps registers | no cap |
/// | `shared = BYTES` | dynamic shared memory of a launch that names none | 0 |
/// | `tier = TYPE` | the `Tier` whose instructions the kernel uses | `Portable` |
/// | `instances(T = [f32, f64], N = [8])` | compiles every combination; may be repeated | |
///
/// Options may use the kernel's generic parameters. The crate must know `ferrowarp-std` by the
/// name `cuda_std`.
///
/// A `&[T]` parameter is passed as a pointer and a length, and a `&T` as a pointer. A
/// `#[grid_constant] x: &T` is passed by value, aligned to 64 bytes, and read in place. A
/// `&mut Tiles<..>` is the block's shared memory, and takes no argument.
///
/// A kernel that is not an `unsafe fn` can take only parameters that are safe to use, and needs
/// no `unsafe` to launch.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let options = parse_macro_input!(options as options::Options);
    let function = parse_macro_input!(function as syn::ItemFn);
    kernel::expand(&options, function).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Puts a static in `shared`, `constant` or `global` memory.
///
/// Each block has its own copy of a shared `static mut`, which starts with arbitrary bytes.
#[proc_macro_attribute]
pub fn address_space(space: TokenStream, item: TokenStream) -> TokenStream {
    let space = parse_macro_input!(space as syn::Ident);
    let item = parse_macro_input!(item as syn::ItemStatic);
    address_space::expand(&space, &item).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Compiles a function's body for the GPU alone. On the host, the simulator included, it panics.
#[proc_macro_attribute]
pub fn gpu_only(_: TokenStream, function: TokenStream) -> TokenStream {
    let syn::ItemFn { attrs, vis, sig, block, .. } = parse_macro_input!(function);
    let message = format!("`{}` runs only on a GPU", sig.ident);
    let both = quote::quote! {
        #[cfg(target_os = "cuda")]
        #(#attrs)* #vis #sig #block
        #[cfg(not(target_os = "cuda"))]
        #[allow(unused)]
        #(#attrs)* #vis #sig { ::core::panic!(#message) }
    };
    both.into()
}
