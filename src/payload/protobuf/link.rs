//! Resolves the type names in a file's fields, as Java's runtime does.
//!
//! A name means the file's own type if there is one, so files may declare the same name. Nothing is
//! checked that has no bearing on the bytes, such as clashes among JSON names or enum values.

use std::collections::HashMap;

use prost_reflect::prost_types::field_descriptor_proto::Label;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto,
};

use super::text::IMPLIED;
use super::types::{EnumType, Field, Kind, MessageType, Scalar, Types};
use crate::payload::schema::check_length;

/// Messages and enums by full name.
pub type Symbols = HashMap<String, Kind>;

/// Adds the types of `file`, which can use those in `imported`. Returns the types that it declares,
/// and its outermost messages in order.
pub fn link(
    types: &mut Types,
    file: &FileDescriptorProto,
    imported: &[&Symbols],
) -> Result<(Symbols, Vec<usize>), String> {
    let mut linker = Linker {
        types,
        imported,
        is_proto3: file.syntax() == "proto3",
        own: Symbols::new(),
        declared: Vec::new(),
    };
    let outermost = linker.declare(file.package(), &file.message_type, &file.enum_type)?;
    linker.extend(file.package(), &file.extension);
    for (index, message) in std::mem::take(&mut linker.declared) {
        linker.define(index, message)?;
    }
    Ok((linker.own, outermost))
}

struct Linker<'a> {
    types: &'a mut Types,
    imported: &'a [&'a Symbols],
    is_proto3: bool,
    own: Symbols,
    /// The messages whose fields are yet to be linked, with their indexes.
    declared: Vec<(usize, &'a DescriptorProto)>,
}

impl<'a> Linker<'a> {
    /// Gives each type in `scope` and below an index, and returns those of `messages`.
    fn declare(
        &mut self,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &[EnumDescriptorProto],
    ) -> Result<Vec<usize>, String> {
        check_length(scope)?;
        for symbols in enums {
            let full_name = join(scope, symbols.name());
            self.own
                .insert(full_name.clone(), Kind::Enum(self.types.enums.len()));
            let last_first = symbols.value.iter().rev();
            let names = last_first
                .map(|value| (value.number(), value.name().to_owned()))
                .collect();
            self.types.enums.push(EnumType { full_name, names });
        }
        let declare = |message: &'a DescriptorProto| {
            let full_name = join(scope, message.name().trim_start_matches(IMPLIED));
            let nested = self.declare(&full_name, &message.nested_type, &message.enum_type)?;
            let index = self.types.messages.len();
            self.own.insert(full_name.clone(), Kind::Message(index));
            self.types.by_name.insert(full_name.clone(), index);
            self.types.messages.push(MessageType {
                full_name,
                nested,
                is_map_entry: message.options.as_ref().is_some_and(|it| it.map_entry()),
                is_implied: message.name().starts_with(IMPLIED),
                ..MessageType::default()
            });
            self.declared.push((index, message));
            Ok(index)
        };
        messages.iter().map(declare).collect()
    }

    fn define(&mut self, index: usize, message: &DescriptorProto) -> Result<(), String> {
        let scope = self.types.messages[index].full_name.clone();
        for declared in &message.field {
            let field = self.field(&scope, declared)?;
            let (message, number) = (&mut self.types.messages[index], field.number);
            if let Some(oneof) = field.oneof {
                message.oneofs.entry(oneof).or_default().push(number);
            }
            if message.fields.insert(number, field).is_some() {
                return Err(format!("{scope:?} has two fields numbered {number}"));
            }
        }
        self.extend(&scope, &message.extension);
        Ok(())
    }

    /// Most extensions only declare options, so one that does not link is left out.
    fn extend(&mut self, scope: &str, extensions: &[FieldDescriptorProto]) {
        for extension in extensions {
            if let Ok(Kind::Message(extendee)) = self.resolve(scope, extension.extendee())
                && let Ok(field) = self.field(scope, extension)
            {
                let name = format!("[{}]", join(scope, extension.name()));
                let extensions = &mut self.types.messages[extendee].extensions;
                extensions.insert(field.number, Field { name, ..field });
            }
        }
    }

    fn field(&self, scope: &str, field: &FieldDescriptorProto) -> Result<Field, String> {
        let kind = match (field.r#type, field.r#type()) {
            (None, _) | (_, Scalar::Message | Scalar::Group | Scalar::Enum) => {
                self.resolve(scope, field.type_name())?
            }
            (_, scalar) => Kind::Scalar(scalar),
        };
        let is_repeated = field.label() == Label::Repeated;
        let is_explicit = !self.is_proto3 || field.proto3_optional() || field.oneof_index.is_some();
        let number = u32::try_from(field.number());
        Ok(Field {
            name: field.name().to_owned(),
            number: number.map_err(|_| format!("{:?} has a negative number", field.name()))?,
            kind,
            is_repeated,
            has_presence: !is_repeated && (is_explicit || matches!(kind, Kind::Message(_))),
            oneof: field.oneof_index,
        })
    }

    /// Looks in `scope`, and then in each scope around it. A leading dot makes a name absolute.
    fn resolve(&self, scope: &str, name: &str) -> Result<Kind, String> {
        let (mut scope, relative) = name
            .strip_prefix('.')
            .map_or((scope, name), |name| ("", name));
        loop {
            let full_name = join(scope, relative);
            let mut tables = [&self.own].into_iter().chain(self.imported.iter().copied());
            match tables.find_map(|symbols| symbols.get(&full_name)) {
                Some(&kind) => return Ok(kind),
                None if scope.is_empty() => {
                    return Err(format!("the type {name:?} is not defined"));
                }
                None => (scope, _) = scope.rsplit_once('.').unwrap_or_default(),
            }
        }
    }
}

fn join(scope: &str, name: &str) -> String {
    match scope {
        "" => name.to_owned(),
        _ => format!("{scope}.{name}"),
    }
}
