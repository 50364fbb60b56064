//! A kernel's parameters, in the forms that the expansion needs.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, FnArg, Ident, ItemFn, Result, Type, TypeReference};

#[derive(Default)]
pub struct Parameters {
    /// The entry point's parameters, where a slice is two.
    pub flat_names: Vec<Ident>,
    pub entry_types: Vec<TokenStream>,
    /// How the simulator reads each of those from `_parameters`.
    pub simulated: Vec<TokenStream>,
    /// A bit for each of those that is a `#[grid_constant]`.
    pub grid_constants: u32,
    /// The function's arguments, rebuilt from the entry point's.
    pub arguments: Vec<TokenStream>,
    /// The types that a launch checks its arguments against.
    pub declared: Vec<TokenStream>,
    /// The types that reach the kernel by value.
    pub by_value: Vec<Type>,
    /// The type of the block's shared tiles.
    pub tiles: Option<Type>,
}

impl Parameters {
    /// Reads the parameters of `function`, and takes our attribute off them.
    pub fn take(function: &mut ItemFn) -> Result<Self> {
        let mut all = Self::default();
        for input in &mut function.sig.inputs {
            let FnArg::Typed(input) = input else {
                return Err(Error::new_spanned(input, "a kernel is not a method"));
            };
            let marks = input.attrs.extract_if(.., |a| a.path().is_ident("grid_constant")).count();
            match (&*input.ty, marks > 0) {
                (Type::Reference(TypeReference { lifetime: Some(lifetime), .. }), _) => {
                    return Err(Error::new_spanned(lifetime, "an argument lives for one launch"));
                }
                (Type::Reference(TypeReference { mutability: None, elem, .. }), constant) => {
                    if constant {
                        all.grid_constant(elem)
                    } else {
                        all.reference(elem)
                    }
                }
                (ty, true) => return Err(Error::new_spanned(ty, "a grid constant is a `&T`")),
                (Type::Reference(reference), _) => all.tiles(reference)?,
                (ty, _) => all.value(ty),
            }
        }
        Ok(all)
    }

    fn value(&mut self, ty: &Type) {
        let name = self.copied(quote!(#ty));
        self.arguments.push(quote!(#name));
        self.declared.push(quote!(#ty));
        self.by_value.push(ty.clone());
    }

    fn reference(&mut self, target: &Type) {
        let argument = if let Type::Slice(slice) = target {
            let element = &slice.elem;
            let (start, len) = (self.copied(quote!(*const #element)), self.copied(quote!(usize)));
            quote!(::core::slice::from_raw_parts(#start, #len))
        } else {
            let pointer = self.copied(quote!(*const #target));
            quote!(&*#pointer)
        };
        self.arguments.push(argument);
        self.declared.push(quote!(&'static #target));
    }

    fn grid_constant(&mut self, ty: &Type) {
        let index = self.flat_names.len();
        self.grid_constants |= 1 << index;
        let name = self.flat(quote!(&#ty), quote!(&*_parameters[#index].cast::<#ty>()));
        self.arguments.push(quote!(#name));
        self.declared.push(quote!(#ty));
        self.by_value.push(ty.clone());
    }

    fn tiles(&mut self, reference: &TypeReference) -> Result<()> {
        let named = |path: &syn::Path| path.segments.last().is_some_and(|s| s.ident == "Tiles");
        if !matches!(&*reference.elem, Type::Path(ty) if named(&ty.path)) {
            let help = "all threads would share this `&mut`: take an `Output<T>`, of which each \
                thread owns a part, or a `&[Atomic<T>]`";
            return Err(Error::new_spanned(reference, help));
        } else if self.tiles.replace((*reference.elem).clone()).is_some() {
            let help = "a kernel has one `Tiles`: give it a `COUNT` of two or more";
            return Err(Error::new_spanned(reference, help));
        }
        self.arguments.push(quote!(&mut ::cuda_std::Tiles::new()));
        Ok(())
    }

    fn copied(&mut self, ty: TokenStream) -> Ident {
        let index = self.flat_names.len();
        self.flat(ty.clone(), quote!(_parameters[#index].cast::<#ty>().read()))
    }

    fn flat(&mut self, ty: TokenStream, simulated: TokenStream) -> Ident {
        let name = format_ident!("parameter_{}", self.flat_names.len());
        self.flat_names.push(name.clone());
        self.entry_types.push(ty);
        self.simulated.push(simulated);
        name
    }
}
