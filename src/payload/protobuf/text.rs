//! Parses `.proto` text as leniently as the registry does, which takes much that `protoc` refuses.
//!
//! Options, services, reserved numbers and extension ranges are passed over unread.

use prost_reflect::prost_types::field_descriptor_proto::Label;
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, MessageOptions, OneofDescriptorProto,
};

use super::tokens::Tokens;
use super::types::Scalar;
use crate::payload::json::{MAX_DEPTH, too_deep};

/// Goes before the name of a type that the text does not declare as a message.
pub const IMPLIED: char = '<';

/// Follows a map field's name in the name of its entry type, which can then clash with no other.
const ENTRY: &str = " entry";

/// A type's full name as `protoc` has it, which calls the entries of a map `by_id` `ByIdEntry`.
pub fn protoc_name(full_name: &str) -> String {
    let map = (full_name.strip_suffix(ENTRY)).and_then(|name| name.rsplit_once('.'));
    let Some((scope, field)) = map else {
        return full_name.to_owned();
    };
    let mut name = format!("{scope}.");
    for mut word in field.split('_').map(str::chars) {
        name.extend(word.next().map(|first| first.to_ascii_uppercase()));
        name.extend(word);
    }
    name + "Entry"
}

type Result<T = ()> = std::result::Result<T, String>;

pub fn parse(text: &str) -> Result<FileDescriptorProto> {
    let mut parser = Parser {
        tokens: Tokens::new(text),
        depth: 0,
    };
    let file = parser.file();
    file.map_err(|error| format!("line {}: {error}", parser.tokens.line()))
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    depth: usize,
}

