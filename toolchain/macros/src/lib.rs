//! The attributes of `ferrowarp-std`. Use them through that crate.

mod kernel;
mod options;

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
/// | `resident = N` | blocks that must fit one multiprocessor, which caps registers | no cap |
/// | `shared = BYTES` | dynamic shared memory of a launch that names none | 0 |
/// | `tier = TYPE` | the `Tier` whose instructions the kernel uses | `Portable` |
/// | `instances(T = [f32, f64], N = [8])` | compiles every combination; may be repeated | |
///
/// Options may use the kernel's generic parameters. A `&[T]` parameter is passed as a pointer
/// and a length. The crate must know `ferrowarp-std` by the name `cuda_std`.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let options = parse_macro_input!(options as options::Options);
    let function = parse_macro_input!(function as syn::ItemFn);
    kernel::expand(&options, &function).unwrap_or_else(syn::Error::into_compile_error).into()
}
