//! The notation of the files in `layouts/`, and its parser.
//!
//! ```text
//! 1 OFFSET_COMMIT v0-4 flexible v4+ { group str } => { offset i64, leaderEpoch i32 v3+, topicId uuid #0 }
//! ```
//!
//! An entry gives the type id, Kafka's name for it, its versions, the encoding (`classic`, or
//! `flexible` in all or the given versions), the key's fields if it has any, and the value's.
//! A field has a name and a type, then its versions if not all, then `#tag` if it is tagged.
//! `[T]` is an array, `{…}` a struct and `?{…}` a struct that may be null. Fields stand in the
//! order in which Kafka prints them.
//!
//! Previews of a feature changed some layouts without a new version. Such an id has several
//! entries, today's first.

use std::ops::RangeInclusive;

pub type Versions = RangeInclusive<i16>;

const ALL: Versions = 0..=i16::MAX;
const NONE: Versions = RangeInclusive::new(1, 0);

#[derive(Debug)]
pub struct Layout {
    pub id: i16,
    pub name: &'static str,
    pub versions: Versions,
    /// The versions that use the flexible encoding.
    pub flexible: Versions,
    pub key: Vec<Field>,
    pub value: Vec<Field>,
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub versions: Versions,
    pub tag: Option<u32>,
}

#[derive(Debug)]
pub enum Kind {
    Bool,
    I8,
    I16,
    U16,
    I32,
    I64,
    F64,
    Uuid,
    Str,
    Bytes,
    Array(Box<Kind>),
    Struct(Vec<Field>),
    Nullable(Box<Kind>),
}

/// Panics on a slip in the text, which is compiled in and never comes from a log.
pub fn parse(text: &'static str) -> Vec<Layout> {
    let mut parser = Parser { rest: text };
    std::iter::from_fn(|| (!parser.peek().is_empty()).then(|| parser.layout())).collect()
}

struct Parser {
    rest: &'static str,
}

impl Parser {
    fn layout(&mut self) -> Layout {
        let (id, name, versions) = (number(self.next()), self.next(), self.versions());
        let flexible = match self.next() {
            "classic" => NONE,
            "flexible" => self.versions(),
            other => panic!("unknown encoding {other} in {name}"),
        };
        let first = self.fields();
        let (key, value) = if self.eat("=") {
            self.expect(">");
            (first, self.fields())
        } else {
            (Vec::new(), first)
        };
        Layout {
            id,
            name,
            versions,
            flexible,
            key,
            value,
        }
    }

    fn fields(&mut self) -> Vec<Field> {
        self.expect("{");
        let mut fields = Vec::new();
        while !self.eat("}") {
            if !fields.is_empty() {
                self.expect(",");
            }
            fields.push(Field {
                name: self.next(),
                kind: self.kind(),
                versions: self.versions(),
                tag: self.eat("#").then(|| number(self.next())),
            });
        }
        fields
    }

    fn kind(&mut self) -> Kind {
        if self.peek() == "{" {
            return Kind::Struct(self.fields());
        }
        match self.next() {
            "bool" => Kind::Bool,
            "i8" => Kind::I8,
            "i16" => Kind::I16,
            "u16" => Kind::U16,
            "i32" => Kind::I32,
            "i64" => Kind::I64,
            "f64" => Kind::F64,
            "uuid" => Kind::Uuid,
            "str" => Kind::Str,
            "bytes" => Kind::Bytes,
            "?" => Kind::Nullable(Box::new(self.kind())),
            "[" => {
                let item = self.kind();
                self.expect("]");
                Kind::Array(Box::new(item))
            }
            other => panic!("unknown type {other} in a layout"),
        }
    }

    /// `v1`, `v1-3`, `v1+`, or nothing for all versions.
    fn versions(&mut self) -> Versions {
        let Some(first) = self.peek().strip_prefix('v').map(number) else {
            return ALL;
        };
        self.next();
        if self.eat("+") {
            first..=i16::MAX
        } else if self.eat("-") {
            first..=number(self.next())
        } else {
            first..=first
        }
    }

    /// The next word or sign; empty at the end.
    fn peek(&mut self) -> &'static str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("//") {
            let (_comment, rest) = self.rest.split_once('\n').unwrap_or_default();
            self.rest = rest.trim_start();
        }
        let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let word_end = self.rest.find(ends_word);
        &self.rest[..word_end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn next(&mut self) -> &'static str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    fn expect(&mut self, token: &str) {
        assert!(self.eat(token), "expected {token} before {:.40}", self.rest);
    }
}

fn number<T: std::str::FromStr>(token: &str) -> T {
    let number = token.parse();
    number.unwrap_or_else(|_| panic!("{token} in a layout is not a number"))
}
