//! Enums whose variants are written by name.

/// Declares an enum whose variants have one name in every format.
macro_rules! named {
    ($(#[$meta:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum $name { $($(#[$about])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            #[allow(dead_code, reason = "not every enum is listed")]
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in every format.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}
pub(crate) use named;
