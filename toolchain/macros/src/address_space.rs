//! What `#[address_space]` expands to.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Ident, ItemStatic, Result, StaticMutability};

/// On the GPU a section tells the builder the space. The simulator is told of each shared static,
/// so that it can give every block its own contents.
pub fn expand(space: &Ident, item: &ItemStatic) -> Result<TokenStream> {
    let (name, section) = (&item.ident, format!(".{space}"));
    let placed = quote!(#[cfg_attr(target_os = "cuda", unsafe(link_section = #section))] #item);
    match (space.to_string().as_str(), &item.mutability) {
        ("global", _) => Ok(quote!(#item)),
        ("constant", _) => Ok(placed),
        ("shared", StaticMutability::Mut(_)) => Ok(quote! {
            #placed
            #[cfg(not(target_os = "cuda"))]
            ::cuda_std::shared::register! {
                // SAFETY: a static lives as long as the program.
                unsafe { ::cuda_std::shared::Static::new(&raw mut #name) }
            }
        }),
        ("shared", _) => Err(Error::new_spanned(name, "shared memory is a `static mut`")),
        _ => Err(Error::new_spanned(space, "the spaces are shared, constant and global")),
    }
}
