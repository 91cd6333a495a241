/// Writes the methods of a wrapper that only call the client's own. For this project's adapters,
/// which cannot use `Deref`: it would also expose the calls that bypass the clock.
///
/// `=> wrap` passes an `Ok` value through `self.wrap`, and `with` forwards a builder's setter.
#[doc(hidden)]
#[macro_export]
macro_rules! __forward {
    ($doc:literal at $field:tt;) => {};
    (
        $doc:literal at $field:tt;
        $(#[$meta:meta])* with $name:ident($($arg:ident: $type:ty),*); $($rest:tt)*
    ) => {
        $(#[$meta])*
        #[doc = concat!("As [`", $doc, "::", stringify!($name), "`].")]
        #[must_use]
        pub fn $name(self, $($arg: $type),*) -> Self {
            Self { raw: self.raw.$name($($arg),*), ..self }
        }
        $crate::__forward!($doc at $field; $($rest)*);
    };
    ($doc:literal at $field:tt; $(#[$meta:meta])* async fn $($rest:tt)*) => {
        $crate::__forward!(@name $doc $field [$(#[$meta])*] [async] [.await] $($rest)*);
    };
    ($doc:literal at $field:tt; $(#[$meta:meta])* fn $($rest:tt)*) => {
        $crate::__forward!(@name $doc $field [$(#[$meta])*] [] [] $($rest)*);
    };
    (
        @name $doc:literal $field:tt $meta:tt $async:tt $await:tt
        $name:ident $([$($generic:tt)*])? ($($params:tt)*) $(-> $output:ty)? $(=> $wrap:ident)?;
        $($rest:tt)*
    ) => {
        $crate::__forward!(
            @receiver ($($params)*) $doc $field $meta $async $await
            $name [$($($generic)*)?] [$($output)?] [$($wrap)?]
        );
        $crate::__forward!($doc at $field; $($rest)*);
    };
    (@receiver (&mut $this:ident $($args:tt)*) $($rest:tt)*) => {
        $crate::__forward!(@emit [&mut] $this ($($args)*) $($rest)*);
    };
    (@receiver (&$this:ident $($args:tt)*) $($rest:tt)*) => {
        $crate::__forward!(@emit [&] $this ($($args)*) $($rest)*);
    };
    (@receiver ($this:ident $($args:tt)*) $($rest:tt)*) => {
        $crate::__forward!(@emit [] $this ($($args)*) $($rest)*);
    };
    (
        @emit [$($by:tt)*] $this:ident ($(, $arg:ident: $type:ty)* $(,)?)
        $doc:literal [$($field:ident).+] [$($meta:tt)*] [$($async:tt)*] [$($await:tt)*]
        $name:ident [$($generic:tt)*] [$($output:ty)?] [$($wrap:ident)?]
    ) => {
        $($meta)*
        #[doc = concat!("As [`", $doc, "::", stringify!($name), "`].")]
        pub $($async)* fn $name<$($generic)*>($($by)* $this $(, $arg: $type)*) $(-> $output)? {
            $this$(.$field)+.$name($($arg),*)$($await)*$(.map(|raw| $this.$wrap(raw)))?
        }
    };
}

/// Writes a consumer's `key_by`, given the client's message type and the path to its
/// [`KeyedSubscription`](crate::transport::KeyedSubscription).
#[doc(hidden)]
#[macro_export]
macro_rules! __key_by {
    ($(#[$meta:meta])* $message:ty, at $($field:ident).+) => {
        /// Names the key of messages whose publisher named none.
        $(#[$meta])*
        #[must_use]
        pub fn key_by(
            mut self,
            key_of: impl Fn(&$message) -> Option<String> + Send + Sync + 'static,
        ) -> Self {
            self$(.$field)+.key_by(::std::sync::Arc::new(key_of));
            self
        }
    };
}