impl Parser<'_> {
    fn file(&mut self) -> Result<FileDescriptorProto> {
        let mut file = FileDescriptorProto::default();
        // A file holds messages, enums and extensions just as a message does.
        let mut top = DescriptorProto::default();
        while !self.tokens.peek().is_empty() {
            match self.tokens.next()? {
                ";" => {}
                "syntax" | "edition" => {
                    self.tokens.expect("=")?;
                    file.syntax = Some(self.tokens.string()?);
                }
                "package" => file.package = Some(self.tokens.name()?),
                "import" => {
                    if self.tokens.eat("public") {
                        file.public_dependency.push(file.dependency.len() as i32);
                    }
                    self.tokens.eat("weak");
                    file.dependency.push(self.tokens.string()?);
                }
                "option" => self.tokens.skip_past(";")?,
                "service" => self.tokens.skip_past("}")?,
                word if self.declaration(word, &mut top)? => {}
                other => return Err(format!("{other:?} is out of place")),
            }
        }
        (file.message_type, file.enum_type) = (top.nested_type, top.enum_type);
        file.extension = top.extension;
        Ok(file)
    }

    /// Reads the message, enum or extension that `word` starts. Returns false if it starts none.
    fn declaration(&mut self, word: &str, parent: &mut DescriptorProto) -> Result<bool> {
        match word {
            "message" => {
                let name = self.tokens.name()?;
                parent.nested_type.push(self.message(name)?);
            }
            "enum" => parent.enum_type.push(self.enumeration()?),
            "extend" => {
                let extendee = Some(self.tokens.name()?);
                for field in self.fields(parent)? {
                    let extendee = extendee.clone();
                    parent
                        .extension
                        .push(FieldDescriptorProto { extendee, ..field });
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reads braces, and calls `statement` with the first word of each statement in them.
    fn block(&mut self, mut statement: impl FnMut(&mut Self, &str) -> Result) -> Result {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.tokens.expect("{")?;
        loop {
            match self.tokens.next()? {
                "}" => break,
                ";" => {}
                word => statement(self, word)?,
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn message(&mut self, name: String) -> Result<DescriptorProto> {
        let mut message = DescriptorProto {
            name: Some(name),
            ..DescriptorProto::default()
        };
        self.block(|parser, word| {
            match word {
                "option" => {
                    if ["map_entry", "=", "true"]
                        .iter()
                        .all(|token| parser.tokens.eat(token))
                    {
                        message.options = map_entry_options();
                    }
                    parser.tokens.skip_past(";")?;
                }
                "reserved" | "extensions" => parser.tokens.skip_past(";")?,
                "oneof" => {
                    parser.tokens.name()?;
                    let oneof_index = Some(message.oneof_decl.len() as i32);
                    message.oneof_decl.push(OneofDescriptorProto::default());
                    for field in parser.fields(&mut message)? {
                        message.field.push(FieldDescriptorProto {
                            oneof_index,
                            ..field
                        });
                    }
                }
                _ if parser.declaration(word, &mut message)? => {}
                _ => {
                    let field = parser.field(word, &mut message)?;
                    message.field.push(field);
                }
            }
            Ok(())
        })?;
        Ok(message)
    }

    /// The body of a `oneof` or an `extend`.
    fn fields(&mut self, parent: &mut DescriptorProto) -> Result<Vec<FieldDescriptorProto>> {
        let mut fields = Vec::new();
        self.block(|parser, word| match word {
            "option" => parser.tokens.skip_past(";"),
            _ => parser.field(word, parent).map(|field| fields.push(field)),
        })?;
        Ok(fields)
    }

    /// Reads the field that starts with `word`. The type of a map or a group goes into `parent`.
    fn field(&mut self, word: &str, parent: &mut DescriptorProto) -> Result<FieldDescriptorProto> {
        let label = match word {
            "repeated" => Some(Label::Repeated),
            "optional" | "required" => Some(Label::Optional),
            _ => None,
        };
        let kind = match label {
            Some(_) => self.tokens.name()?,
            None => self.tokens.rest_of_name(word)?,
        };
        let entry = (kind == "map" && self.tokens.eat("<"))
            .then(|| self.map_entry())
            .transpose()?;
        let name = self.tokens.name()?;
        let mut field = typed_field(&name, self.number()?, &kind);
        field.label = label.map(Into::into);
        field.proto3_optional = Some(label == Some(Label::Optional));
        let (type_name, implied) = match entry {
            Some(entry) => {
                field.set_label(Label::Repeated);
                (format!("{name}{ENTRY}"), entry)
            }
            None if kind == "group" && self.tokens.peek() == "{" => {
                field.name = Some(name.to_lowercase());
                (name.clone(), self.message(name)?)
            }
            None => return Ok(field),
        };
        parent.nested_type.push(DescriptorProto {
            name: Some(format!("{IMPLIED}{type_name}")),
            ..implied
        });
        field.type_name = Some(type_name);
        Ok(field)
    }

    /// Reads what follows `map<`.
    fn map_entry(&mut self) -> Result<DescriptorProto> {
        let mut entry = DescriptorProto {
            options: map_entry_options(),
            ..DescriptorProto::default()
        };
        for (name, number, end) in [("key", 1, ","), ("value", 2, ">")] {
            entry
                .field
                .push(typed_field(name, number, &self.tokens.name()?));
            self.tokens.expect(end)?;
        }
        Ok(entry)
    }

    fn enumeration(&mut self) -> Result<EnumDescriptorProto> {
        let mut symbols = EnumDescriptorProto {
            name: Some(self.tokens.name()?),
            ..EnumDescriptorProto::default()
        };
        self.block(|parser, word| {
            if ["option", "reserved"].contains(&word) && parser.tokens.peek() != "=" {
                return parser.tokens.skip_past(";");
            }
            symbols.value.push(EnumValueDescriptorProto {
                name: Some(word.to_owned()),
                number: Some(parser.number()?),
                options: None,
            });
            Ok(())
        })?;
        Ok(symbols)
    }

    /// Reads `= number`, and passes over the options after it.
    fn number(&mut self) -> Result<i32> {
        self.tokens.expect("=")?;
        let number = self.tokens.integer()?;
        if self.tokens.peek() == "[" {
            self.tokens.skip_past("]")?;
        }
        Ok(number)
    }
}

fn typed_field(name: &str, number: i32, kind: &str) -> FieldDescriptorProto {
    let is_keyword =
        !kind.contains(char::is_uppercase) && !["message", "group", "enum"].contains(&kind);
    let scalar =
        Scalar::from_str_name(&format!("TYPE_{}", kind.to_uppercase())).filter(|_| is_keyword);
    FieldDescriptorProto {
        name: Some(name.to_owned()),
        number: Some(number),
        r#type: scalar.map(Into::into),
        type_name: scalar.is_none().then(|| kind.to_owned()),
        ..FieldDescriptorProto::default()
    }
}

fn map_entry_options() -> Option<MessageOptions> {
    Some(MessageOptions {
        map_entry: Some(true),
        ..MessageOptions::default()
    })
}
