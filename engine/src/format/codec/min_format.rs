//! The least format that can read a value: the newest of those that added a variant in it.

use std::fmt::Error;

use serde::ser::{self, Serialize, Serializer};

use super::FORMAT;

/// How many variants a stored enum had in each format before [`FORMAT`], from format 1. Any further
/// variant or enum is in `FORMAT`, so this changes only when that is raised, or one of these enums is renamed.
#[inline]
fn variants_by_format(name: &str) -> [u32; FORMAT as usize - 1] {
    match name {
        "Event" => [31],
        "RunStatus" => [9],
        "Entry" | "Handling" => [8],
        "Command" | "Delivery" => [7],
        "Outcome" | "Phase" | "MessageSource" => [6],
        "CallSpec" | "QuestionForm" => [5],
        "Boundary" | "ErrorKind" => [4],
        "Message" | "Queue" => [3],
        "Part" | "Result" | "PauseScope" => [2],
        _ => [0],
    }
}

/// The least format that can read `value`.
pub fn min_format<T: Serialize + ?Sized>(value: &T) -> u8 {
    let mut scan = Scan(1);
    value.serialize(&mut scan).expect("journalled types are plain data");
    scan.0
}

/// A serializer that writes nothing, and keeps the newest format that it has met.
struct Scan(u8);

impl Scan {
    #[inline]
    fn variant(&mut self, name: &str, index: u32) -> &mut Self {
        let formats_without = variants_by_format(name).into_iter().filter(|&count| index >= count).count();
        self.0 = self.0.max(1 + formats_without as u8);
        self
    }
}

/// The name of a type, a variant or a field.
type Name = &'static str;

/// Methods for what has no variant and holds no other value.
macro_rules! leaves {
    ($($method:ident($($argument:ty)?))*) => {
        $(fn $method(self $(, _: $argument)?) -> Result<(), Error> { Ok(()) })*
    };
}

/// Methods for what has no variant, and whose parts are scanned next.
macro_rules! containers {
    ($($method:ident($($argument:ty),+))*) => {
        $(fn $method(self $(, _: $argument)+) -> Result<Self, Error> { Ok(self) })*
    };
}

impl Serializer for &mut Scan {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    leaves! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_f32(f32) serialize_f64(f64) serialize_bool(bool) serialize_char(char) serialize_str(&str)
        serialize_bytes(&[u8]) serialize_none() serialize_unit() serialize_unit_struct(Name)
    }

    containers! {
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_struct(Name, usize)
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_unit_variant(self, name: Name, index: u32, _: Name) -> Result<(), Error> {
        self.variant(name, index);
        Ok(())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        _: Name,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self.variant(name, index))
    }

    fn serialize_tuple_variant(self, name: Name, index: u32, _: Name, _: usize) -> Result<Self, Error> {
        Ok(self.variant(name, index))
    }

    fn serialize_struct_variant(self, name: Name, index: u32, _: Name, _: usize) -> Result<Self, Error> {
        Ok(self.variant(name, index))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }
}

/// Scans each part of a compound value.
macro_rules! compounds {
    ($($compound:ident { $($method:ident($($key:ty)?))* })*) => {
        $(impl ser::$compound for &mut Scan {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? part: &T) -> Result<(), Error> {
                part.serialize(&mut **self)
            })*

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        })*
    };
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
