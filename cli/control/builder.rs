//! Passing optional flags to the client's builders.

pub(crate) trait IfSome: Sized {
    /// Applies `set` if there is a value, as in `launch.if_some(model, Launch::model)`.
    fn if_some<T>(self, value: Option<T>, set: impl FnMut(Self, T) -> Self) -> Self {
        value.into_iter().fold(self, set)
    }
}

impl<Builder> IfSome for Builder {}
