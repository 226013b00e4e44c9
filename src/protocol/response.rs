//! The link between what a command's handler returns, the JSON of its response, and its schema.
//!
//! A handler returns an owned [`CommandOutput`]. Both the JSON and the schema come from that type's
//! `View`, so they cannot disagree.

use std::{any::Any, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use crate::domain::CommandError;

pub type CommandResult = Result<Response, CommandError>;

/// The value that a command's handler returns. It is serialized later, by a listener.
pub trait CommandOutput: Send + 'static {
    /// The shape of the JSON. It borrows from the output.
    type View<'a>: Serialize + JsonSchema;

    fn to_view(&self) -> Self::View<'_>;

    /// Appends the JSON of the view to `buffer`. An override must write the same bytes.
    fn write_json(&self, buffer: &mut Vec<u8>) {
        write_view(self, buffer);
    }
}

fn write_view(output: &(impl CommandOutput + ?Sized), buffer: &mut Vec<u8>) {
    serde_json::to_writer(buffer, &output.to_view()).expect("a view has only string map keys");
}

/// A type that already has the shape of its JSON is its own view.
impl<T: Serialize + JsonSchema + Send + 'static> CommandOutput for T {
    type View<'a> = &'a T;

    fn to_view(&self) -> &T {
        self
    }
}

/// The output of a write, which may be a retry.
pub struct WriteResult<T> {
    pub result: T,
    /// Whether `result` is the stored result of an earlier request with the same idempotency key.
    pub replayed: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Result")]
pub struct WriteResultView<T> {
    #[serde(flatten)]
    result: T,
    /// Present only if this is the result of an earlier request with the same idempotency key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
}

impl<T> WriteResult<T> {
    pub fn new(result: T) -> WriteResult<T> {
        WriteResult { result, replayed: false }
    }

    pub fn new_replayed(result: T) -> WriteResult<T> {
        WriteResult { result, replayed: true }
    }
}

impl<T: CommandOutput> CommandOutput for WriteResult<T> {
    type View<'a> = WriteResultView<T::View<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        WriteResultView { result: self.result.to_view(), replayed: self.replayed }
    }

    fn write_json(&self, buffer: &mut Vec<u8>) {
        if self.replayed {
            return write_view(self, buffer);
        }
        let start_offset = buffer.len();
        self.result.write_json(buffer);
        debug_assert_eq!(
            buffer[start_offset..],
            serde_json::to_vec(&self.to_view()).expect("a view has only string map keys"),
            "`write_json` differs from the view's JSON"
        );
    }
}

/// Declares that a request's output has type `T`. It is the only way to create a [`Response`].
pub struct Returns<T>(PhantomData<fn() -> T>);

impl<T: CommandOutput> Returns<T> {
    /// Erases the type of a handler's `result`.
    pub fn wrap(self, result: Result<T, CommandError>) -> CommandResult {
        result.map(|output| Response(Box::new(output)))
    }

    /// Returns the schema of the response's JSON.
    pub fn build_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T::View<'static>>()
    }
}

impl<T> Default for Returns<T> {
    fn default() -> Returns<T> {
        Returns(PhantomData)
    }
}

impl<T> fmt::Debug for Returns<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Returns")
    }
}

/// A [`CommandOutput`] of any type.
pub struct Response(Box<dyn ErasedOutput>);

trait ErasedOutput: Any + Send {
    fn write_erased_json(&self, buffer: &mut Vec<u8>);
}

impl<T: CommandOutput> ErasedOutput for T {
    fn write_erased_json(&self, buffer: &mut Vec<u8>) {
        self.write_json(buffer);
    }
}

impl Response {
    /// Appends the response's JSON to `buffer`.
    pub fn write_json(&self, buffer: &mut Vec<u8>) {
        (*self.0).write_erased_json(buffer);
    }

    /// Returns the output if it has type `T`.
    pub fn downcast_ref<T: CommandOutput>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// Returns the output if it has type `T`.
    pub fn downcast_mut<T: CommandOutput>(&mut self) -> Option<&mut T> {
        (&mut *self.0 as &mut dyn Any).downcast_mut()
    }

    /// Returns the output if it has type `T`, and otherwise the unchanged response.
    pub fn downcast<T: CommandOutput>(self) -> Result<Box<T>, Response> {
        if !(&*self.0 as &dyn Any).is::<T>() {
            return Err(self);
        }
        Ok((self.0 as Box<dyn Any>).downcast().expect("the type was checked above"))
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        formatter.write_str(&String::from_utf8_lossy(&json))
    }
}
