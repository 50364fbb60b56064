//! The options of `#[kernel(..)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Error, Expr, ExprArray, GenericArgument, GenericParam, Generics, Ident, Result, Token, Type,
    bracketed, parenthesized,
    parse::{Parse, ParseStream},
    parse_quote,
    punctuated::Punctuated,
};

pub struct Options {
    pub threads: Expr,
    /// The threads along x, y and z, where they are fixed; else zeros.
    pub block: [Expr; 3],
    pub resident: Expr,
    pub shared: Option<Expr>,
    pub tier: Type,
    products: Vec<Punctuated<Choices, Token![,]>>,
}

/// `T = [f32, f64]`
struct Choices {
    parameter: Ident,
    values: Punctuated<GenericArgument, Token![,]>,
}

/// One choice of a value for every generic parameter.
#[derive(Clone)]
pub struct Instance {
    /// The name of the entry point.
    pub symbol: String,
    /// Items that give each parameter's name its value.
    pub bindings: TokenStream,
}

impl Parse for Choices {
    fn parse(input: ParseStream) -> Result<Self> {
        let parameter = input.parse()?;
        input.parse::<Token![=]>()?;
        let list;
        bracketed!(list in input);
        Ok(Self { parameter, values: Punctuated::parse_terminated(&list)? })
    }
}

impl Parse for Options {
    fn parse(input: ParseStream) -> Result<Self> {
        fn value<T: Parse>(input: ParseStream) -> Result<T> {
            input.parse::<Token![=]>()?;
            input.parse()
        }
        let mut options = Self {
            threads: parse_quote!(0),
            block: [parse_quote!(0), parse_quote!(0), parse_quote!(0)],
            resident: parse_quote!(0),
            shared: None,
            tier: parse_quote!(::cuda_std::Portable),
            products: Vec::new(),
        };
        let mut sized = false;
        while !input.is_empty() {
            let name: Ident = input.parse()?;
            match name.to_string().as_str() {
                "threads" | "block" if std::mem::replace(&mut sized, true) => {
                    return Err(Error::new_spanned(name, "give one of `threads` and `block`"));
                }
                "threads" => options.threads = value(input)?,
                "block" => {
                    let axes = value::<ExprArray>(input)?.elems;
                    if !(1..=3).contains(&axes.len()) {
                        return Err(Error::new_spanned(name, "a block has one to three axes"));
                    }
                    let [x, y, z] =
                        [0, 1, 2].map(|i| axes.get(i).cloned().unwrap_or(parse_quote!(1)));
                    options.threads = parse_quote!(::cuda_std::launch::threads([#x, #y, #z]));
                    options.block = [x, y, z];
                }
                "resident" => options.resident = value(input)?,
                "shared" => options.shared = Some(value(input)?),
                "tier" => options.tier = value(input)?,
                "instances" => {
                    let list;
                    parenthesized!(list in input);
                    options.products.push(Punctuated::parse_terminated(&list)?);
                }
                _ => {
                    let known =
                        "the options are threads, block, resident, shared, tier and instances";
                    return Err(Error::new_spanned(name, known));
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

impl Options {
    /// Every instance of the kernel `name`.
    pub fn instances(&self, name: &Ident, generics: &Generics) -> Result<Vec<Instance>> {
        let plain = Instance { symbol: name.to_string(), bindings: TokenStream::new() };
        if generics.params.is_empty() {
            return Ok(vec![plain]);
        } else if self.products.is_empty() {
            let help = "a generic kernel lists its instances: #[kernel(instances(T = [f32, f64]))]";
            return Err(Error::new_spanned(generics, help));
        }
        let mut all = Vec::new();
        for product in &self.products {
            let mut instances = vec![plain.clone()];
            for parameter in &generics.params {
                let name = parameter_name(parameter)?;
                let choices = product.iter().find(|choices| choices.parameter == *name);
                let missing = || Error::new_spanned(name, "`instances` gives this no values");
                let values = &choices.ok_or_else(missing)?.values;
                instances = instances
                    .iter()
                    .flat_map(|known| values.iter().map(|v| known.bind(name, parameter, v)))
                    .collect();
            }
            all.extend(instances);
        }
        Ok(all)
    }
}

impl Instance {
    fn bind(&self, name: &Ident, parameter: &GenericParam, value: &GenericArgument) -> Self {
        let text = value.to_token_stream().to_string().to_lowercase();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let earlier = &self.bindings;
        Self {
            symbol: words.fold(self.symbol.clone(), |symbol, word| symbol + "_" + word),
            bindings: match parameter {
                GenericParam::Const(syn::ConstParam { ty, .. }) => {
                    quote!(#earlier const #name: #ty = #value;)
                }
                _ => quote!(#earlier type #name = #value;),
            },
        }
    }
}

pub fn parameter_name(parameter: &GenericParam) -> Result<&Ident> {
    match parameter {
        GenericParam::Type(parameter) => Ok(&parameter.ident),
        GenericParam::Const(parameter) => Ok(&parameter.ident),
        other => Err(Error::new_spanned(other, "a kernel has no lifetime parameters")),
    }
}
