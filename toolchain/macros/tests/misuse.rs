//! Each file in `misuse/` makes one mistake, which the compiler must refuse with the message
//! beside it.

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
